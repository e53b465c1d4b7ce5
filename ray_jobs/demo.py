"""`pvdx demo`: the whole platform on real EL cells, sized for two cores."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from model_loader import read_cards
from pvdx.data.dataset import INFO, Dataset
from pvdx.data.sources.elpv import CREDIT, installed
from pvdx.outputs import claim
from pvdx.rationales.store import folder as rationales_folder
from pvdx.report import Score, card_scores
from pvdx.simulate import Simulation
from pvdx.storage import Location
from ray_jobs.console import say, stderr
from ray_jobs.curate import curate
from ray_jobs.evaluation.job import RESULTS, evaluate, held_out
from ray_jobs.evaluation.results import Evaluation
from ray_jobs.inspect import inspect
from ray_jobs.rationales import write_rationales
from ray_jobs.simulate import simulate
from ray_jobs.train.launch import launch
from ray_jobs.tune.job import tune
from revl.evaluation.classifiers import EvaluationPlan

_SEG = ("model.width=32", "model.box_width=128", "size=320", "mosaic=0", "views=1", "steps=400")
# Changes to each job's `cpu` recipe.
_CHANGES = {
    "screen": (),
    "rsft": ("zero3=true", "steps=80", "align_images=400", "val_images=200"),
    "seg": _SEG,
    "rloo": ("steps=2", "val_prompts=2", "val_images=8"),
    "ppo": ("steps=2", "prompts=4", "val_prompts=2", "val_images=40"),
    "tune": (*_SEG, "search.steps=24", "search.val_images=16", "search.finalists=0"),
}
_TITLES = {
    "screen": "Screen",
    "first look": "Reasoning model, by its first look",
    "reasoning": "Reasoning model, by its rationale",
    "cascade": "Cascade of the two",
}
_TRIALS = 4


@dataclass(frozen=True)
class DemoSize:
    source: str = "elpv"
    simulated: int = 660
    written_about: int = 16
    """Test cells that the reasoning model is scored on by its whole answers."""
    inspected: int = 30
    changes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further settings, by job."""


@dataclass(frozen=True)
class DemoResult:
    report: str
    models: list[str]
    scores: list[Score]
    summary: str


def run_demo(out: str, full: bool, size: DemoSize) -> DemoResult:
    """Each stage is a job with a folder of its own below `out`, and skips what it has finished."""
    root = Location.of(out)
    elpv, simulated = root / "elpv", root / "simulated"
    installed()
    say(CREDIT)
    with claim(root, "demo"):
        if _stage("curate", size.source, "--out", elpv, done=elpv / INFO):
            curate([size.source], elpv)
        cells = Dataset.open(elpv)
        if _stage("rationales", elpv, done=rationales_folder(cells) / "review.html"):
            write_rationales(cells)
        if _stage("simulate", "--backgrounds", elpv, "--out", simulated, done=simulated / INFO):
            simulate(simulated, size.simulated, Simulation(), cells)

        train = partial(_train, size)
        screen = train("screen", elpv)
        reasoner = train("rsft", elpv, f"screen={screen}")
        segmenter = train("seg", simulated)
        if full:
            reasoner = train("ppo", elpv, start_from=train("rloo", elpv, start_from=reasoner))
            _tune(simulated, root / "tune")

        models = [screen, reasoner, segmenter]
        suffix = "-full" if full else ""
        evaluation = _evaluate(
            [screen, reasoner], elpv, root / f"evaluation{suffix}", size.written_about
        )
        scores = [*_test_scores(evaluation), *card_scores(list(read_cards([segmenter]).values()))]
        report = _inspect(cells, models, scores, root / f"report{suffix}", size.inspected)
    return DemoResult(str(report), models, scores, evaluation.summary())


def _stage(*command: object, done: Location | None = None) -> bool:
    """Show the command that a stage stands for, and say whether it has yet to run."""
    finished = done is not None and done.is_file()
    line = shlex.join(["pvdx", *map(str, command)])
    stderr.print(f"\n$ {line}{'  (already finished)' if finished else ''}", style="bold")
    return not finished


def _train(
    size: DemoSize, job: str, data: Location, *more: str, start_from: str | None = None
) -> str:
    run, changes = str(data.parent / job), (*_CHANGES[job], *more, *size.changes.get(job, ()))
    start = ("--from", start_from) if start_from else ()
    _stage("train", job, "--data", data, "--out", run, *start, "--recipe", "cpu", *changes)
    launch(job, str(data), run, start_from=start_from, recipe="cpu", overrides=changes)
    return run


def _tune(data: Location, out: Location) -> None:
    _stage(
        "tune",
        "--data",
        data,
        "--out",
        out,
        "--trials",
        _TRIALS,
        "--recipe",
        "cpu",
        *_CHANGES["tune"],
    )
    tune(str(data), str(out), trials=_TRIALS, recipe="cpu", overrides=_CHANGES["tune"])


def _evaluate(runs: Sequence[str], data: Location, out: Location, written_about: int) -> Evaluation:
    options = ("--slow-images", written_about, "--no-ablation")
    if _stage("evaluate", *runs, "--data", data, "--out", out, *options, done=out / RESULTS):
        evaluate(runs, str(data), str(out), plan=EvaluationPlan(written_about, ablation=False))
    return Evaluation.from_json((out / RESULTS).read_bytes(), out / RESULTS)


def _test_scores(evaluation: Evaluation) -> list[Score]:
    return [
        Score(
            model=_TITLES[row.name],
            provenance=evaluation.data,
            split=evaluation.split,
            images=row.scores.images,
            accuracy=row.scores.accuracy,
            majority=row.scores.majority,
            note=f"{row.well_formed.share:.0%} of answers are well formed without constraints"
            if row.well_formed
            else "",
        )
        for row in evaluation.classifiers
    ]


def _inspect(
    cells: Dataset, models: Sequence[str], scores: Sequence[Score], out: Location, count: int
) -> Location:
    photos = out.parent / "test-cells"
    if not photos.is_folder():
        with photos.writing() as draft:
            draft.mkdir()
            for sample in held_out(cells, "test")[:count]:
                (draft / Location.of(sample.source).name).write_bytes(sample.images["el"])
    _stage("inspect", photos, *(w for m in models for w in ("--model", m)), "--out", out)
    title = f"{count} held-out ELPV cells"
    details = {"Images": CREDIT}
    return inspect(
        [photos], models, out, modality="el", title=title, details=details, scores=scores, workers=0
    ).report
