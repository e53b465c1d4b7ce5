"""`python -m benchmarks NAME [--json] [options]` calls `run` in the module of that name."""

import functools
import importlib
import sys
from pathlib import Path

import typer
import yaml

from benchmarks.harness import circumstances
from ray_jobs.console import print_result, results_only


def main() -> None:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    names = [file.stem.replace("_", "-") for file in modules if "\ndef run(" in file.read_text()]
    name, *options = [word for word in sys.argv[1:] if word != "--json"] or [""]
    if name not in names:
        sys.exit(f"Usage: python -m benchmarks NAME [--json] [--help]\nNames: {', '.join(names)}")
    run = importlib.import_module(f"benchmarks.{name.replace('-', '_')}").run

    @functools.wraps(run)
    def command(**arguments: object) -> None:
        with results_only():
            result = {"name": name, **run(**arguments), **circumstances()}
            summary = yaml.safe_dump(result, sort_keys=False, default_flow_style=None)
            print_result(result, summary, as_json="--json" in sys.argv)
        if result.get("agree") is False:
            sys.exit("The two sides' results differ.")

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(command)
    app(options, prog_name=f"python -m benchmarks {name}")


main()
