"""Cracks, the areas that they cut off, and the snail trails that form over them."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import KDTree

from pvdx.domain import Pixels
from pvdx.images.preprocess import grey, resize
from pvdx.simulate.cell import Cell, Field, blur, clouds
from pvdx.simulate.defect import Defect, Stain

WIDTH_PX = (1.0, 3.0)
"""The full width at half depth."""
CONTRAST = (0.1, 0.4)

_FAR_PX, _CELL_PX = 8, 256

Area = NDArray[np.bool_]
Path = NDArray[np.float64]
"""Points as x and y in pixels, a quarter of a pixel apart."""


def crack(cell: Cell, rng: Generator) -> Defect:
    """Three in ten cut an area off from its busbar, which then darkens and runs cool."""
    isolate = _corner_piece if len(cell.busbars) < 2 or rng.random() < 0.6 else _inner_piece
    paths, area = isolate(cell, rng) if rng.random() < 0.3 else ([_free_path(cell, rng)], None)
    for _ in range(rng.choice([0, 1, 2], p=[0.7, 0.2, 0.1])):
        trunk = paths[0]
        heading = np.arctan2(*(trunk[-1] - trunk[0])[::-1])
        turn = np.pi / 2 if cell.is_monocrystalline else rng.uniform(0.4, 1.3)
        fork = trunk[rng.integers(len(trunk))] / cell.size
        length = rng.uniform(0.08, 0.3)
        paths.append(_grow(cell, fork, heading + rng.choice([-1, 1]) * turn, length, rng))
    mask, dimming = _hairline(_distance(paths, cell.size), rng)
    if area is None:
        return Defect(mask, dimming)
    # Each finger that the crack crosses keeps a different share of its contact.
    fingers = rng.uniform(0, 0.14) * clouds(cell.size, 36, rng, down=1)
    loss = blur(area, cell.size / 180) * (rng.uniform(0.2, 0.8) + fingers).clip(0.12, 0.9)
    cooling = -rng.uniform(2, 4) * area.astype(np.float32)
    return Defect(mask | area, 1 - (1 - dimming) * (1 - loss), cooling)


def with_crack(pixels: Pixels, rng: Generator) -> tuple[Pixels, Area]:
    """A real EL cell with a crack and no other change that could give it away; and its mask."""
    levels = grey(pixels)
    drawn = crack(Cell(resize(levels, _CELL_PX, _CELL_PX) / np.float32(255)), rng)
    assert drawn.dimming is not None
    size = levels.shape[::-1]
    dimming, mask = (cv2.resize(f.astype(np.float32), size) for f in (drawn.dimming, drawn.mask))
    return (levels * (1 - dimming)).round().astype(np.uint8), mask > 0


def snail_trail(cell: Cell, rng: Generator) -> Defect:
    """Tarnished silver along a crack, which one time in five is too tight to show in EL."""
    distance = _distance([_free_path(cell, rng)], cell.size)
    half_width = rng.uniform(2, 4)
    opacity = rng.uniform(0.4, 0.8) * (half_width + 0.5 - distance).clip(0, 1)
    dimming = _hairline(distance, rng)[1] if rng.random() < 0.8 else None
    return Defect(distance < half_width, dimming, stain=Stain((0.45, 0.34, 0.22), opacity))


def _hairline(distance: Field, rng: Generator) -> tuple[Area, Field]:
    """The pixels that a crack touches, and their loss of light."""
    width = rng.uniform(*WIDTH_PX)
    depth = rng.uniform(*CONTRAST) * (1 + 0.15 * clouds(len(distance), 10, rng))
    # Carriers diffuse to the crack from some way off, so its profile has long tails.
    profile = (1 - (distance / _FAR_PX) ** 2).clip(0) / (1 + (2 * distance / width) ** 2)
    return distance < width / 2 + 0.5, depth.clip(*CONTRAST) * profile


def _free_path(cell: Cell, rng: Generator) -> Path:
    """From a soldered busbar or an edge. A single crystal cleaves along its diagonals."""
    while True:
        start = np.array([rng.uniform(0.03, 0.97), rng.choice([*cell.busbars, 0.03, 0.97])])
        heading = rng.uniform(0, 2 * np.pi)
        if cell.is_monocrystalline and rng.random() < 0.85:
            heading = np.pi / 4 + np.pi / 2 * rng.integers(4) + rng.normal(0, 0.07)
        path = _grow(cell, start, heading, rng.uniform(0.2, 0.9), rng)
        span = np.abs(path[-1] - path[0]) / cell.size
        # One that runs along its busbar would be hidden by it.
        if np.hypot(*span) > 0.18 and span[1] > 0.05:
            return path


def _corner_piece(cell: Cell, rng: Generator) -> tuple[list[Path], Area]:
    """Beyond the last busbar, fingers are fed from one end, so one crack cuts them off."""
    while True:
        top, left = rng.random(2) < 0.5
        reach = cell.busbars[0] if top else 1 - cell.busbars[-1]
        depth, run = rng.uniform(0.6, 1) * min(reach, 0.3), rng.uniform(0.15, 0.7)
        if cell.is_monocrystalline and rng.random() < 0.6:
            run = depth
        start = np.array([0.01 if left else 0.99, depth if top else 1 - depth])
        heading = np.arctan2(-depth if top else depth, run if left else -run)
        path = _grow(cell, start, heading, 1.3 * np.hypot(depth, run), rng)
        if len(path) > 0.3 * cell.size:
            edge = np.c_[path[::-1, 0], np.full(len(path), 0 if top else cell.size)]
            return [path], _enclosed(cell, np.concatenate([path, edge]))


def _inner_piece(cell: Cell, rng: Generator) -> tuple[list[Path], Area]:
    """Between two busbars, it takes a crack on each side."""
    gap = rng.integers(len(cell.busbars) - 1)
    upper, lower = cell.busbars[gap : gap + 2]
    apex = np.array([rng.uniform(0.15, 0.85), upper + (lower - upper) * rng.uniform(0.25, 0.75)])
    run = rng.choice([-1, 1]) * rng.uniform(0.15, 0.5)
    above, below = (
        _grow(cell, apex, np.arctan2(rise, run), np.hypot(rise, run), rng)
        for rise in (np.array([upper, lower]) - apex[1]) * rng.uniform(0.4, 1, 2)
    )
    return [above, below], _enclosed(cell, np.concatenate([above, below[::-1]]))


def _enclosed(cell: Cell, outline: Path) -> Area:
    area = cv2.fillPoly(np.zeros(cell.glow.shape, np.uint8), [outline.astype(np.int32)], 1)
    return area.astype(bool) & cell.wafer


def _grow(cell: Cell, start: Path, heading: float, length: float, rng: Generator) -> Path:
    """Nearly straight in a single crystal; turning at each grain boundary in cast silicon."""
    steps, grains = int(4 * length * cell.size), 2 + int(length * 25)
    drift, jitter = (0.015, 0.03) if cell.is_monocrystalline else (0.1, 0.25)
    turns = np.cumsum(rng.normal(0, drift, grains)) + rng.normal(0, jitter, grains)
    headings = heading + np.interp(np.linspace(0, grains - 1, steps), np.arange(grains), turns)
    moves = np.stack([np.cos(headings), np.sin(headings)], axis=1) / 4
    path = np.cumsum([start * cell.size, *moves], axis=0)
    outside = np.flatnonzero(((path < 0) | (path > cell.size)).any(axis=1))
    return path[: max(outside[0], 1)] if len(outside) else path


def _distance(paths: list[Path], size: int) -> Field:
    """From each pixel to the nearest path, as far as it matters."""
    near = np.zeros((size, size), np.uint8)
    cv2.polylines(near, [path.astype(np.int32) for path in paths], False, 1, 2 * _FAR_PX)
    rows, columns = near.nonzero()
    distance = np.full((size, size), _FAR_PX, np.float32)
    distance[rows, columns] = KDTree(np.concatenate(paths)).query(np.c_[columns, rows] + 0.5)[0]
    return distance
