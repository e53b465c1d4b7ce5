"""From an image to its grid of cells."""

import re

import numpy as np

from pvdx.domain import Pixels
from pvdx.errors import PvdxError
from pvdx.field.cells.grid import UNIT_SQUARE, Grid

MAX_CELLS_A_SIDE = 48


def parse_grid(text: str) -> tuple[int, int]:
    """Rows and columns from text such as `6x10`."""
    match = re.fullmatch(r"\s*(\d{1,4})\s*[xX\u00d7*,]\s*(\d{1,4})\s*", text)
    if not match or not all(1 <= int(count) <= MAX_CELLS_A_SIDE for count in match.groups()):
        raise PvdxError(
            f"The grid {text!r} is not ROWSxCOLUMNS, such as 6x10, each 1 to {MAX_CELLS_A_SIDE}."
        )
    return int(match[1]), int(match[2])


def find_cells(pixels: Pixels, grid: tuple[int, int] | None = None) -> Grid:
    rows, columns = grid or (1, 1)
    places = np.stack(np.meshgrid(range(columns), range(rows)), -1)[:, :, None] + UNIT_SQUARE
    return Grid.of(places / (columns, rows) * pixels.shape[1::-1])
