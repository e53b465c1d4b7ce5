"""Where each image shows one whole module, its corners align them, whatever else they share."""

import cv2
import numpy as np

from pvdx.domain import Pixels
from pvdx.field.cells import Grid, Quad, find_cells
from pvdx.field.cells.grid import project
from pvdx.field.cells.outline import outlines
from seg.registration.result import Matrix

_PATTERN_SIDE = 96


def match_corners(fixed: Pixels, moving: Pixels) -> tuple[Matrix, float] | None:
    """The homography, and how far it leaves the cells' centres or the outlines apart."""
    if not (first := _module(fixed)) or not (second := _module(moving)):
        return None
    (target, target_error), (source, source_error) = first, second
    gridded = len(target.cells) > 1, len(source.cells) > 1
    turns = [turn for turn in range(4) if _fits(target, source, turn)]
    if not any(gridded) or not turns:
        return None

    # A module looks the same upside down, but for its cells' brightness. Upright is likelier.
    pattern, other = _pattern(fixed, target), _pattern(moving, source)
    likeness = {turn: abs(np.mean(pattern * np.rot90(other, turn))) for turn in turns}
    turn, *rivals = sorted(turns, key=lambda turn: -likeness[turn])
    if likeness[turn] < likeness[rivals[0]] + 0.25:
        if 0 not in turns:
            return None
        turn = 0

    if all(gridded):
        sources, targets = np.rot90(_centres(source), turn).reshape(-1, 2), _centres(target)
        if min(target.rows, target.columns) > 2:
            homography = cv2.findHomography(sources, targets.reshape(-1, 2))[0]
            errors = np.linalg.norm(project(homography, sources) - targets.reshape(-1, 2), axis=1)
            return homography, float(np.median(errors))
    sources = np.roll(source.corners, -turn, 0) - 0.5
    homography = cv2.findHomography(sources, np.array(target.corners) - 0.5)[0]
    return homography, float(
        np.hypot(target_error, source_error * sum(target.size) / sum(source.size))
    )


def _module(image: Pixels) -> tuple[Grid, float] | None:
    """Its grid, or its outline as one cell where no grid shows, and the outline's error."""
    size = np.array(image.shape[::-1])
    whole = [
        outline
        for outline in outlines(image)
        if outline.is_whole and np.ptp(outline.corners, axis=0).prod() > 0.02
    ]
    if not whole:
        return None
    grid = find_cells(image)
    if len(grid.cells) == 1:
        grid = Grid.of([[whole[0].corners * size]])
    return grid, whole[0].error * size.max()


def _fits(target: Grid, source: Grid, turn: int) -> bool:
    order = -1 if turn % 2 else 1
    if len(target.cells) > 1 and len(source.cells) > 1:
        return (target.rows, target.columns) == (source.rows, source.columns)[::order]
    return abs(np.log(np.divide(*target.size) / np.divide(*source.size[::order]))) < 0.12


def _centres(grid: Grid) -> np.ndarray:
    centres = [project(cell.homography, (0.5, 0.5)) - 0.5 for cell in grid.cells]
    return np.reshape(centres, (grid.rows, grid.columns, 2))


def _pattern(image: Pixels, module: Quad) -> np.ndarray:
    """How the module's brightness varies from cell to cell, in standard deviations."""
    flat = module.cut(image, (_PATTERN_SIDE, _PATTERN_SIDE)).astype(np.float32)
    detail = (cv2.GaussianBlur(flat, (0, 0), 2) - cv2.GaussianBlur(flat, (0, 0), 12))[6:-6, 6:-6]
    return (detail - detail.mean()) / (detail.std() + 1e-6)
