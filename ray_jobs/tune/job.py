"""A search from start to end: its folder, its trials, the best recipe and the page."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import ray
import yaml

from pvdx.data.dataset import Dataset
from pvdx.errors import PvdxError
from pvdx.outputs import claim
from pvdx.runs.session import Session
from pvdx.schema import read_yaml
from pvdx.storage import Location
from ray_jobs import cluster
from ray_jobs.capacity import Capacity
from ray_jobs.console import progress, say
from ray_jobs.placement import find_room
from ray_jobs.recipe import BUILT_IN, Workers, load_recipe
from ray_jobs.train.launch import launch, pin
from ray_jobs.tune.journal import FILE, UNTUNED, Journal
from ray_jobs.tune.page import search_page
from ray_jobs.tune.plan import Recipe, space_for, untuned
from ray_jobs.tune.search import JournalSearch, run_trials
from ray_jobs.tune.trial import SegTrial
from tune_spaces.files import read_space
from tune_spaces.optimisers import OPTIMISERS

USUAL_TRIALS = 40
_MAX_AT_ONCE, _WAIT_SECONDS = 8, 1800


@dataclass(frozen=True)
class Outcome:
    """Scores are those of the short trials, on validation images."""

    recipe: str
    page: str
    trials: int
    best_trial: int
    changes: Mapping[str, Any]
    objective: float
    map: float
    untuned: float | None
    """The untuned recipe's objective; None if it diverged."""
    data: str
    model: str | None


def tune(
    data: str,
    out: str,
    *,
    searcher: str = "hfoa",
    space: str = "default",
    trials: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    recipe: str | None = None,
    overrides: Sequence[str] = (),
    train: bool = False,
    dashboard: bool = False,
) -> Outcome:
    """Search, or go on searching, at `out`. A larger budget extends a finished search."""
    dataset, run = Dataset.open(data), Location.of(out)
    info, recipe = dataset.info, recipe or cluster.default_recipe()
    if not (info.splits.get("train") and info.splits.get("val")):
        raise PvdxError(f"{data} needs both training and validation images for a search.")
    settings, written = load_recipe(Recipe, "seg", recipe, overrides), read_space(space)
    searched = space_for(
        settings, written, f"Space {space}", settings.modalities or info.modalities
    )
    start, rungs = untuned(settings, searched), settings.rungs(info.splits["train"])
    trials = trials or (None if minutes else USUAL_TRIALS)
    inputs = {"dataset": info.fingerprint, "searcher": searcher, "seed": seed, "space": written}

    with claim(run, "tune"), ExitStack() as connection:
        pin(run, settings.model_dump(mode="json", exclude={"search": {"workers"}}), inputs)
        search = JournalSearch(
            Journal.latest(run),
            OPTIMISERS[searcher](
                searched.cube, trials or USUAL_TRIALS, seed, [searched.encode(start)]
            ),
            searched,
            start,
            rungs,
            trials=trials or math.inf,
            seconds=60 * (minutes or math.inf),
        )
        if not search.spent:
            os.environ.setdefault("RAY_CHDIR_TO_TRIAL_DIR", "0")  # recipes may name relative paths
            _connect(connection, dashboard)
            _search(search, settings, dataset, run, trials)
        journal, file = search.journal, run / FILE
        file.write_text(journal.model_dump_json())
        if not (best := journal.best):
            raise PvdxError(f"Every trial diverged or failed; see {file}. Try a lower lr.")
        tuned, page = run / "best.yaml", run / "search.html"
        tuned.write_text(
            _recipe_file(recipe, settings.changed(best.changes).model_dump(mode="json"))
        )
        page.write_text(search_page(journal, searched, settings, info, searcher))
        final = run / f"final-{best.number:04d}"
        if train:
            launch("seg", data, str(final), recipe=str(tuned))
    before = journal.trials[UNTUNED].score
    return Outcome(
        recipe=str(tuned),
        page=str(page),
        trials=len(journal.ended),
        best_trial=best.number,
        changes=best.changes,
        objective=best.scores[-1].objective,
        map=best.scores[-1].map,
        untuned=before.objective if before else None,
        data=info.provenance,
        model=str(final / "model") if train else None,
    )


def _connect(connection: ExitStack, dashboard: bool) -> None:
    if dashboard and not os.environ.keys() & {
        "RAY_ADDRESS",
        "RAY_AUTH_TOKEN",
        "RAY_AUTH_TOKEN_PATH",
    }:
        raise PvdxError("The dashboard asks for a token. Set RAY_AUTH_TOKEN to a secret of yours.")
    connection.enter_context(cluster.connect(dashboard=dashboard))
    if dashboard and (address := ray._private.worker.get_dashboard_url()):
        say(f"Dashboard: http://{address}")


def _search(
    search: JournalSearch, recipe: Recipe, dataset: Dataset, run: Location, trials: int | None
) -> None:
    workers = _as_many_as_fit(recipe.search.workers)
    find_room({"search.workers": workers.model_copy(update={"count": 1})}, _WAIT_SECONDS)
    session = Session(run, dataset, device="cuda" if workers.gpus else "cpu")
    trainable = ray.tune.with_parameters(
        SegTrial, recipe=recipe, session=session, rungs=search.rungs
    )
    say(f"tune: trials of up to {search.rungs[-1]} steps, {workers.count} at a time.")
    with progress("tune") as show:

        def keep(journal: Journal) -> None:
            journal.save(run)
            best = journal.best
            note = f"best objective {best.scores[-1].objective:.4f}" if best else ""
            show(len(journal.ended), trials or len(journal.trials), note)

        run_trials(trainable, search, workers, run / "tensorboard", keep)


def _as_many_as_fit(workers: Workers) -> Workers:
    if "count" in workers.model_fields_set:
        return workers
    capacity = Capacity.of_cluster()
    groups = [workers.model_copy(update={"count": n}) for n in range(_MAX_AT_ONCE, 0, -1)]
    return next((group for group in groups if capacity.fits_now({"trials": group})), workers)


def _recipe_file(recipe: str, values: dict[str, Any]) -> str:
    """What differs from the built-in recipe that `recipe` is, or is based on."""
    base = recipe if recipe in BUILT_IN else read_yaml(Location.of(recipe)).get("base", "cpu")
    usual = load_recipe(Recipe, "seg", base).model_dump(mode="json")
    return yaml.safe_dump({"base": base, **_difference(values, usual)}, sort_keys=False)


def _difference(values: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _difference(value, usual[key]) if key in ("model", "workers") else value
        for key, value in values.items()
        if value != usual[key]
    }
