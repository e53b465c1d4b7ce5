"""Starting a training job: its recipe, its run folder and its progress."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

from pvdx.data.dataset import Dataset
from pvdx.errors import PvdxError
from pvdx.model_card import ModelCard, find_model
from pvdx.outputs import claim
from pvdx.runs import pinning
from pvdx.runs.metrics import recording
from pvdx.runs.pinning import StartedRun, TrainingRequest, version_of
from pvdx.runs.session import Session, StepReport
from pvdx.runs.tracking import mlflow_tracking
from pvdx.storage import Location
from ray_jobs import cluster
from ray_jobs.console import progress, say
from ray_jobs.recipe import load_recipe, read_changes

JOBS = ("screen", "sft", "rsft", "rloo", "ppo", "seg")


def launch(
    job: str,
    data: str,
    out: str,
    *,
    start_from: str | None = None,
    recipe: str | None = None,
    overrides: Sequence[str] = (),
) -> ModelCard:
    """Train the run at `out`, resume it, or extend it. A finished run is left as it is."""
    if job not in JOBS:
        raise PvdxError(f"There is no job {job!r}. Choose one of: {', '.join(JOBS)}.")
    dataset, run = Dataset.open(data), Location.of(out)
    if not dataset.info.splits.get("train"):
        raise PvdxError(f"{data} has no training images.")
    origin = find_model(start_from) if start_from else None
    inputs = {
        "dataset": dataset.info.fingerprint,
        "from": origin and ModelCard.read(origin).version,
    }
    module, started = importlib.import_module(f"ray_jobs.train.{job}"), StartedRun.find(run)
    earlier = started and started.request
    recipe = recipe or (earlier.base if earlier else cluster.default_recipe())
    resolved = load_recipe(module.Recipe, job, recipe, overrides).model_dump(mode="json")
    request = TrainingRequest.of(*read_changes(recipe, overrides), resolved)

    with claim(run, f"train {job}"):
        pinning.pin(run, "inputs", inputs)
        version, was_at = version_of(resolved, inputs), None
        if started := StartedRun.find(run):  # Another job may have held it until now.
            if not (card := started.model) and not started.request:
                raise PvdxError(
                    f"{run} was left unfinished by pvdx 0.1, whose checkpoints this release cannot "
                    "resume. Finish it with pvdx 0.1, or give --out a new folder to start again."
                )
            extension = started.extension(request, resolved)
            if card and not extension:
                _check_finished(run, card, dataset)
                say(f"{job}: {run} is already finished.")
                return card
            if not started.request:
                raise PvdxError(
                    f"{run} was trained by pvdx 0.1, whose last step cannot be resumed. To train "
                    f"its model further, give --from {run} and a new --out."
                )
            resolved = _as_pinned(resolved, started.recipe) | extension
            version = started.request.version
            version = version_of(version, extension) if extension else version
            was_at = started.last_step if card else None
        settings = module.Recipe.parse(resolved, f"The recipe of {run}")
        request.save(run, resolved, version)
        _train(job, module, settings, Session(run, dataset, version, origin))
        if started and started.last_step == was_at:
            say(f"{job}: it took no step after step {was_at}. Raise steps, epochs and patience.")
    return ModelCard.read(run / "model")


def pin(run: Location, recipe: dict[str, Any], inputs: dict[str, Any]) -> None:
    """Bind a job that takes no extension to exactly this recipe and these inputs."""
    pinning.pin(run, "recipe", recipe)
    pinning.pin(run, "inputs", inputs)


def _train(job: str, module: ModuleType, settings: Any, session: Session) -> None:
    with (
        cluster.connect(),
        mlflow_tracking(job, session, settings.model_dump(mode="json"), say) as track,
        recording(session.out, settings.checkpoint_every) as record,
        progress(f"train {job}") as show,
    ):

        @cache  # The last step is reported again with its validation scores.
        def announce_export() -> None:
            say(f"{job}: calibrating and saving the model. On a CPU, this can take minutes.")

        def on_report(report: StepReport) -> None:
            record(report)
            track(report)
            show(report.step, report.total, report.headline)
            if report.step == report.total:
                announce_export()

        module.train(settings, replace(session, on_report=on_report))


def _as_pinned(today: Mapping[str, Any], pinned: Mapping[str, Any]) -> dict[str, Any]:
    """The run's own value of each setting that this release still has."""
    values = {key: pinned.get(key, value) for key, value in today.items()}
    for key, value in today.items():
        if value and isinstance(value, Mapping) and isinstance(pinned.get(key), Mapping):
            values[key] = _as_pinned(value, pinned[key])
    return values


def _check_finished(run: Location, card: ModelCard, dataset: Dataset) -> None:
    """The fingerprints of version 0.1 left out these two."""
    was, now = (f"{it.taxonomy.clean} and {it.unit}" for it in (card, dataset.info))
    if was != now:
        raise PvdxError(
            f"{run} was trained when the dataset's clean class and unit were {was}, and now they "
            f"are {now}. Give --out a new folder."
        )
