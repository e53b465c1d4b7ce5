"""The four sides of whatever glows in an image."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels

Points = NDArray[np.float64]

_SIDE = 480
_ON_LINE_PX = 2.0


@dataclass(frozen=True)
class Outline:
    corners: Points
    """Top left, top right, bottom right and bottom left, as shares of the image's size."""
    support: float
    """The share of its least visible side that follows an edge inside the frame."""
    left_out: float
    """The share of the image's bright area that lies outside it."""
    background: float
    """The grey level around it."""
    error: float
    """How far those edges stray from the sides, as a share of the image's longer side."""

    @property
    def is_whole(self) -> bool:
        """Whether all four sides show."""
        return self.support >= 0.6


def shrunk(pixels: Pixels, side: int) -> Pixels:
    """No longer than `side`, with every pixel averaged in."""
    # Halving is OpenCV's fast case.
    while max(pixels.shape[:2]) >= 2 * side and min(pixels.shape[:2]) > 1:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    scale = side / max(pixels.shape[:2])
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) if scale < 1 else pixels


def outlines(grey: Pixels) -> Iterator[Outline]:
    """Differing guesses, the likeliest first: dim cells and warm backgrounds each mislead one."""
    small = cv2.medianBlur(shrunk(grey, _SIDE), 3)
    size, seen = np.array(small.shape[::-1]), list[Points]()
    levels = list(_levels(small))
    for level in levels:
        for mask in _groups((small > level).astype(np.uint8)):
            found = _quadrilateral(mask)
            if found is None:
                continue
            corners, support, error = found
            if all(np.abs(corners - other).max() > 0.012 * np.ptp(corners) for other in seen):
                seen.append(corners)
                inside = cv2.fillConvexPoly(
                    np.zeros_like(small), corners.round().astype(np.int32), 1
                )
                left_out = _left_out(small > levels[0], inside > 0)
                around = small[cv2.dilate(inside, np.ones((25, 25))) > inside]
                background = (
                    float(np.median(around)) if support > 0.25 and inside.mean() < 0.85 else 0
                )
                yield Outline(
                    (corners + 0.5) / size, support, left_out, background, error / size.max()
                )


def _left_out(bright: NDArray[np.bool_], inside: NDArray[np.bool_]) -> float:
    """Patches that run out of the frame and lie wholly outside are neighbours, and do not count."""
    count, labels = cv2.connectedComponents(
        cv2.morphologyEx(bright.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
    )
    areas, within = (
        np.bincount(part, minlength=count) for part in (labels.ravel(), labels[inside])
    )
    own = ~np.isin(np.arange(count), np.r_[labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()])
    own |= within > 0.1 * areas
    own[0] = False
    return float((areas - within)[own].sum() / max(1, areas[own].sum()))


def _levels(small: Pixels) -> Iterator[float]:
    def split(values: Pixels) -> float:
        return cv2.threshold(values, 0, 255, cv2.THRESH_OTSU)[0]

    middle = split(small)
    dark, bright = small[small <= middle], small[small > middle]
    if not dark.size or not bright.size:
        return
    black, white = float(np.percentile(dark, 25)), float(np.median(bright))
    yield min(middle, black + 0.4 * (white - black))
    yield black + 0.15 * (white - black)
    yield max(split(bright), middle + 0.2 * (white - middle))
    yield split(dark)


def _groups(lit: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    """What may be the module: the bright patches together, those clear of the frame, or one."""
    closed = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((3, 3)))
    solid = cv2.morphologyEx(closed, cv2.MORPH_OPEN, np.ones((5, 5)))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(solid, connectivity=4)
    if count < 2:
        return
    left, top, width, height, area = stats.T
    area[0] = 0
    # Captions, leads and reflections are far smaller than the patches that make up the module.
    typical = np.sort(area)[np.searchsorted(np.cumsum(np.sort(area)), area.sum() / 2)]
    large = area >= 0.1 * typical
    clear = (left > 0) & (top > 0) & (left + width < lit.shape[1]) & (top + height < lit.shape[0])
    seen = []
    for chosen in (large, large & clear, area == area.max(), area >= 0.01 * typical):
        if area[chosen].sum() >= 0.1 * area.sum() and chosen.tolist() not in seen:
            seen.append(chosen.tolist())
            yield chosen.astype(np.uint8)[labels]


def _quadrilateral(mask: NDArray[np.uint8]) -> tuple[Points, float, float] | None:
    """The four lines along which most of the boundary runs, so a dead corner cell costs nothing."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    boundary = np.concatenate(contours)[:, 0]
    shapes = [cv2.convexHull(boundary), max(contours, key=len)]
    polygons = [cv2.approxPolyDP(shape, _ON_LINE_PX, True)[:, 0] for shape in shapes]
    starts = np.concatenate(polygons).astype(float)
    edges = np.concatenate([np.roll(polygon, -1, 0) - polygon for polygon in polygons])
    lengths = np.hypot(*edges.T)
    longest = np.argsort(-lengths)[: min(32, np.count_nonzero(lengths))]
    normals = edges[longest, ::-1] * (1, -1) / lengths[longest, None]
    offsets = (normals * starts[longest]).sum(1)
    outward = np.where(normals @ boundary.mean(0) < offsets, 1, -1)
    normals, offsets = normals * outward[:, None], offsets * outward

    points = boundary[:: len(boundary) // 3000 + 1].astype(float)
    beyond = normals @ points.T - offsets[:, None]
    # Where the frame cuts a module off, its edge is the last resort for a side.
    inside = ((points > 0) & (points < np.array(mask.shape[::-1]) - 1)).all(1)
    on_line = np.abs(beyond) <= _ON_LINE_PX
    votes = on_line @ np.where(inside, 1, 0.3) - 2 * (beyond > 2 * _ON_LINE_PX).sum(1)
    if len(votes) < 4:
        return None

    x, y = normals[np.argmax(votes)]
    facing = np.array([(x, y), (-y, x), (-x, -y), (y, -x)])
    sides = []
    for direction in np.roll(facing, -np.argmin(facing[:, 1]), 0):
        alignment = normals @ direction
        if alignment.max() < 0.8:
            return None
        sides.append(np.argmax(np.where(alignment >= 0.8, votes, -np.inf)))
    fits = [cv2.fitLine(points[on_line[side]], cv2.DIST_L2, 0, 0.01, 0.01) for side in sides]
    lines = np.array([(dy, -dx, dx * y - dy * x) for dx, dy, x, y in np.array(fits)[..., 0]])
    meetings = np.cross(np.roll(lines, 1, 0), lines)
    if np.abs(meetings[:, 2]).min() < 0.4:
        return None
    corners = meetings[:, :2] / meetings[:, 2:]
    polygon = corners.astype(np.float32)
    if not cv2.isContourConvex(polygon) or not 64 < cv2.contourArea(polygon, True) < 2 * mask.size:
        return None

    # A contour takes one step for each pixel along a line's longer axis.
    steps = np.abs(np.roll(corners, -1, 0) - corners).max(1) * len(points) / len(boundary)
    support = ((on_line[sides] & inside).sum(1) / steps).min()
    strays = (lines[:, :2] @ points.T + lines[:, 2:])[on_line[sides]]
    return corners.astype(float), min(1.0, float(support)), float(strays.std())
