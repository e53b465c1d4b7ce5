"""Starting a training job: its recipe, its run folder and its progress."""

import hashlib
import importlib
from collections.abc import Sequence
from typing import Any

import yaml

from pvdx.data.dataset import Dataset
from pvdx.errors import PvdxError
from pvdx.model_card import CARD, ModelCard, find_model
from pvdx.outputs import claim
from pvdx.runs.metrics import recording
from pvdx.runs.session import Report, Session
from pvdx.schema import read_yaml
from pvdx.storage import Location
from ray_jobs import cluster
from ray_jobs.console import progress, say
from ray_jobs.recipe import load_recipe


def launch(
    job: str,
    data: str,
    out: str,
    *,
    start_from: str | None = None,
    recipe: str | None = None,
    overrides: Sequence[str] = (),
) -> ModelCard:
    """Train, or go on training, the run at `out`. A finished run is left as it is."""
    dataset, run = Dataset.open(data), Location.of(out)
    if not dataset.info.splits.get("train"):
        raise PvdxError(f"{data} has no training images.")
    origin = find_model(start_from) if start_from else None
    module = importlib.import_module(f"ray_jobs.train.{job}")
    settings = load_recipe(module.Recipe, job, recipe or cluster.default_recipe(), overrides)
    inputs = {
        "dataset": dataset.info.fingerprint,
        "from": origin and ModelCard.read(origin).version,
    }
    with claim(run, f"train {job}"):
        version = pin(run, settings.model_dump(mode="json"), inputs)
        if (run / "model" / CARD).is_file():
            say(f"{job}: {run} is already finished.")
        else:
            with (
                cluster.connect(),
                recording(run, settings.checkpoint_every) as record,
                progress(f"train {job}") as show,
            ):

                def on_report(report: Report) -> None:
                    record(report)
                    show(report.step, report.total, report.headline)

                module.train(settings, Session(run, dataset, version, origin, on_report=on_report))
    return ModelCard.read(run / "model")


def pin(run: Location, recipe: dict[str, Any], inputs: dict[str, Any]) -> str:
    """Bind a run to one recipe and its inputs, once it has work to lose. Returns their digest."""
    started = any(name.startswith(("checkpoints/", "model/")) for name in run.files())
    digest = hashlib.sha256()
    for name, wanted in (("recipe", recipe), ("inputs", inputs)):
        file, text = run / f"{name}.yaml", yaml.safe_dump(wanted, sort_keys=False)
        pinned = read_yaml(file) if started and file.is_file() else wanted
        if changed := [key for key in wanted if key in pinned and pinned[key] != wanted[key]]:
            changes = "; ".join(f"{key} was {pinned[key]}, now {wanted[key]}" for key in changed)
            raise PvdxError(
                f"{run} was started with a different {name.rstrip('s')} ({changes}). "
                "Repeat the first command to resume it, or give --out a new folder."
            )
        file.write_text(text)
        digest.update(text.encode())
    return digest.hexdigest()[:12]
