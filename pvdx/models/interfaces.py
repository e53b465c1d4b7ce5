"""What inspection asks of a model, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from pvdx.domain import Box, Capture, Modality, Picture
from pvdx.masks import Rle
from pvdx.model_card import ModelCard
from pvdx.schema import Strict

OnText = Callable[[int, str], None]
"""Takes a picture's index and the next piece of its rationale. Raising stops the work."""


class ScreenedPicture(Picture):
    """One that a screen has found to be in distribution, so the next model need not ask again."""


class Prediction(Strict):
    """One model's class for one picture, with calibrated probabilities."""

    label: str
    probabilities: dict[str, float]
    other_labels: tuple[str, ...] = ()
    unjudged: str | None = None
    """Why the class means nothing, if the picture is not of a kind that the model knows."""
    view: int = 0
    draft: str = ""
    """With `decide=reason`: the winning view's answer as far as its class."""


class Diagnosis(Strict):
    """The reasoning model's account: from evidence to cause to action."""

    label: str
    """The class that it describes."""
    steps: tuple[str, ...]
    """The reasoning, step by step."""
    evidence: str
    """What the picture shows."""
    cause: str
    """What is likely to have caused it."""
    action: str
    """What to do about it."""
    evidence_box: Box | None = None
    """Around what the evidence describes, in the picture's pixels. None if unconfirmed."""
    doubted_as: str | None = None
    """Another class, if the model's own reasoning arrived at one."""
    imposed: bool = False
    """The class was given to the rationale, which did not reach it unaided."""


class Correction(Strict):
    """A reviewer's label, which has replaced the models'."""

    replaced: str | None
    """The class that the models gave."""
    reviewer: str = ""
    """Who gave the label."""
    note: str = ""
    """What the reviewer added."""


class Classification(Strict):
    """The decision on one image or cell, by whichever models or reviewer made it."""

    label: str | None = None
    """None when no model could judge, which is never the same as clean."""
    other_labels: tuple[str, ...] = ()
    """Further defects in the same picture, from a model that was trained on several labels."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """The calibrated probability of each class."""
    needs_review: bool = True
    """Whether a person should look. The notes say why."""
    decided_by: Literal["screen", "reasoning", "combined", "segmentation", "reviewer"] | None = None
    """Whose class stands; `combined` is the screen with the reasoning model."""
    screen_label: str | None = None
    """What the screen said."""
    reasoning_label: str | None = None
    """What the reasoning model said."""
    segmentation_label: str | None = None
    """What the segmentation model said."""
    diagnosis: Diagnosis | None = None
    """The rationale, if one was written."""
    notes: tuple[str, ...] = ()
    """Reasons for doubt, or why nothing could be judged."""
    correction: Correction | None = None
    """Set if a reviewer gave the class."""


class Mask(Strict):
    """One drawn defect, in the pixels of the image that was given."""

    label: str
    """The class of the defect."""
    score: float
    """The model's confidence, from 0 to 1."""
    box: Box
    """Left, top, right and bottom."""
    rle: Rle
    """Its pixels, as COCO run lengths."""
    area_px: int
    """Its area in pixels."""
    length_px: float
    """Its length in pixels."""
    shares: dict[Modality, float]
    """How much the model drew on each modality for it."""


class ScreenModel(Protocol):
    @property
    def card(self) -> ModelCard: ...

    def decide(self, pictures: Sequence[Picture]) -> list[Prediction]: ...


class ReasoningModel(ScreenModel, Protocol):
    def explain(
        self,
        pictures: Sequence[Picture],
        predictions: Sequence[Prediction],
        on_text: OnText | None = None,
    ) -> list[Diagnosis]:
        """One rationale each. One that reaches another class needs review."""
        ...


class Diagnoser(Protocol):
    """A screen, a reasoner, or the two as a cascade."""

    @property
    def card(self) -> ModelCard: ...

    def classify(self, pictures: Sequence[Picture]) -> list[Classification]: ...

    def explain(
        self,
        pictures: Sequence[Picture],
        classifications: Sequence[Classification],
        on_text: OnText | None = None,
    ) -> list[Classification]:
        """The same, with a rationale wherever a reasoning model took part. This is slow."""
        ...


@dataclass(frozen=True)
class Segmentation:
    masks: list[Mask]
    unjudged: Mapping[Modality, str]
    """Why the model cannot judge some of a capture's images. `masks` are then not to be trusted."""


class SegmentationModel(Protocol):
    @property
    def card(self) -> ModelCard: ...

    def decide(self, captures: Sequence[Capture]) -> list[Segmentation]: ...
