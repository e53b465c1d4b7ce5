"""Bundle adjustment on a plane: every camera's place, from GPS and from what frames share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pvdx.flight.tracking.geometry import Complex

Pair = tuple[int, int]

GPS_ERROR_M = 1.0
_TIE_ERROR_M, _SCALE_ERROR = 0.06, 0.05
_PAIRS_AT_ONCE = 1000


@dataclass(frozen=True)
class Cameras:
    """A module at ray `x` of frame `f` is at `positions[f] + scales[f] * x` on the site."""

    positions: Complex
    scales: Complex
    """The distance down to the modules, turned by the error of the compass."""

    def between(self, first: int, second: int) -> tuple[complex, complex]:
        """The turn and the shift from one frame's rays to another's."""
        shift = self.positions[first] - self.positions[second]
        return self.scales[first] / self.scales[second], shift / self.scales[second]


def adjust(noted: Cameras, headed: NDArray[np.bool_], ties: Mapping[Pair, Complex]) -> Cameras:
    """The cameras that best agree with what the drone `noted`, and with the ties.

    `headed` says which frames noted their heading. A tie is one spot's rays in two frames. In
    complex numbers the problem is linear, and three rounds of reweighting mute false ties.
    """
    count = len(noted.positions)
    if not ties:
        return noted
    scales = noted.scales * _common_error(noted, headed, ties)
    prior = np.concatenate([noted.positions, scales])
    scale_errors = np.abs(scales) * np.where(headed, _SCALE_ERROR, 10)
    prior_weights = np.concatenate([np.full(count, GPS_ERROR_M), scale_errors]) ** -2.0
    solved = prior
    for round_number in range(3):
        weights = prior_weights / (1 + np.abs(solved - prior) ** 2 * prior_weights / 9)
        normal = sparse.diags_array(weights)
        for design, tie_weights in _equations(ties, count):
            trust = 1 / (1 + np.abs(design @ solved / 0.3) ** 2) if round_number else 1
            normal = normal + design.conj().T @ sparse.diags_array(tie_weights * trust) @ design
        solved = spsolve(normal.tocsc(), weights * prior)
    return Cameras(solved[:count], solved[count:])


def _equations(
    ties: Mapping[Pair, Complex], cameras: int
) -> Iterator[tuple[sparse.csr_array, NDArray[np.float64]]]:
    """A row and a weight for each tie. They come in parts, since a long flight has millions."""
    for pairs in batched(ties, _PAIRS_AT_ONCE):
        rays = np.concatenate([ties[pair] for pair in pairs])
        sizes = [len(ties[pair]) for pair in pairs]
        frames = np.repeat(pairs, sizes, 0)
        values = np.column_stack([np.ones((len(rays), 2)), rays]) * (1, -1, 1, -1)
        rows = np.repeat(np.arange(len(rays)), 4)
        design = sparse.csr_array(
            (values.ravel(), (rows, np.column_stack([frames, frames + cameras]).ravel())),
            (len(rays), 2 * cameras),
        )
        # The ties of two frames share their errors, so together they count as one.
        yield design, 1 / (np.repeat(sizes, sizes) * _TIE_ERROR_M**2)


def _common_error(
    noted: Cameras, headed: NDArray[np.bool_], ties: Mapping[Pair, Complex]
) -> complex:
    """The factor by which the height and the compass are off in every frame, going by the GPS."""
    steps = np.array(
        [
            (
                noted.positions[b] - noted.positions[a],
                (tied * noted.scales[[a, b]]).mean(0) @ (1, -1),
            )
            for (a, b), tied in ties.items()
            if b == a + 1 and headed[a] and headed[b]
        ]
    ).reshape(-1, 2)
    flown, seen = steps.T
    # With only a few metres flown, the GPS knows less than the instruments do.
    doubt = (GPS_ERROR_M / _SCALE_ERROR) ** 2 / max(len(steps), 1)
    return (np.vdot(seen, flown) + doubt) / (np.vdot(seen, seen) + doubt)
