"""`pvdx doctor`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from pvdx.errors import PvdxError
from ray_jobs.cli.options import Json, Overrides, Recipe
from ray_jobs.cli.train import Job
from ray_jobs.console import print_result


def doctor(
    overrides: Overrides = None,
    recipe: Recipe = None,
    job: Annotated[Job | None, Option(help="The job to check.", show_default="all")] = None,
    data: Annotated[str | None, Option(help="A dataset that every node must open.")] = None,
    out: Annotated[str | None, Option(help="A folder or URI that every node must see.")] = None,
    start_from: Annotated[
        str | None, Option("--from", help="The run whose model the job would continue from.")
    ] = None,
    json: Json = False,
) -> None:
    """Check that this machine or cluster can train. Exits with 1, and the reason, if not."""
    from ray_jobs.doctor import examine

    jobs = [each.value for each in ([job] if job else Job)]
    checks = examine(jobs, recipe, overrides or (), data=data, out=out, start_from=start_from)
    failed = [check for check in checks if check.status == "failed"]
    width = max(len(check.name) for check in checks)
    lines = (
        f"{check.status:8} {check.name:{width}}  "
        + check.detail.replace("\n", "\n" + " " * (width + 11))
        for check in checks
    )
    result = {"ok": not failed, "checks": [asdict(check) for check in checks]}
    print_result(result, "\n".join(lines), as_json=json)
    if failed:
        raise PvdxError("\n".join(f"{check.name}: {check.detail}" for check in failed))
