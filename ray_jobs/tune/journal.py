"""What a search has done. Replaying it puts a new optimiser where the last one was."""

from typing import Literal, Self

from pydantic import JsonValue

from pvdx.runs.checkpoints import Checkpoints
from pvdx.schema import Strict, Versioned
from pvdx.storage import Location

FILE = "trials.json"
_WRITER = "search"
UNTUNED = 0
"""The number of the trial that runs the recipe as it is."""


class Score(Strict):
    step: int
    objective: float
    map: float
    ap50: float
    mask_loss: float


class Trial(Strict):
    number: int
    point: tuple[float, ...]
    changes: dict[str, JsonValue]
    status: Literal["running", "complete", "stopped", "diverged", "failed"] = "running"
    scores: tuple[Score, ...] = ()
    """At each rung that it reached."""
    seconds: float = 0
    error: str | None = None

    @property
    def score(self) -> Score | None:
        return self.scores[-1] if self.status in ("complete", "stopped") else None


class Journal(Versioned):
    trials: tuple[Trial, ...] = ()
    order: tuple[int, ...] = ()
    """Trial numbers: each appears when it is suggested, and again when it ends."""
    seconds: float = 0

    @classmethod
    def latest(cls, run: Location) -> Self:
        """The newest that is whole."""
        checkpoints = _checkpoints(run)
        if (ended := checkpoints.latest()) is None:
            return cls()
        with checkpoints.loading(ended, _WRITER) as folder:
            return cls.from_json((folder / FILE).read_bytes(), checkpoints.folder)

    def save(self, run: Location) -> None:
        with _checkpoints(run).saving(len(self.ended), _WRITER) as folder:
            (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status != "running"]

    @property
    def best(self) -> Trial | None:
        """Of those that ran to the end: scores at different steps do not compare."""
        complete = [trial for trial in self.trials if trial.status == "complete"]
        return min(complete, key=lambda trial: trial.scores[-1].objective, default=None)


def _checkpoints(run: Location) -> Checkpoints:
    return Checkpoints(run / "checkpoints", (_WRITER,))
