"""A whole run: resume, train, choose the score to report from, and export."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pvdx.data.dataset import Sample
from pvdx.domain import Modality
from pvdx.images import decode_image
from pvdx.model_card import ModelCard
from pvdx.models.ood import NOT_PV_IMAGES, KnownFeatures, unusable
from pvdx.runs.session import Session
from pvdx.simulate.not_pv import not_pv
from seg.evaluation.run import segment_samples
from seg.evaluation.scoring import Comparison
from seg.evaluation.thresholds import best_min_scores
from seg.ood import SIDE, KnownImages, is_black
from seg.segmenter import Segmenter
from seg.training.batches import drop_modalities
from seg.training.data import TrainingData, at_most
from seg.training.recipe import SegRecipe
from seg.training.trainer import Trainer
from train_core.loop import Metrics, RankState, Validated, run_training

_CHECKED_IMAGES, _CALIBRATION_IMAGES = 200, 1000
"""Of the validation split: at each checkpoint, and at the end."""
_KNOWN_IMAGES = 400


def train_segmenter(recipe: SegRecipe, session: Session) -> None:
    trainer = Trainer(recipe, TrainingData(session.dataset, recipe), session)

    def learn(done: int) -> Iterator[Metrics]:
        trainer.step = done
        return trainer.steps(trainer.total)

    def validate() -> Validated | None:
        # A run with one checkpoint has none to choose between.
        if trainer.total <= recipe.checkpoint_every or not trainer.data.can_validate:
            return None
        if session.rank:
            return Validated(0, {})
        scores = trainer.validate(_CHECKED_IMAGES)
        return Validated(scores.map, {"val_ap": scores.map, "val_ap50": scores.ap50})

    run_training(
        session, recipe, trainer.total, learn, validate, RankState(trainer.learner, session)
    )
    if session.rank == 0:
        samples = at_most(trainer.data.val, _CALIBRATION_IMAGES)
        segmenter = calibrated(trainer.segmenter(), samples, recipe.min_score is None)
        known = known_images(segmenter, at_most(trainer.data.train, _KNOWN_IMAGES))
        segmenter = replace(segmenter, known=known)
        session.report(trainer.step, trainer.total, segmenter.card.scores)
        with session.exporting() as folder:
            segmenter.save(folder)


def calibrated(segmenter: Segmenter, samples: Sequence[Sample], fit_min_score: bool) -> Segmenter:
    """With the scores to report from, and with its validation scores on its card."""
    if not samples:
        return segmenter
    masks, card = segment_samples(segmenter, samples), segmenter.card
    if fit_min_score:
        # The thresholds serve every subset of the modalities, so they are fitted on some too.
        rng = np.random.default_rng(0)
        partial = [p for s in samples if (p := _fewer_modalities(s, card, rng))]
        found = [*masks, *segment_samples(segmenter, partial)]
        fitted = best_min_scores([*samples, *partial], found, card.taxonomy)
        settings = segmenter.settings.model_copy(update={"min_scores": fitted})
        segmenter = replace(segmenter, settings=settings)
    scores = Comparison(samples, masks, card.taxonomy).scores(segmenter.settings.min_score)
    figures = {**scores.overall.model_dump(), "false_alarms": scores.false_alarms}
    figures |= {f"{label}_marked": found.marked for label, found in scores.class_only.items()}
    named = {f"val_{name}": value for name, value in figures.items() if value is not None}
    return replace(segmenter, card=card.updated(scores={**named, "val_images": len(samples)}))


def known_images(segmenter: Segmenter, samples: Sequence[Sample]) -> KnownImages:
    features: dict[Modality, KnownFeatures] = {}
    black_is_a_defect = False
    for modality in segmenter.card.modalities:
        having, pooled = [sample for sample in samples if modality in sample.images], []
        for sample in having:
            pixels = decode_image(sample.images[modality], sample.source).pixels
            pooled += segmenter.pooled([pixels], modality)
            if modality == "el" and sample.annotations and is_black(pixels) and unusable(pixels):
                black_is_a_defect = True
        if having:
            groups = [sample.group for sample in having]
            rng = np.random.default_rng(0)
            drawn = [not_pv((SIDE, SIDE), modality, rng).pixels for _ in having[:NOT_PV_IMAGES]]
            others = np.array(segmenter.pooled(drawn, modality))
            features[modality] = KnownImages.fit_features(np.array(pooled), groups, others)
    return KnownImages(features, black_is_a_defect)


def _fewer_modalities(sample: Sample, card: ModelCard, rng: np.random.Generator) -> Sample | None:
    if len(given := [m for m in card.modalities if m in sample.images]) < 2:
        return None
    images = {m: sample.images[m] for m in drop_modalities(given, 1, rng)}
    visible = tuple(a for a in sample.annotations if images.keys() & a.visible_in)
    # With all of its defects hidden, it is a clean image to these modalities.
    label = sample.label if visible or not sample.annotations else card.taxonomy.clean
    return replace(sample, label=label, images=images, annotations=visible) if label else None
