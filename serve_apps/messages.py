"""What the deployments send to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pvdx.inspection.findings import Inspection
from pvdx.inspection.inputs import ModuleFiles
from pvdx.model_card import ModelCard


@dataclass(frozen=True)
class Pin:
    """The version of a model that a request is to use from start to finish."""

    deployment: str
    folder: str
    version: str


@dataclass(frozen=True)
class Release:
    """A model as one deployment serves it."""

    deployment: str
    folder: str
    card: ModelCard

    @property
    def pin(self) -> Pin:
        return Pin(self.deployment, self.folder, self.card.version)


@dataclass(frozen=True)
class Order:
    """One HTTP request, for the pipeline."""

    modules: tuple[ModuleFiles, ...]
    grid: tuple[int, int] | None = None
    stream: bool = False
    previews: bool = False


@dataclass(frozen=True)
class Outcome:
    inspections: list[Inspection]
    batches: list[tuple[str, int]]
    """For each call to a model: its deployment, and the size of the batch that it ran in."""


@dataclass(frozen=True)
class Answer:
    """A model's results, and how many pictures it had in hand while it made them."""

    results: list[Any]
    batch: int

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        results = [result for part in parts for result in part.results]
        return cls(results, max((part.batch for part in parts), default=0))


class NotReady(Exception):
    """The work was not begun, and can be asked for again."""


class OtherRelease(Exception):
    """During a roll-out: the replica holds this release, and not the pinned one."""

    def __init__(self, release: Release) -> None:
        super().__init__(release)
        self.release = release

    def __str__(self) -> str:
        return f"{self.release.deployment} now serves version {self.release.card.version}."
