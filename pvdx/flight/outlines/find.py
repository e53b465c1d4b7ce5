"""From the network's maps to one outline for each whole module."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from pvdx.field.cells.grid import UNIT_SQUARE
from pvdx.flight.camera import Points
from pvdx.flight.outlines import quads as geometry
from pvdx.flight.outlines.network import CORE, ModuleMaps, mark_modules
from pvdx.flight.outlines.tables import adjoining, groups, nearest

_FRAME_SIDE = 640
_BEST_WIDTH, _WIDTHS = 36, (18, 72)
"""In pixels: the network sees a frame again at another scale if its modules are outside these."""


@dataclass(frozen=True)
class Outlines:
    quads: Points
    """The whole modules, in the frame's pixels."""
    tables: NDArray[np.intp]
    """Modules that adjoin each other share a number."""
    maps: ModuleMaps
    """At the scale at which the network saw the frame."""
    scale: NDArray[np.float64]
    drawn: int = 0
    """How many of them the network drew itself. The lattice called for the others."""

    def is_convincing(self) -> bool:
        """Other things form lattices too. But cells are mostly square, bricks are staggered, and
        the windows of a building, seen from the street, are not of one size."""
        width, length = geometry.lengths(self.quads).T
        if np.mean(np.abs(width / np.median(width) - 1) < 0.25) < 0.75:
            return False
        others = self.quads.mean(1)[nearest(self.quads, 6)]
        least, most = np.moveaxis(np.sort(np.abs(geometry.in_units_of(self.quads, others))), -1, 0)
        staggered = ((np.abs(least - 0.5) < 0.25) & (most < 1.2)).any(1).mean()
        is_oblong = np.median(length / width) > 1.2
        return bool(is_oblong and staggered < 0.4 and self.drawn > 0.6 * len(self.quads))

    def table_edges(self) -> NDArray[np.bool_]:
        """For each side of each module, whether the frame shows open ground beyond it."""
        quads = self.quads * self.scale
        middles = (quads + np.roll(quads, -1, 1)) / 2
        reach = (
            np.linspace(0.4, 1, 3)[:, None] * (middles - quads.mean(1, keepdims=True))[:, :, None]
        )
        probes = middles[:, :, None] + reach
        seen = ((probes > 0) & (probes < self.maps.module.shape[::-1]))[:, :, 1].all(-1)
        return seen & (geometry.sample(self.maps.module, probes).max(-1) < 0.3)


def find_outlines(
    warmth: NDArray[np.float32], thorough: bool = True, width: float | None = None
) -> Outlines:
    """Unless `thorough`, a picture that shows no modules at the first look gets no second.

    `width` is a guess at the modules'. Large ones are found as well in a smaller, quicker picture.
    """
    usual = min(_FRAME_SIDE / max(warmth.shape), 2)
    scale = float(np.clip(_BEST_WIDTH / width, usual / 2, usual)) if width else usual
    found = _at_scale(warmth, scale)
    if len(found.quads):
        seen = scale * np.median(geometry.lengths(found.quads)[:, 0])
        others = (
            [] if _WIDTHS[0] < seen < _WIDTHS[1] else [scale * np.clip(_BEST_WIDTH / seen, 0.4, 2)]
        )
    else:
        others = [usual if scale < 0.8 * usual else 0.4 * usual] * thorough
    looks = (found, *(_at_scale(warmth, other) for other in others))
    return max(reversed(looks), key=lambda outlines: geometry.areas(outlines.quads).sum())


def _at_scale(warmth: NDArray[np.float32], scale: float) -> Outlines:
    size = np.maximum(np.round(np.multiply(warmth.shape[::-1], scale)), 8).astype(int)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    maps = mark_modules(cv2.resize(warmth, size.tolist(), interpolation=method))
    quads, scales = _cores(maps.core), size / warmth.shape[::-1]
    if len(quads) > 1:
        quads = geometry.in_order(geometry.scaled(_snap(quads, maps.core), 1 / CORE))
        quads = quads[_inside(quads, size)]
    if len(quads) > 1:
        quads = quads[_like_neighbours(quads, size)]
    if len(quads) > 1:
        quads = quads[_accompanied(quads, size)]
    if len(quads) < 2:
        return Outlines(np.zeros((0, 4, 2)), np.zeros(0, np.intp), maps, scales)
    quads, drawn = _evened(quads), len(quads)
    while len(missed := _missed(quads, maps)):
        quads = np.concatenate([quads, missed])
    quads = quads[np.lexsort(np.round(quads.mean(1) / 8).T)]
    return Outlines(quads / scales, groups(len(quads), adjoining(quads)), maps, scales, drawn)


def _cores(core: NDArray[np.float32]) -> Points:
    """A rough quad around each blob that is shaped like one."""
    blobs, _ = cv2.findContours(np.uint8(core > 0.5), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    quads = []
    for blob in blobs:
        area, hull = cv2.contourArea(blob), cv2.convexHull(blob)
        if area >= 20 and len(hull) >= 4:
            quad = cv2.approxPolyN(hull, 4).reshape(-1, 2)
            if len(quad) == 4 and area > 0.8 * cv2.contourArea(quad):
                quads.append(quad + 0.5)
    return geometry.in_order(np.array(quads, np.float64).reshape(-1, 4, 2))


def _snap(quads: Points, core: NDArray[np.float32]) -> Points:
    """Moves each side onto the core's edge, to a fraction of a pixel."""
    along, across = np.linspace(0.15, 0.85, 8), np.linspace(-1, 1, 9)
    for _ in range(2):
        edges = np.roll(quads, -1, 1) - quads
        outward = (
            edges[..., ::-1] * (1, -1) / (np.linalg.norm(edges, axis=-1, keepdims=True) + 1e-9)
        )
        outward *= 0.2 * geometry.lengths(quads)[:, :1, None]
        on_edge = quads[:, :, None] + along[:, None] * edges[:, :, None]
        probes = on_edge[:, :, :, None] + across[:, None] * outward[:, :, None, None]
        filled = np.clip(geometry.sample(core, probes) * 2 - 0.5, 0, 1)
        shifts = np.trapezoid(filled, across) - 1
        slope, start = np.polyfit(along, shifts.reshape(-1, len(along)).T, 1).reshape(2, -1, 4, 1)
        points, lines = quads + start * outward, edges + slope * outward
        before, before_line = np.roll(points, 1, 1), np.roll(lines, 1, 1)
        reach = geometry.cross(points - before, lines) / (geometry.cross(before_line, lines) + 1e-9)
        quads = before + reach[..., None] * before_line
    return quads


def _inside(quads: Points, size: NDArray[np.int_], margin: float = 0) -> NDArray[np.bool_]:
    return ((quads >= margin) & (quads <= size - margin)).all((1, 2))


def _like_neighbours(quads: Points, size: NDArray[np.int_]) -> NDArray[np.bool_]:
    """Whether each is an oblong of the size of those around it."""
    lengths = geometry.lengths(quads)
    ratios = lengths[:, None] / lengths[nearest(quads, 8)]
    # At the frame's edge, a short outline is more likely a cut module than a small one.
    shortest = np.where(_inside(quads, size, 4), 0.86, 0.94)[:, None, None]
    alike = ((ratios > shortest) & (ratios < 1.16)).all(-1)
    warp = np.linalg.norm(quads[:, 0] - quads[:, 1] + quads[:, 2] - quads[:, 3], axis=-1)
    upright = geometry.areas(quads) > 0.8 * lengths.prod(1)
    return (alike.mean(1) >= 0.3) & (warp < 0.2 * lengths[:, 0] + 1) & upright


def _accompanied(quads: Points, size: NDArray[np.int_]) -> NDArray[np.bool_]:
    """A lone oblong is a roof or a cabinet, unless its table may go on beyond the frame."""
    others = quads.mean(1)[nearest(quads, 4)]
    is_near = np.abs(geometry.in_units_of(quads, others)).max(-1).min(-1) < 2.5
    return is_near | ~_inside(geometry.scaled(quads, 3), size)


def _evened(quads: Points) -> Points:
    """Modules of one table are alike, so each outline takes most of its shape from the others."""
    sides = geometry.sides(quads)
    around = sides[np.column_stack([np.arange(len(quads)), nearest(quads, 8)])]
    alike = (
        np.linalg.norm(around - sides[:, None], axis=-1) < 0.25 * geometry.lengths(quads)[:, None]
    )
    around = np.where(alike.all(-1)[..., None, None], around, sides[:, None])
    usual = quads.mean(1, keepdims=True) + (UNIT_SQUARE - 0.5) @ np.median(around, 1)
    return 0.8 * usual + 0.2 * quads


def _missed(quads: Points, maps: ModuleMaps) -> Points:
    """Modules that the lattice calls for, where the network saw one but drew it badly."""
    steps = geometry.sides(quads)
    steps *= 1 + 0.025 * geometry.lengths(quads)[:, :1, None] / geometry.lengths(quads)[..., None]
    beside = (quads[:, None] + np.concatenate([steps, -steps], 1)[:, :, None]).reshape(-1, 4, 2)
    beside = beside[_inside(beside, np.array(maps.core.shape[::-1]), 1)]
    others = quads.mean(1)[KDTree(quads.mean(1)).query(beside.mean(1), 6)[1] % len(quads)]
    beside = beside[np.abs(geometry.in_units_of(beside, others)).max(-1).min(-1) > 0.8]
    if not len(beside):
        return beside
    # Several neighbours may call for one module. That is evidence too, and they vote on its place.
    apart = np.abs(geometry.in_units_of(beside, beside.mean(1)[None])).max(-1)
    votes = (apart < 0.3).sum(1)
    beside = beside + (((apart < 0.3) @ beside.mean(1)) / votes[:, None] - beside.mean(1))[:, None]
    core = geometry.rectified(maps.core, geometry.scaled(beside, CORE), (4, 6)).mean((1, 2))
    whole = geometry.rectified(maps.module, geometry.scaled(beside, 0.9), (4, 6)).mean((1, 2))
    likely = np.where(votes > 1, (core > 0.3) & (whole > 0.55), (core > 0.55) & (whole > 0.75))
    rank = np.argsort(np.argsort(likely * (core + votes)))
    return beside[likely & ~((apart < 0.85) & (rank > rank[:, None])).any(1)]
