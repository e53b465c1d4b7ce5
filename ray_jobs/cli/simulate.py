"""The commands that make training material: `simulate` and `rationales`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from pvdx.errors import PvdxError
from ray_jobs.cli.options import Json, Out
from ray_jobs.console import print_result


def simulate(
    out: Out,
    count: Annotated[int, Option(min=1, max=1_000_000, help="Samples to draw.")] = 660,
    backgrounds: Annotated[
        str | None,
        Option(help="A dataset whose clean EL cells to draw on.", show_default="procedural cells"),
    ] = None,
    el_only: Annotated[
        bool, Option("--el-only", help="EL alone, each image with one of revl8's eight classes.")
    ] = False,
    size: Annotated[int, Option(help="The side of each image, in pixels.")] = 256,
    seed: Annotated[int, Option(min=0)] = 0,
    pair: Annotated[
        list[str] | None,
        Option(help="Draw nothing: pair these datasets' modalities by class. Repeat for each."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw defects, with masks, on cells seen in EL, thermal and visible light."""
    from pvdx.data.dataset import Dataset
    from pvdx.simulate import Simulation
    from ray_jobs import simulate as job

    if pair and (backgrounds or el_only):
        raise PvdxError("--pair draws nothing, so it takes neither --backgrounds nor --el-only.")
    if pair:
        dataset = job.pair(out, [Dataset.open(source) for source in pair], seed)
    else:
        cells = Dataset.open(backgrounds) if backgrounds else None
        dataset = job.simulate(out, count, Simulation(seed, size, el_only), cells)
    info = dataset.info
    result = info.model_dump(mode="json", include={"provenance", "modalities", "splits", "classes"})
    splits = ", ".join(f"{number} {split}" for split, number in info.splits.items())
    summary = (
        f"{sum(info.splits.values())} {info.provenance} samples ({splits}) of {len(info.classes)} "
        f"classes in {', '.join(info.modalities)}: {dataset.location}"
    )
    print_result({"dataset": str(dataset.location), **result}, summary, as_json=as_json)


def rationales(
    dataset: Annotated[str, Argument(help="A dataset from `pvdx curate` or `pvdx simulate`.")],
    teacher: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="An OpenAI-compatible endpoint, which is sent the training images. "
            "Its key comes from PVDX_TEACHER_KEY or OPENAI_API_KEY.",
        ),
    ] = None,
    model: Annotated[
        str | None, Option(help="The teacher's model.", show_default="the only one it serves")
    ] = None,
    concurrency: Annotated[int, Option(min=1, max=256, help="Requests at once.")] = 8,
    review: Annotated[int, Option(min=0, help="Rationales on the review page.")] = 500,
    as_json: Json = False,
) -> None:
    """Write a reasoned answer for each training image, and the text scenarios for RLOO."""
    from pvdx.data.dataset import Dataset
    from pvdx.rationales.teacher import Teacher
    from ray_jobs.rationales import write_rationales

    if model and not teacher:
        raise PvdxError("--model names the teacher's model. Give --teacher URL too.")
    opened = Dataset.open(dataset)
    written = write_rationales(
        opened, Teacher(teacher, model) if teacher else None, concurrency, review
    )
    authors = ", ".join(f"{number} by {author}" for author, number in written.authors.items())
    lines = [
        f"{written.rationales} rationales ({authors}) and {written.scenarios} scenarios: "
        f"{written.folder}",
        *(f"Dropped {number} answers: {reason}" for reason, number in written.rejected.items()),
        *([f"Review them in {written.review}"] if written.review else []),
    ]
    print_result(asdict(written), "\n".join(lines), as_json=as_json)
