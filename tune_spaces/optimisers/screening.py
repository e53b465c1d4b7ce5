"""Which moves are worth an evaluation, going by the results so far."""

import numpy as np
from scipy.special import erfcx, log_ndtr

from tune_spaces.optimisers.cube import Array, Cube
from tune_spaces.optimisers.surrogate import Surrogate

MAX_RESULTS, MAX_UNKNOWN = 128, 32
"""The surrogate sees only those nearest the best, so a suggestion's cost is bounded."""


def log_expected_improvement(gain: Array, sd: Array) -> Array:
    """Of a normal gain. Stays exact far into the tail, where the plain formula rounds to zero."""
    z = (gain / sd).clip(-1e5, None)
    low = np.minimum(z, 8)
    mills = np.sqrt(np.pi / 2) * erfcx(-low / np.sqrt(2))
    tail = np.log1p(low * mills) - low**2 / 2 - np.log(2 * np.pi) / 2
    return np.log(sd) + np.where(z > 8, np.log(np.maximum(z, 8)), tail)


class Screen:
    """Failures have a model of their own: given a bad value, one that struck by chance would
    spoil the place where it struck."""

    def __init__(self, cube: Cube) -> None:
        self._value, self._failure = Surrogate(cube), Surrogate(cube)
        self._cube = cube

    def update(self, points: Array, values: Array, pending: Array) -> Array:
        """Returns the point that looks best once noise is allowed for."""
        failed = np.isinf(values)
        centre = points[values.argmin()]
        scored = np.flatnonzero(~failed)
        scored = scored[self._nearest(points[scored], centre, MAX_RESULTS)]
        unknown = np.vstack([pending, points[failed]])
        chosen = self._nearest(unknown, centre, MAX_UNKNOWN)
        self._value.fit(points[scored], values[scored], unknown[chosen])
        results, awaited = np.split(self._value.fitted, [len(scored)])
        self._to_beat = awaited[chosen < len(pending)].min(initial=results.min())

        near = self._nearest(points, centre, MAX_RESULTS // 2)
        self._risky = 0 < failed[near].mean() < 1
        if self._risky:
            self._failure.fit(points[near], failed[near].astype(float), points[:0])
            safe, lost = self._failure.targets.min(), self._failure.targets.max()
            self._too_risky = max((safe + lost) / 2, lost / 4)
        return points[scored[results.argmin()]]

    def promise(self, moves: Array, boldness: float) -> Array:
        """The log of each move's expected improvement, times its chance of being safe."""
        mean, sd = self._value.predict(moves)
        promise = log_expected_improvement(self._to_beat - mean, boldness * sd)
        if self._risky:
            risk, doubt = self._failure.predict(moves)
            promise += 4 * log_ndtr((self._too_risky - risk) / doubt)
        return promise

    def _nearest(self, points: Array, centre: Array, count: int) -> np.ndarray:
        gaps = np.where(self._cube.ordered, points - centre, 0.3 * (points != centre))
        return (gaps**2).sum(axis=1).argsort(kind="stable")[:count]
