"""HawkFish as a Ray Tune searcher, for any trainable."""

import math
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import UNDEFINED_METRIC_MODE, UNDEFINED_SEARCH_SPACE, Searcher
from ray.tune.search.variant_generator import parse_spec_vars
from ray.tune.utils import flatten_dict

from tune_spaces.optimisers import OPTIMISERS, Optimiser, Ticket
from tune_spaces.space import Space

USUAL_BUDGET = 100


class HawkFishSearch(Searcher):
    """Searches Tune's own domains with the HawkFish optimiser.

    Args:
        space: Tune domains and constants, nested at will. Or give `param_space` to the Tuner.
        metric: The result to optimise. Or give it to `TuneConfig`, with `param_space`.
        mode: "min" or "max"; likewise.
        seed: The same seed and the same results, in the same order, give the same suggestions.
        max_evaluations: The search is paced for this many trials, and ends after them. Without
            it, the pace is set by Tune's `num_samples`, or else for 100.
        points_to_evaluate: Configs to try first. They may leave keys out.
        optimiser: "hfoa", or "hfoa-paper" for the algorithm as published.

    A trial counts with the last value that it reported, also when a scheduler stops it. It has
    failed if it raised, or if that value is missing or not finite.
    """

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        metric: str | None = None,
        mode: str | None = None,
        *,
        seed: int | None = None,
        max_evaluations: int | None = None,
        points_to_evaluate: Sequence[Mapping[str, Any]] | None = None,
        optimiser: str = "hfoa",
    ) -> None:
        if mode not in (None, "min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}.")
        if optimiser not in OPTIMISERS:
            raise ValueError(f"optimiser must be one of {', '.join(OPTIMISERS)}.")
        if max_evaluations is not None and max_evaluations < 1:
            raise ValueError("max_evaluations must be at least 1.")
        super().__init__(metric=metric, mode=mode)
        self._space = Space(space) if space else None
        self._kind, self._seed = OPTIMISERS[optimiser], seed
        self._limit, self._budget = max_evaluations or math.inf, max_evaluations or USUAL_BUDGET
        self._starts = [dict(point) for point in points_to_evaluate or ()]
        self._optimiser: Optimiser | None = None
        self._running: dict[str, Ticket] = {}
        self._latest: dict[str, float] = {}

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        self._metric: str | None = self.metric or metric
        self._mode: str | None = self.mode or mode
        if self._limit == math.inf and 1 < spec.get("num_samples", 0) < 2**31:
            self._budget = spec["num_samples"]
        if not any(parse_spec_vars(config or {})[1:]):
            return True
        if self._space and not self._optimiser:
            return False  # Tune then explains that it was given two spaces
        self._space = self._space or Space(config)
        return True

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """None while `hfoa-paper` waits for the rest of a generation."""
        name = type(self).__name__
        if not self._space:
            raise RuntimeError(UNDEFINED_SEARCH_SPACE.format(cls=name, space="space"))
        if not self.mode:
            raise RuntimeError(
                UNDEFINED_METRIC_MODE.format(cls=name, metric=self.metric, mode=None)
            )
        if not self._optimiser:
            starts = [self._space.encode(start) for start in self._starts]
            self._optimiser = self._kind(self._space.cube, self._budget, self._seed, starts)
        if self._optimiser.finished or self._optimiser.asked >= self._limit:
            return Searcher.FINISHED
        if not (ticket := self._optimiser.ask()):
            return None
        self._running[trial_id] = ticket
        given = self._starts[ticket.number] if ticket.number < len(self._starts) else None
        return self._space.decode(ticket.point, given)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        value = flatten_dict(result).get(self.metric or DEFAULT_METRIC)
        if value is not None and trial_id in self._running:
            self._latest[trial_id] = -float(value) if self.mode == "max" else float(value)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self.on_trial_result(trial_id, result or {})
        value = self._latest.pop(trial_id, math.nan)
        if self._optimiser and (ticket := self._running.pop(trial_id, None)):
            self._optimiser.tell(ticket, math.nan if error else value)

    def get_state(self) -> dict[str, Any]:
        return dict(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        """A pickle, as all of Tune's state is: restore only files that you trust."""
        self.set_state(pickle.loads(Path(checkpoint_path).read_bytes()))
