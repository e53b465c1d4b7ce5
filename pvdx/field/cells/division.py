"""The ways in which one side of a module may divide into cells, and how each is scored."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

# As shares of a cell: the frame inside the outline, a shift, and a half-cut module's middle gap.
_MARGINS = (0, -0.04, 0.04, -0.08, 0.08, 0.13, 0.19, 0.25)
_SHIFTS = (0, -0.04, 0.04)
_MIDDLES = (0, 0.06, 0.12, 0.18, 0.25, 0.32, 0.4, 0.5, 0.6)
# How much a wide lens spreads the middle of a module.
_BOWS = (0, 0.015, 0.03, 0.05)


@dataclass(frozen=True)
class Division:
    """One way to divide a side into equal cells."""

    spans: NDArray[np.float64]
    """Where each cell starts and ends, with half of the usual gap on either side."""
    depth: float = 0
    """How much darker than its cells the typical gap is, from 0 to 1."""
    missing: float = 0
    """The share of gaps at which no line shows."""
    broken: float = 0
    """How far the gaps fade in places, as cracks and grain do. Only few lines are judged so."""
    irregular: float = 0
    """How much neighbouring cells' busbars differ."""
    stepping: float = 0
    """From 0 to 1: how much more the brightness changes across the gaps than within the cells."""
    alternating: float = 0
    """From 0 to 1: how far some of the gaps look like busbars beside the others."""
    busbars: float = 0
    """How strong the lines within the cells are, against the gaps."""

    @property
    def count(self) -> int:
        return len(self.spans)

    @property
    def flaws(self) -> float:
        return (
            5 * self.missing
            + 4 * max(0, self.broken - 0.35)
            + 3 * self.irregular
            + self.alternating * (1 - self.stepping)
            + np.log(max(1, self.busbars / 3))
        )

    @property
    def score(self) -> float:
        """Every divisor of the true count fits as well, so the finest that fits wins."""
        return np.log(self.count) + 0.6 * self.stepping - self.flaws


@cache
def spacings(count: int) -> tuple[NDArray[np.float64], ...]:
    """Every likely spacing, as shares of the side: its cells' spans, its gaps, and its prior."""
    halved = count >= 4 and count % 2 == 0
    margin, shift, middle, bow = np.reshape(
        np.meshgrid(
            [margin for margin in _MARGINS if margin <= 0.033 * count],
            _SHIFTS,
            [middle for middle in _MIDDLES if middle <= 0.075 * count * halved],
            _BOWS if count >= 8 else 0,
        ),
        (4, -1, 1, 1),
    )
    index = np.arange(count)[:, None]
    cells = index + np.arange(2) + margin + shift + middle * (2 * index >= count)
    centred = 2 * cells / (count + 2 * margin + middle) - 1
    spans = (1 + centred * (1 + bow * (1 - centred * centred))) / 2
    priors = 1 - 0.4 * abs(margin) - abs(shift) - 0.15 * middle - bow
    return spans, (spans[:, :-1, 1] + spans[:, 1:, 0]) / 2, priors.ravel()
