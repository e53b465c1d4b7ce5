"""Inactive area from EL, and the power that it costs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.field.cells import Grid
from pvdx.field.severity.substrings import half_of_cells, substring_of_cells
from pvdx.field.thresholds import ElThresholds, Thresholds
from pvdx.schema import Strict

_SIDE = 64


class InactiveArea(Strict):
    """Shares from 0 to 1."""

    cells: tuple[float, ...]
    """In the grid's order."""
    worst_cell: str
    substrings: tuple[float, ...]
    """The worst cell of each."""
    loss: float
    """Of the module's power (the cell's, for one cell): an estimate."""


def substring_loss(inactive: float, limits: ElThresholds) -> float:
    """The share of a substring's power that its worst cell costs, after Köntges."""
    return float(np.interp(inactive, (limits.harmless_below, limits.bypassed_at), (0, 1)))


def inactive_area(pixels: Pixels, grid: Grid, thresholds: Thresholds | None = None) -> InactiveArea:
    limits = (thresholds or Thresholds.load()).el
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    cuts = np.array(grid.cut_cells(grey, (_SIDE, _SIDE)), np.float32)
    shares = _inactive_shares(cuts, limits)
    substring, half = substring_of_cells(grid, limits.substrings), half_of_cells(grid)
    branch = 2 * substring + half
    losses = [substring_loss(shares[branch == b].max(), limits) for b in np.unique(branch)]
    return InactiveArea(
        cells=shares.round(4).tolist(),
        worst_cell=grid.cells[int(shares.argmax())].name,
        substrings=[round(shares[substring == s].max(), 4) for s in np.unique(substring)],
        loss=round(float(np.mean(losses)), 4),
    )


def _inactive_shares(cuts: NDArray[np.float32], limits: ElThresholds) -> NDArray[np.float64]:
    glow = cuts[:, 8:-8, 8:-8] / max(1, np.percentile(cuts, 75))
    return np.interp(glow, (limits.inactive_below, limits.active_above), (1, 0)).mean((1, 2))
