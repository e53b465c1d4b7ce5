"""The `inspect` job: a survey's files become findings and a ranked report."""

import hashlib
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cache, partial
from importlib.metadata import version
from itertools import chain, islice
from typing import Any

from model_loader import (
    Decide,
    Engine,
    Folder,
    best_device,
    build_inspector,
    load_model,
    read_cards,
)
from pvdx.domain import Modality
from pvdx.inspection.batch.flights import plan_flown_modules
from pvdx.inspection.batch.journal import InspectionJournal, inspect_batch
from pvdx.inspection.batch.results import Results, rank_survey
from pvdx.inspection.batch.survey import (
    Survey,
    SurveyModule,
    in_batches,
    in_sibling_batches,
    list_survey,
)
from pvdx.inspection.batch.tally import Tally
from pvdx.inspection.class_index import ClassIndex
from pvdx.inspection.frames import CLASSIFIER, takes_thermal_modules
from pvdx.inspection.measuring import InspectSettings
from pvdx.inspection.pipeline import Inspector
from pvdx.inspection.review.folder import JOURNAL, ReportInfo
from pvdx.inspection.review.intake import CorrectionReader
from pvdx.inspection.review.log import CorrectionLog
from pvdx.inspection.review.stored import StoredReport
from pvdx.model_card import ModelCard
from pvdx.outputs import claim
from pvdx.report import Report, Score, card_scores, write_report
from pvdx.storage import Location
from ray_jobs.console import progress, say
from ray_jobs.devices import model_placement
from ray_jobs.parallel import cores_of_a_thread, map_on_actors, on_threads

# Below these, the work is done before an embedded Ray would have paid for its start.
RAY_FROM_FILES = 2_000
RAY_FROM_THUMBNAILS, _THUMBNAIL_BYTES = 100_000, 5_000
RAY_FROM_BYTES = 500_000_000

_METHOD = 4
"""Raised whenever the same files would give other findings, so that old work is not reused."""
_BATCH_FILES, BATCH_FILES_WITH_REASONING, _BATCH_BYTES = 64, 16, 4_000_000
_BATCHES_FOR_THREADS = 16
_FLOWN_AT_ONCE = 5_000


@dataclass(frozen=True)
class Setup:
    """All that decides a finding, apart from its files."""

    cards: Mapping[Location, ModelCard]
    settings: InspectSettings
    reason_all: bool
    engine: Engine | None
    decide: Decide | None
    views: int | None
    anomalies: bool

    @property
    def reasons(self) -> bool:
        return any(card.kind == "reasoning" for card in self.cards.values())

    @property
    def digest(self) -> str:
        """Thresholds that only rank are left out, so changing them runs no model again."""
        limits = self.settings.thresholds
        models = [(card.model_dump_json(), folder.files()) for folder, card in self.cards.items()]
        choices = (self.reason_all, self.engine, self.decide, self.views, self.anomalies)
        settings = self.settings.grid, self.settings.explain, limits.el, limits.iv
        facts = repr((version("pvdx"), _METHOD, models, settings, choices))
        return hashlib.blake2b(facts.encode(), digest_size=6).hexdigest()

    def runs_on_threads(self, batches: int, gpus: float | None) -> bool:
        """Other models use every core by themselves. A screen would leave all but one idle while
        files are read, so with enough batches each core takes its own."""
        if self.anomalies or any(card.kind != "screen" for card in self.cards.values()):
            return False
        return not self.cards or (batches >= _BATCHES_FOR_THREADS and not gpus)

    def inspector(self, gpus: float | None = None, threads: int | None = None) -> Inspector:
        place: dict[str, Any] = model_placement(gpus) | ({"threads": threads} if threads else {})
        load = partial(
            load_model, engine=self.engine, decide=self.decide, views=self.views, **place
        )
        inspector = build_inspector(list(self.cards), load, self.reason_all, self.settings)
        if not self.anomalies:
            return inspector
        from revl.anomalies import PatchComparer  # It loads torch.

        return replace(
            inspector, anomalies=PatchComparer.load(place.get("device") or best_device())
        )

    def batches(self, survey: Survey, done: Collection[str]) -> list[list[SurveyModule]]:
        if self.anomalies:
            # Images are scored against their batch, so a batch is done again as a whole.
            whole = in_sibling_batches(survey.modules)
            return [batch for batch in whole if any(p.key not in done for p in batch)]
        waiting = (planned for planned in survey.modules if planned.key not in done)
        return self.cut_up(waiting)

    def cut_up(self, modules: Iterable[SurveyModule]) -> list[list[SurveyModule]]:
        files = BATCH_FILES_WITH_REASONING if self.reasons else _BATCH_FILES
        return list(in_batches(modules, files, _BATCH_BYTES))


@dataclass(frozen=True)
class InspectResult:
    report: Location
    headline: str
    tally: Tally
    reused: int
    """Modules that an earlier run had finished."""
    errors: Sequence[str]
    """The first few."""
    ignored: Sequence[str]


def inspect(
    paths: Sequence[Folder],
    models: Sequence[Folder],
    out: Folder,
    *,
    modality: Modality | None = None,
    aligned: bool = False,
    anomalies: bool = False,
    settings: InspectSettings | None = None,
    corrections: Folder | None = None,
    title: str = "Inspection report",
    details: Mapping[str, str] | None = None,
    scores: Sequence[Score] | None = None,
    reason_all: bool = False,
    engine: Engine | None = None,
    decide: Decide | None = None,
    views: int | None = None,
    workers: int | None = None,
    gpus: float | None = None,
) -> InspectResult:
    """`workers=0` stays in this process. `scores` replace those on the models' cards."""
    out = Location.of(out)
    setup = Setup(
        read_cards(models),
        settings or InspectSettings(),
        reason_all,
        engine,
        decide,
        views,
        anomalies,
    )
    cards = list(setup.cards.values())
    survey = list_survey(list(map(Location.of, paths)), out, modality, aligned)
    rows = card_scores(cards) if scores is None else scores
    info = ReportInfo(
        title=title,
        date=date.today().isoformat(),
        details=dict(details or {}),
        root=survey.root,
        models=tuple(map(str, setup.cards)),
        cards=tuple(cards),
        scores=tuple(map(asdict, rows)),
        thresholds=setup.settings.thresholds,
        setup=setup.digest,
    )
    with claim(out, "inspect"):
        log, files = CorrectionLog(out), {file.name: file for file in survey.files}
        rounds = CorrectionReader(out, log, files).rounds(
            Location.of(corrections) if corrections else None
        )
        journal = InspectionJournal(out / JOURNAL, info.setup)
        reused, flown = _fill(journal, survey, setup, workers, gpus)
        if flown and not takes_thermal_modules(cards) and CLASSIFIER.is_folder():
            info = _with_shipped_classifier(info)
        entries = journal.entries(survey.modules, flown)
        with rank_survey(entries, ClassIndex(info.cards), setup.settings.thresholds) as results:
            stored = StoredReport(out, info, results, log, files)
            stored.take_in(rounds)
            stored.save()
            if unused := stored.unused_labels:
                say(f"Corrections kept for images that are not in this survey: {unused:,}.")
            report = Report.of(info, results)
            write_report(report, out)
            info.write(out)
            errors = _first_errors(results)
        journal.forget_other_setups()
    return InspectResult(
        out / "report.html", report.headline, results.tally, reused, errors, survey.ignored
    )


def _with_shipped_classifier(info: ReportInfo) -> ReportInfo:
    """It has named the faults in the drone frames, so the report gives its scores and credit."""
    card = ModelCard.read(CLASSIFIER)
    added = {
        "models": (*info.models, str(CLASSIFIER)),
        "cards": (*info.cards, card),
        "scores": (*info.scores, *map(asdict, card_scores([card]))),
    }
    return info.model_copy(update=added)


def _fill(
    journal: InspectionJournal,
    survey: Survey,
    setup: Setup,
    workers: int | None,
    gpus: float | None,
) -> tuple[int, list[str]]:
    """Inspect the modules that the journal lacks.

    Returns the number that it had, and the keys of the modules found in drone frames.
    """
    waiting = setup.batches(survey, journal.resume(survey.modules))
    reused = len(survey.modules) - sum(map(len, waiting))
    start = cache(partial(_start, setup, gpus))

    def run(batches: Sequence[Sequence[SurveyModule]], title: str, finished: int) -> None:
        # Cutting modules out of frames is too little work to start a cluster again for.
        is_light = batches[0][0].module.flown and not setup.cards
        is_asked = (workers or (workers is None and gpus)) and not is_light
        if is_asked or (workers != 0 and _is_worth_a_cluster(batches, setup)):
            pages = map_on_actors(
                partial(_start, setup, gpus), batches, workers, gpus, setup.reasons
            )
        elif setup.runs_on_threads(len(batches), gpus):
            pages = on_threads(start(cores_of_a_thread()), batches)
        else:
            pages = (start(None)(batch) for batch in batches)
        total = finished + sum(map(len, batches))
        with progress(title) as show, closing(pages):
            show(finished, total)
            for page in pages:
                finished += journal.append(page)
                show(finished, total)

    if waiting:
        run(waiting, "Inspecting", reused)
    if not setup.settings.grid and (unusual := journal.unusual(survey.modules)):
        run(setup.cut_up(unusual), "Checking unusual grids", 0)
    flown = plan_flown_modules(journal, survey.modules, survey.root, setup.settings.thresholds)
    keys: list[str] = []
    finished = cache(journal.finished)
    while some := list(islice(flown, _FLOWN_AT_ONCE)):
        keys += (planned.key for planned in some)
        if waiting := setup.cut_up(planned for planned in some if planned.key not in finished()):
            run(waiting, "Grading the frames' modules", 0)
    return reused, keys


def _start(
    setup: Setup, gpus: float | None, threads: int | None = None
) -> Callable[[Sequence[SurveyModule]], bytes]:
    return partial(inspect_batch, setup.inspector(gpus, threads))


def _is_worth_a_cluster(batches: Sequence[Sequence[SurveyModule]], setup: Setup) -> bool:
    # Cutting a module out of a frame is no more work than reading a thumbnail.
    files = sum(len(p.module.files) for batch in batches for p in batch if not p.module.flown)
    size = sum(planned.size for batch in batches for planned in batch)
    ray = sys.modules.get("ray")
    if (setup.cards or setup.anomalies) and (
        "RAY_ADDRESS" in os.environ or (ray and ray.is_initialized())
    ):
        return len(batches) > 1
    are_thumbnails = size < files * _THUMBNAIL_BYTES and not setup.reasons
    most_files = RAY_FROM_THUMBNAILS if are_thumbnails else RAY_FROM_FILES
    return files >= most_files or size >= RAY_FROM_BYTES


def _first_errors(results: Results) -> list[str]:
    findings = chain(results.findings(), results.crops())
    errors = (finding.error for finding in findings if finding.error)
    return list(islice(errors, min(results.tally.errors, 5)))
