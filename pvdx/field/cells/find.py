"""From an image to its grid: try each outline, rectify it, and keep the layout that fits best."""

import re
from itertools import islice
from operator import attrgetter

import cv2
import numpy as np

from pvdx.domain import Pixels
from pvdx.errors import PvdxError
from pvdx.field.cells.grid import UNIT_SQUARE, Grid
from pvdx.field.cells.layout import MAX_CELLS_A_SIDE, layouts, misshapen
from pvdx.field.cells.outline import Outline, outlines, shrunk
from pvdx.images.preprocess import grey

_MIN_SIDE, _WORKING_SIDE = 16, 2600
_SHORTEST_MODULE = 50
"""Pixels. Ten cells cannot be told apart in fewer."""
_MOST_OUTLINES = 6
_WORST_MISFIT = 2.2
_SCORE = attrgetter("score")


def parse_grid(text: str) -> tuple[int, int]:
    """Rows and columns from text such as `6x10`."""
    match = re.fullmatch(r"\s*(\d{1,4})\s*[xX\u00d7*,]\s*(\d{1,4})\s*", text)
    if not match or not all(1 <= int(count) <= MAX_CELLS_A_SIDE for count in match.groups()):
        raise PvdxError(
            f"The grid {text!r} is not ROWSxCOLUMNS, such as 6x10, each 1 to {MAX_CELLS_A_SIDE}."
        )
    return int(match[1]), int(match[2])


def find_cells(pixels: Pixels, grid: tuple[int, int] | None = None) -> Grid:
    """`grid` is rows and columns, and is turned if the module lies the other way.

    An image that shows no grid comes back as one cell, with a doubt unless it has a cell's shape.
    """
    if grid == (1, 1) or min(pixels.shape[:2]) < _MIN_SIDE:
        return Grid.whole(pixels)
    if grid is None and _is_plainly_one_cell(pixels):
        return Grid.whole(pixels)
    side = max(pixels.shape[:2])
    if grid is None and side < _SHORTEST_MODULE:
        return _undivided(Grid.whole(pixels), has_lines=False)
    image = grey(shrunk(pixels, side // -(-side // _WORKING_SIDE)))
    frame = Outline(UNIT_SQUARE.astype(float), support=0, left_out=0, background=0, error=0)
    guesses = [*islice(outlines(image), _MOST_OUTLINES), frame]
    if guesses[0].support < 0.3 and np.ptp(guesses[0].corners, axis=0).min() > 0.95:
        # Cropped to the module: then the frame is its truest outline.
        guesses = [frame, *guesses[:2]]
    best = max(layouts(image, guesses, grid), key=_SCORE)
    if best.count < 12 and grid is None:
        # In visible light, and on a cold night, the module is the darker part.
        dark = (outline for outline in islice(outlines(255 - image), 2) if outline.is_whole)
        inverted = [found for found in layouts(255 - image, dark) if found.count >= 12]
        best = max([best, *(found for found in inverted if found.is_plain)], key=_SCORE)
    to_file = np.array(pixels.shape[1::-1]) / image.shape[::-1]
    if grid or (best.count > 1 and best.misfit < _WORST_MISFIT):
        found = Grid.of(best.cell_corners() * to_file, tuple(best.doubts()))
        if grid and min(min(cell.size) for cell in found.cells) < 3:
            raise PvdxError(f"The module is too small for a grid of {grid[0]}x{grid[1]}. Check it.")
        return found

    found = Grid.whole(pixels)
    # One cell on a background is cropped. Anything smaller is a bright spot on a dark cell.
    if guesses[0].is_whole and 0.02 < np.ptp(guesses[0].corners, axis=0).prod() < 0.6:
        found = Grid.of([[guesses[0].corners * pixels.shape[1::-1]]])
    return _undivided(found, has_lines=best.count > 1)


def _undivided(found: Grid, has_lines: bool) -> Grid:
    if not has_lines and misshapen(found.size[0] / found.size[1]) < 0.5:
        return found
    doubt = "No grid of cells was found, and this does not look like one cell. Give the grid."
    return found.model_copy(update={"doubts": (doubt,)})


def _is_plainly_one_cell(pixels: Pixels) -> bool:
    """Square, lit up to its edges, and crossed by no line in one direction. Most cells are."""
    height, width = pixels.shape[:2]
    if not 0.85 < width / height < 1 / 0.85:
        return False
    image = grey(shrunk(pixels, 400))
    # Small square images are nearly all cells, so their grain may be darker before it counts.
    gap_depth = 0.24 if height <= 512 else 0.13
    black = 0.9 * cv2.blur(image, (3, 3)).min()
    for view in (image, cv2.transpose(image)):
        parts = np.array_split(view, 6)
        bands = np.vstack([cv2.reduce(part, 0, cv2.REDUCE_AVG, dtype=cv2.CV_32F) for part in parts])
        rim = max(1, view.shape[1] // 12)
        closed = cv2.morphologyEx(bands, cv2.MORPH_CLOSE, np.ones((1, 2 * rim + 1)))
        dips = (closed - bands) / (closed + 1)
        dips -= np.sort(dips)[:, dips.shape[1] // 2, None]
        # Dark ends may be the background of a turned module, whose lines would then lean.
        ends = np.sort(closed[:, [rim // 2, -1 - rim // 2]], None)
        darkest, _, third = (ends[:3] - black) / (0.8 * (closed.max() - black) + 1)
        lean = np.ones((1, 3 if darkest > 0.5 else rim | 1))
        # Any grid has a line in its middle half, though dead cells may hide a part of it.
        line = np.zeros((1, view.shape[1]), np.float32)
        for band in (dips / gap_depth).clip(0, 1):
            line = cv2.dilate(line, lean) + band
        if third > 0.3 and line[0, 3 * rim : -3 * rim].max() < 3.9:
            return True
    return False
