"""Where each image shows one whole module, its corners align them, whatever else they share."""

import cv2
import numpy as np

from pvdx.domain import Pixels
from pvdx.field.cells import Grid, find_cells
from pvdx.field.cells.grid import project
from pvdx.field.cells.outline import outlines
from seg.registration.result import Match


def match_corners(fixed: Pixels, moving: Pixels) -> dict[int, Match] | None:
    """By each number of quarter turns at which the two modules have the same grid or shape.

    Empty when they plainly differ, and None when the images do not each show one module.
    """
    if not (first := _module(fixed)) or not (second := _module(moving)):
        return None
    (target, target_error), (source, source_error) = first, second
    if len(target.cells) == len(source.cells) == 1:
        return None
    outline_error = np.hypot(target_error, source_error * sum(target.size) / sum(source.size))
    matches = {}
    for turn in (turn for turn in range(4) if _fits(target, source, turn)):
        if min(target.rows, target.columns, source.rows, source.columns) > 2:
            sources, targets = np.rot90(_centres(source), turn), _centres(target)
            homography = cv2.findHomography(sources.reshape(-1, 2), targets.reshape(-1, 2))[0]
            error = np.median(np.linalg.norm(project(homography, sources) - targets, axis=-1))
        else:
            sources, targets = np.roll(source.corners, -turn, 0), np.array(target.corners)
            homography, error = cv2.findHomography(sources - 0.5, targets - 0.5)[0], outline_error
        matches[turn] = Match(homography, "corners", float(error))
    sure = all(len(grid.cells) > 1 and not grid.doubts for grid in (target, source))
    return matches if matches or sure else None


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
    stretch = np.divide(target.size, source.size[::order])
    return bool(abs(np.log(stretch[0] / stretch[1])) < 0.12)


def _centres(grid: Grid) -> np.ndarray:
    centres = [project(cell.homography, (0.5, 0.5)) - 0.5 for cell in grid.cells]
    return np.reshape(centres, (grid.rows, grid.columns, 2))
