"""The screen first, then reasoning for whatever is not confidently clean."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field
from scipy.special import softmax

from pvdx.domain import Picture
from pvdx.errors import PvdxError
from pvdx.model_card import ModelCard
from pvdx.models.calibration import (
    Floats,
    Labels,
    Validation,
    clean_index,
    clean_threshold,
    log_losses,
    review_threshold,
)
from pvdx.models.format_1 import KnownStatistics
from pvdx.models.interfaces import (
    Classification,
    Diagnosis,
    OnText,
    Prediction,
    ReasoningModel,
    ScreenedPicture,
    ScreenModel,
)
from pvdx.models.ood import unusable
from pvdx.storage import Location

_FEWEST_TO_FIT = 20


def combine(screen: Floats, reasoning: Floats, weight: float) -> Floats:
    """Pool two models' log-probabilities, `weight` being the reasoning model's."""
    return (1 - weight) * screen + weight * reasoning


def fit_weight(screen: Floats, reasoning: Floats, labels: Labels) -> float:
    """The least weight whose loss is within a standard error of the best: a gain must be shown."""
    weights = np.linspace(0, 1, 21)
    losses = np.array([log_losses(combine(screen, reasoning, w), labels) for w in weights])
    excess = losses - losses[losses.mean(axis=1).argmin()]
    standard_error = excess.std(axis=1) / np.sqrt(len(labels))
    return float(weights[(excess.mean(axis=1) <= standard_error).argmax()])


@dataclass(frozen=True)
class CascadeLimits:
    """Fitted on validation results. The defaults send everything to review."""

    clean_above: float = 1.0
    """An image stops at the screen when its probability of clean is above this."""
    pooled_clean_above: float = 1.0
    """The same for the two models together, to pass without review."""
    reasoning_weight: float = 0.5
    review_below: float = 1.0
    """A defect with a lower confidence needs review."""
    fitted_on: int = 0

    @classmethod
    def fit(
        cls, first: Validation, second: Validation | None, clean: int | None, miss_rate: float
    ) -> Self:
        """`first` is the screen's, or that of a reasoning model which works alone."""
        alone, labels = np.array(first.log_probabilities), np.array(first.labels)
        rows = dict(zip(second.ids, second.log_probabilities, strict=True)) if second else {}
        shared = [index for index, name in enumerate(first.ids) if name in rows]
        pooled, weight = alone.copy(), 0.0
        if len(shared) >= _FEWEST_TO_FIT:
            reasoned = np.array([rows[first.ids[index]] for index in shared])
            weight = fit_weight(alone[shared], reasoned, labels[shared])
            pooled[shared] = combine(alone[shared], reasoned, weight)
        screened, pooled = np.exp(alone), softmax(pooled, axis=1)
        review_below = review_threshold(pooled, labels, clean)
        if clean is None:
            return cls(1, 1, weight, review_below, len(shared))
        stops = clean_threshold(screened[labels != clean, clean], miss_rate)
        # Defects that stop at the screen are already missed, and count against the same rate.
        passing = np.where(screened[:, clean] > stops, 1, pooled[:, clean])[labels != clean]
        return cls(stops, clean_threshold(passing, miss_rate), weight, review_below, len(shared))


class _Drafted(Classification):
    """With `decide=reason`, the rationale goes on from the answer that won the vote."""

    prediction: Prediction = Field(exclude=True)


class DecisionRule:
    """Turns predictions into verdicts. The screen's card and folder come first."""

    def __init__(
        self,
        cards: Sequence[ModelCard],
        folders: Sequence[Path | Location],
        reason_all: bool = False,
    ) -> None:
        self.reason_all = reason_all
        self.card = cards[0]
        if cards[0].taxonomy.names != cards[-1].taxonomy.names:
            raise PvdxError(
                "The screen and the reasoning model know different classes "
                f"({', '.join(cards[0].taxonomy.names)}; {', '.join(cards[-1].taxonomy.names)}). "
                "Train both with one taxonomy, or give one of them."
            )
        seen = {ModelCard.read(folder).kind: Validation.read(folder) for folder in folders}
        first, self.policy = seen.pop(self.card.kind, None), CascadeLimits()
        self._statistics = first.familiarity if first else KnownStatistics()
        if first:
            miss_rate = min(card.calibration.miss_rate for card in cards)
            second = seen.get("reasoning")
            self.policy = CascadeLimits.fit(first, second, clean_index(self.card), miss_rate)

    def goes_on(self, screened: Prediction | None) -> bool:
        """Whether a picture goes on to reasoning."""
        if screened and screened.unjudged:
            return False
        if screened is None or self.reason_all or screened.label != self.card.taxonomy.clean:
            return True
        return screened.probabilities[screened.label] <= self.policy.clean_above

    def verdict(
        self,
        picture: Picture,
        screened: Prediction | None,
        reasoned: Prediction | None,
    ) -> Classification:
        if reason := self._objection(picture, screened or reasoned):
            return Classification(notes=(reason,))
        final, notes, clean = self.pool(screened, reasoned), [], self.card.taxonomy.clean
        if screened and reasoned and screened.label != reasoned.label:
            notes.append(
                f"The models disagree: the screen says {screened.label}, "
                f"and the reasoning model says {reasoned.label}."
            )
        others = tuple(name for name in (screened or final).other_labels if name != final.label)
        if others and final.label == clean:
            notes.append(f"The screen also sees signs of {', '.join(others)}.")
        notes += self._too_unsure(final, screened, reasoned)
        verdict = Classification(
            label=final.label,
            other_labels=() if final.label == clean else others,
            probabilities=final.probabilities,
            decided_by="reasoning" if not screened else "combined" if reasoned else "screen",
            needs_review=bool(notes),
            notes=tuple(notes),
            screen_label=screened.label if screened else None,
            reasoning_label=reasoned.label if reasoned else None,
        )
        return _Drafted(**dict(verdict), prediction=final) if final.draft else verdict

    def _objection(self, picture: Picture, first: Prediction | None) -> str | None:
        """Why the picture cannot be judged, if it cannot."""
        if picture.modality not in self.card.modalities:
            return f"The model was not trained on {picture.modality.upper()} images."
        unfamiliar = first.unjudged if first else None
        return unusable(picture.pixels) or unfamiliar or self._statistics.objection(picture)

    def _too_unsure(
        self, final: Prediction, screened: Prediction | None, reasoned: Prediction | None
    ) -> list[str]:
        confidence, limits = final.probabilities[final.label], self.policy
        if final.label == self.card.taxonomy.clean:
            threshold = limits.pooled_clean_above if screened and reasoned else limits.clean_above
            stopped = screened and screened.probabilities[final.label] > limits.clean_above
            passes = confidence > threshold or stopped
        else:
            threshold, passes = limits.review_below, confidence >= limits.review_below
        if threshold == 1 and not (passes and confidence < 1):
            return [f"Validation did not show that {final.label} can be trusted without review."]
        return [] if passes else [f"Confidence is below the review threshold of {threshold:.1%}."]

    def pool(self, screened: Prediction | None, reasoned: Prediction | None) -> Prediction:
        if not (screened and reasoned):
            return next(prediction for prediction in (screened, reasoned) if prediction)
        names = self.card.taxonomy.names
        first, second = (
            np.log([max(prediction.probabilities[name], 1e-13) for name in names])
            for prediction in (screened, reasoned)
        )
        pooled = softmax(combine(first, second, self.policy.reasoning_weight))
        label = names[int(pooled.argmax())]
        probabilities = dict(zip(names, pooled.tolist(), strict=True))
        if label != reasoned.label:  # its draft argues for another class
            return Prediction(label=label, probabilities=probabilities)
        return reasoned.model_copy(update={"probabilities": probabilities})


class Cascade:
    """Diagnoses with a screen, a reasoner or both. `folders` are their model folders."""

    def __init__(
        self,
        screen: ScreenModel | None,
        reasoner: ReasoningModel | None,
        folders: Sequence[Path | Location],
        reason_all: bool = False,
    ) -> None:
        self.screen, self.reasoner = screen, reasoner
        cards = [model.card for model in (screen, reasoner) if model]
        self.card, self.rule = cards[0], DecisionRule(cards, folders, reason_all)

    def classify(self, pictures: Sequence[Picture]) -> list[Classification]:
        screened = self.screen.decide(pictures) if self.screen else [None] * len(pictures)
        onward = [index for index, first in enumerate(screened) if self.rule.goes_on(first)]
        reasoned: dict[int, Prediction] = {}
        if self.reasoner and onward:
            chosen = [pictures[index] for index in onward]
            if self.screen:
                chosen = [ScreenedPicture(picture.pixels, picture.modality) for picture in chosen]
            reasoned = dict(zip(onward, self.reasoner.decide(chosen), strict=True))
        return [
            self.rule.verdict(picture, screened[index], reasoned.get(index))
            for index, picture in enumerate(pictures)
        ]

    def explain(
        self,
        pictures: Sequence[Picture],
        classifications: Sequence[Classification],
        on_text: OnText | None = None,
    ) -> list[Classification]:
        explained = list(classifications)
        wanted = {
            index: found.prediction
            if isinstance(found, _Drafted)
            else Prediction(label=found.label, probabilities=found.probabilities)
            for index, found in enumerate(classifications)
            if found.label and found.reasoning_label
        }
        if self.reasoner and wanted:
            indices = list(wanted)
            relay = (lambda index, text: on_text(indices[index], text)) if on_text else None
            told = self.reasoner.explain([pictures[i] for i in indices], [*wanted.values()], relay)
            for index, diagnosis in zip(indices, told, strict=True):
                explained[index] = _with_diagnosis(explained[index], diagnosis)
        return explained


def _with_diagnosis(found: Classification, diagnosis: Diagnosis) -> Classification:
    if not diagnosis.doubted_as:
        return found.model_copy(update={"diagnosis": diagnosis})
    notes = (*found.notes, f"The rationale concludes {diagnosis.doubted_as}, not {found.label}.")
    return found.model_copy(update={"diagnosis": diagnosis, "notes": notes, "needs_review": True})
