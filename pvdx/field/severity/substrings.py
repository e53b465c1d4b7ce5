"""Which cells share a bypass diode."""

import numpy as np
from numpy.typing import NDArray

from pvdx.field.cells import Grid


def substring_of_cells(grid: Grid, diodes: int) -> NDArray[np.int_]:
    """Each cell's substring, from 0, taking the usual wiring.

    A substring is an even number of neighbouring strings, which run along the side with more
    cells. A layout that cannot be split like that counts as one substring.
    """
    strings = min(grid.rows, grid.columns)
    count = next((n for n in range(diodes, 1, -1) if strings % (2 * n) == 0), 1)
    across = [cell.row if grid.rows <= grid.columns else cell.column for cell in grid.cells]
    return np.array(across) * count // strings


def half_of_cells(grid: Grid) -> NDArray[np.int_]:
    """Each cell's half, 0 or 1, of a half-cut module, whose halves are wired in parallel."""
    length = max(grid.rows, grid.columns)
    if not grid.half_cut or length % 2:
        return np.zeros(len(grid.cells), int)
    along = [cell.column if grid.rows <= grid.columns else cell.row for cell in grid.cells]
    return np.array(along) * 2 // length
