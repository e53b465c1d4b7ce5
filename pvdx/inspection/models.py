"""What inspection asks of a model, and what comes back."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from pvdx.domain import Box, Capture, Modality, Picture
from pvdx.masks import Rle
from pvdx.model_card import ModelCard
from pvdx.schema import Strict

OnText = Callable[[int, str], None]
"""Takes a picture's index and the next piece of its rationale. Raising stops the work."""


class Opinion(Strict):
    """One model's class for one picture, with calibrated probabilities."""

    label: str
    probabilities: dict[str, float]
    doubts: tuple[str, ...] = ()
    """Reasons, other than low confidence, for a person to look."""
    view: int = 0
    draft: str = ""
    """With `decide=reason`: the winning view's answer as far as its class."""


class Diagnosis(Strict):
    """The reasoning model's account: from evidence to cause to action."""

    label: str
    steps: tuple[str, ...]
    evidence: str
    cause: str
    action: str
    imposed: bool = False
    """The class was given to the rationale, which did not reach it unaided."""


class Verdict(Strict):
    """The decision on one picture, by whichever classifiers there are."""

    label: str
    probabilities: dict[str, float]
    decided_by: Literal["screen", "reasoning", "combined"]
    needs_review: bool
    notes: tuple[str, ...] = ()
    screen_label: str | None = None
    reasoning_label: str | None = None
    diagnosis: Diagnosis | None = None


class Mask(Strict):
    """One drawn defect, in the pixels of the image that was given."""

    label: str
    score: float
    box: Box
    rle: Rle
    area_px: int
    length_px: float
    shares: dict[Modality, float]


class Screen(Protocol):
    @property
    def card(self) -> ModelCard: ...

    def decide(self, pictures: Sequence[Picture]) -> list[Opinion]: ...


class Reasoner(Screen, Protocol):
    def explain(
        self,
        pictures: Sequence[Picture],
        opinions: Sequence[Opinion],
        on_text: OnText | None = None,
    ) -> list[Diagnosis]:
        """One rationale each. Its label may differ from the opinion's, which then needs review."""
        ...


class Diagnoser(Protocol):
    """A screen, a reasoner, or the two as a cascade."""

    @property
    def card(self) -> ModelCard: ...

    def diagnose(
        self, pictures: Sequence[Picture], on_text: OnText | None = None
    ) -> list[Verdict]: ...


class Segmenter(Protocol):
    @property
    def card(self) -> ModelCard: ...

    def segment(self, captures: Sequence[Capture]) -> list[list[Mask]]: ...
