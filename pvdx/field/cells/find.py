"""From an image to its grid: try each outline, rectify it, and keep the layout that fits best."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.errors import PvdxError
from pvdx.field.cells.grid import UNIT_SQUARE, Grid, Quad
from pvdx.field.cells.lines import BANDS, Division, Lines
from pvdx.field.cells.outline import outlines, shrunk
from pvdx.images.preprocess import grey

MAX_CELLS_A_SIDE = 48
_MIN_CELL_PX = 5
_WORKING_SIDE, _FLAT_SIDE = 2600, 1100
_MOST_OUTLINES = 6
# Full, half-cut and third-cut cells, and what each must gain in evidence to be chosen.
_CELL_SHAPES = {1: 0.0, 2: 0.2, 3: 0.7}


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
    if grid == (1, 1) or min(pixels.shape[:2]) < 2 * _MIN_CELL_PX:
        return Grid.whole(pixels)
    if grid is None and _is_plainly_one_cell(pixels):
        return Grid.whole(pixels)
    side = max(pixels.shape[:2])
    image = grey(shrunk(pixels, side // -(-side // _WORKING_SIDE)))
    layouts = list(_layouts(image, grid))
    best = max(layouts, key=lambda layout: layout.score)
    if best.count < 12 and grid is None and min(image.shape) >= 100:
        # In visible light, and in the heat of a cold night, the gaps are the brighter part.
        inverted = [layout for layout in _layouts(255 - image, None) if layout.count >= 12]
        best = max([best, *filter(_Layout.is_plain, inverted)], key=lambda layout: layout.score)
    to_file = np.array(pixels.shape[1::-1]) / image.shape[::-1]
    if best.count > 1:
        return Grid.of(best.cell_corners() * to_file, tuple(best.doubts()))

    first = layouts[0]
    alone = first.support > 0.6 and first.area < 0.6 * image.size
    found = Grid.of([[np.array(first.quad.corners) * to_file]]) if alone else Grid.whole(pixels)
    if _misshapen(found.size[0] / found.size[1]) < 0.5:
        return found
    doubt = "No grid of cells was found, and this is not the shape of one cell. Give the grid."
    return found.model_copy(update={"doubts": (doubt,)})


def _is_plainly_one_cell(pixels: Pixels) -> bool:
    """Square, lit up to its edges, and crossed by no line in one direction. Most cells are."""
    height, width = pixels.shape[:2]
    if not 0.85 < width / height < 1 / 0.85:
        return False
    image = grey(shrunk(pixels, 400))
    for view in (image, cv2.transpose(image)):
        rows = view[: len(view) // 6 * 6]
        bands = rows.reshape(6, -1, view.shape[1]).mean(1, dtype=np.float32)
        rim = max(1, view.shape[1] // 12)
        bands = cv2.blur(bands, (2, 1))[:, rim:-rim]
        closed = cv2.morphologyEx(bands, cv2.MORPH_CLOSE, np.ones((1, 2 * rim + 1)))
        lit = np.sort(closed[:, [0, -1]], None)[2] > 0.6 * closed.mean()
        dips = (1 - (bands + 1) / (closed + 1))[:, rim:-rim].max(1, initial=0)
        if lit and np.sort(dips)[1] < 0.12:
            return True
    return False


@dataclass(frozen=True)
class _Layout:
    quad: Quad
    support: float
    lines: tuple[Lines, Lines]
    divisions: tuple[Division, Division]
    """Of the width into columns, and of the height into rows."""
    score: float

    @property
    def count(self) -> int:
        return self.divisions[0].count * self.divisions[1].count

    @property
    def area(self) -> int:
        return self.quad.size[0] * self.quad.size[1]

    def is_plain(self) -> bool:
        return self.score > np.log(self.count) - 0.9

    def cell_corners(self) -> NDArray[np.float64]:
        across, down = self.lines
        x = across.bounds(self.divisions[0])[None, :, [0, 1, 1, 0]]
        y = down.bounds(self.divisions[1])[:, None, [0, 0, 1, 1]]
        x, y = np.broadcast_arrays(x, y)
        bent = [x + _drift(across, x, y / down.length), y + _drift(down, y, x / across.length)]
        return self.quad.to_file(np.stack(bent, -1), (across.length, down.length))

    def doubts(self) -> Iterator[str]:
        strings, length = sorted(division.count for division in self.divisions)
        if max(division.missing for division in self.divisions) > 0.25:
            yield "Many of the grid's lines do not show in the image. Check the cells."
        elif self.score < np.log(self.count) - 1.5:
            yield "The grid fits the image poorly. Check the cells, or give the grid."
        if strings in (2, 4) and length in (10, 12, 20, 24):
            yield f"Only {strings} strings glow. If the module has 6, an outer substring is dark."


def _drift(lines: Lines, places: NDArray, shares_along: NDArray) -> NDArray[np.float64]:
    band = shares_along * BANDS - 0.5
    first = np.floor(band).clip(0, BANDS - 2).astype(int)
    at = places.astype(int).clip(0, lines.length - 1)
    return lines.drift[first, at] + (band - first) * np.diff(lines.drift, axis=0)[first, at]


def _layouts(image: Pixels, grid: tuple[int, int] | None) -> Iterator[_Layout]:
    """The best layout within each outline, and lastly within the whole frame."""
    size = np.array(image.shape[::-1])
    guesses = [(outline.corners, outline.support) for outline in outlines(image)]
    for order, (corners, support) in enumerate([*guesses[:_MOST_OUTLINES], (UNIT_SQUARE, 0.0)]):
        quad = Quad(corners=(corners * size).tolist())
        scale = min(2, _FLAT_SIDE / max(quad.size))
        width, height = (max(BANDS, round(length * scale)) for length in quad.size)
        flat = quad.cut(image, (width, height))
        lines = Lines(flat), Lines(cv2.transpose(flat))
        if grid:
            counts = [grid[::-1], grid]
            pairs = [(lines[0].divide(across), lines[1].divide(down)) for across, down in counts]
        else:
            pairs = list(product(*map(_divisions, lines, quad.size)))
        scores = [_score(*pair, width / height) for pair in pairs]
        best = int(np.argmax(scores))
        yield _Layout(quad, support, lines, pairs[best], scores[best] - 0.01 * order)


def _divisions(lines: Lines, pixels: int) -> list[Division]:
    counts = range(2, min(MAX_CELLS_A_SIDE, pixels // _MIN_CELL_PX) + 1)
    found = [lines.divide(count) for count in counts]
    return [lines.divide(1), *(division for division in found if division.missing < 0.4)]


def _score(across: Division, down: Division, aspect: float) -> float:
    cell = aspect * down.count / across.count
    score = across.score + down.score - _misshapen(cell)
    if max(cell, 1 / cell) > 1.5:
        # Cells are cut at right angles to their busbars. A cut along them is itself a busbar.
        score -= 0.6 * min(1, (down if cell > 1 else across).busbars)
    strings = min(across.count, down.count)
    if strings == 1 and across.count * down.count > 1:
        # Lines one way only are more often one cell's busbars than a string of cells.
        score -= 0.6
    return score - 0.25 * max(0, strings - 8)


def _misshapen(aspect: float) -> float:
    """The cost of taking this for a cell's shape, which perspective distorts a little."""
    stretch = abs(np.log(aspect))
    return min(
        cost + 5 * max(0, abs(stretch - np.log(shape)) - 0.1)
        for shape, cost in _CELL_SHAPES.items()
    )
