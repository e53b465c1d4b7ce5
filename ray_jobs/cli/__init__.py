"""The `pvdx` command. Its modules import what is heavy only when they run."""

import functools
import importlib
from collections.abc import Callable

import typer

from pvdx.errors import PvdxError
from ray_jobs.console import results_only, say

app = typer.Typer(
    help="Train, tune and serve models that inspect solar modules. Start with `pvdx demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(_guarded(command))


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: object) -> None:
        try:
            with results_only():
                command(**arguments)
        except (PvdxError, OSError) as error:
            # An error from a Ray worker wraps the original, with its traceback, as `cause`.
            say(f"Error: {getattr(error, 'cause', error)}")
            raise typer.Exit(1) from None

    return run


# TEMPORARY until every module exists
for _name in "demo.demo doctor.doctor curate.curate simulate.simulate simulate.rationales train.train tune.tune evaluate.evaluate evaluate.ablate inspect.inspect serve.serve field.register field.cells field.iv".split():  # noqa
    try:
        _add("Commands", getattr(importlib.import_module(f"ray_jobs.cli.{_name.split('.')[0]}"), _name.split(".")[1]))  # fmt: skip
    except (ModuleNotFoundError, AttributeError):
        continue


@app.callback()
def _root() -> None:
    pass


def main() -> None:
    app(prog_name="pvdx")
