"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout and nothing else.")]
Out = Annotated[str, Option(help="Folder or URI to write to.", show_default=False)]
Data = Annotated[str, Option(help="A dataset from `pvdx curate` or `pvdx simulate`.")]
Models = Annotated[list[str], Option("--model", help="A run or model folder; repeat for more.")]
Recipe = Annotated[
    str | None,
    Option(help="cpu, gpu, paper or a YAML file.", show_default="gpu if there is one, else cpu"),
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe.")
]
