"""The dark lines that cross a rectified module in one direction, and the cells they could bound.

Busbars can be as dark as the gaps between cells. What tells them apart is that a cell is the
unit that repeats, and that brightness changes from cell to cell but not across a busbar.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels

Profile = NDArray[np.float32]

BANDS = 12

# Each as a share of a cell: the frame inside the outline, a shift, and a half-cut module's middle.
_SPACINGS = np.array(
    [
        (margin, shift, middle)
        for middle in (0, 0.06, 0.12, 0.18, 0.25, 0.32, 0.4, 0.5, 0.6)
        for margin in (0, -0.04, 0.04, -0.08, 0.08, 0.13, 0.19, 0.25)
        for shift in (0, -0.04, 0.04)
    ]
)


@dataclass(frozen=True)
class Division:
    """One way to divide a side into equal cells."""

    edges: NDArray[np.float64]
    """One more than there are cells."""
    depth: float
    """How much darker than its cells the typical gap is, from 0 to 1."""
    missing: float
    """The share of gaps at which no line shows."""
    irregular: float
    """How much neighbouring cells' busbars differ."""
    alternating: float
    """How far some of the gaps look like busbars beside the others."""
    busbars: float
    """How strong the lines within the cells are, against the gaps."""

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    @property
    def score(self) -> float:
        """Every divisor of the true count fits as well, so the finest that fits wins."""
        return np.log(self.count) - 5 * self.missing - 3 * self.irregular - self.alternating


class Lines:
    """The upright lines of an image, followed through horizontal bands in case they bend."""

    def __init__(self, flat: Pixels) -> None:
        self.length = flat.shape[1]
        size = self.length, BANDS
        bands = cv2.resize(flat.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        bands = cv2.GaussianBlur(bands, (5, 1), 0.7)
        self.drift = _drift(bands)
        x, y = np.meshgrid(np.arange(self.length), np.arange(BANDS))
        places = (x + self.drift).astype(np.float32), y.astype(np.float32)
        self.bands = cv2.remap(bands, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        self._darkness = cache(self._darkness_within)

    def _darkness_within(self, width: int) -> Profile:
        """How much darker each place is than both its sides. Dead cells carry no weight."""
        closed = cv2.morphologyEx(self.bands, cv2.MORPH_CLOSE, np.ones((1, width)))
        darkness = (closed - self.bands).sum(0) / (closed.sum(0) + 0.03 * closed.sum(0).max() + 1)
        return darkness - np.percentile(darkness, 30)

    def darkness(self, count: int) -> Profile:
        """For gaps up to about a third of a cell wide."""
        width = 1.6 ** np.round(np.log(0.4 * self.length / count) / np.log(1.6))
        return self._darkness(max(5, int(width) | 1))

    def divide(self, count: int) -> Division:
        if count == 1:
            return Division(np.array([0.0, self.length]), 0, 0, 0, 0, 0)
        darkness, pitch = self.darkness(count), self.length / count
        reach = max(1, round(0.03 * pitch))
        near = cv2.dilate(darkness[None], np.ones((1, 2 * reach + 1)))[0]
        edges = self._comb(count, near + darkness / 4)
        gaps = near[edges[1:-1].astype(int)]

        # Lines that are few must be plain, while many faint ones in step are no accident.
        noise = np.median(np.abs(darkness))
        least = max(0.2 / (count - 1) ** 1.5, 2.5 * noise, 0.3 * np.median(gaps))
        missing = np.clip(1.5 - gaps / least, 0, 1).mean()

        within = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0.1, 0.9, 48)
        if count % 2 == 0:
            # The two cells beside a wide middle gap are no wider for it.
            usual, half = np.median(np.diff(edges)), count // 2
            within[half - 1] = edges[half - 1] + usual * np.linspace(0.1, 0.9, 48)
            within[half] = edges[half + 1] - usual * np.linspace(0.9, 0.1, 48)
        within = within.astype(int).clip(0, self.length - 1)
        inner, depth = near[within].clip(0), max(float(np.median(gaps)), 1e-4)
        # A busbar that is a little out of place still has its like in the neighbour.
        slack = cv2.dilate(inner, np.ones((1, 3)))
        unmatched = np.maximum(inner[1:] - slack[:-1], inner[:-1] - slack[1:]).clip(0)
        energy = (inner**2).sum(1).mean() * 2 + 4 * depth**2
        glow = np.log(self.bands[:, within].mean(2) + 0.1 * self.bands.mean() + 1)
        steps = np.abs(np.diff(glow, axis=1)).mean(0)
        return Division(
            edges=edges,
            depth=depth,
            missing=float(missing),
            irregular=float((unmatched**2).sum(1).mean() / energy),
            alternating=_alternation(gaps + 0.1 * depth) / 2 + _alternation(steps + 0.01),
            busbars=float(np.median(inner, 0).max() / depth),
        )

    def _comb(self, count: int, darkness: Profile) -> NDArray[np.float64]:
        """The evenly spaced edges that lie on the darkest lines."""
        halved = count >= 4 and count % 2 == 0
        margin, shift, middle = (_SPACINGS if halved else _SPACINGS[_SPACINGS[:, 2] == 0]).T
        index = np.arange(count + 1)[:, None]
        cells = index + margin + shift + middle * (1 + np.sign(index - count / 2)) / 2
        edges = cells * self.length / (count + 2 * margin + middle)
        found = np.sqrt(darkness[edges[1:-1].astype(int)].clip(0)).mean(0)
        return edges[:, np.argmax(found * (1 - 0.5 * abs(margin) - abs(shift) - 0.3 * middle))]

    def bounds(self, division: Division) -> NDArray[np.float64]:
        """Where each cell's glow starts and ends: cells x 2."""
        if division.count == 1:
            return division.edges[None]
        darkness, pitch = self.darkness(division.count), self.length / division.count
        gaps = []
        for edge in division.edges[1:-1]:
            first = max(0, int(edge - 0.05 * pitch - 1))
            line = first + int(np.argmax(darkness[first : int(edge + 0.05 * pitch + 2)]))
            lit = np.r_[-1, np.flatnonzero(darkness < darkness[line] / 2), self.length]
            left, right = lit[lit < line][-1] + 1, lit[lit > line][0]
            plain = darkness[line] > 0.3 * division.depth and right - left < 0.7 * pitch
            gaps.append((left, right) if plain else (edge, edge))
        ends, starts = np.array(gaps, float).T
        if division.count == 2:
            return np.c_[np.r_[0, starts], np.r_[ends, self.length]]
        # The outline is blurred, or takes in the frame: the outer cells are as wide as the rest.
        width = np.median(ends[1:] - starts[:-1])
        return np.c_[np.r_[ends[0] - width, starts], np.r_[ends, starts[-1] + width]]


def _alternation(strengths: NDArray[np.floating]) -> float:
    """By what log factor every second or third gap outdoes the rest, past what chance gives."""
    count, worst = len(strengths) + 1, 0.0
    for period in (2, 3):
        if count % period == 0 and count >= 3 * period:
            coarse = np.arange(1, count) % period == 0
            ratio = np.median(strengths[coarse]) / max(np.median(strengths[~coarse]), 1e-6)
            worst = max(worst, np.log(max(ratio, 1e-6)) - 0.25)
    return min(worst, 1.0)


def _drift(bands: Profile) -> NDArray[np.float64]:
    """How far to the right of the middle band's lines each band shows them: a smooth surface."""
    length = bands.shape[1]
    reach, parts = max(2, length // 150), 3
    closed = cv2.morphologyEx(bands, cv2.MORPH_CLOSE, np.ones((1, 4 * reach + 1)))
    ridges = (closed - bands) / (closed + 0.2 * bands.mean() + 1)
    shifted = np.lib.stride_tricks.sliding_window_view(
        np.pad(ridges[1:], ((0, 0), (reach, reach))), length, axis=1
    )
    starts = np.arange(parts) * length // parts
    match = np.add.reduceat(shifted * ridges[:-1, None], starts, axis=2).transpose(0, 2, 1)
    best = match[..., 1:-1].argmax(2)[..., None]
    before, peak, after = (np.take_along_axis(match, best + at, 2)[..., 0] for at in range(3))
    bend = (2 * peak - before - after).clip(1e-9)
    moves = best[..., 0] + 1 - reach + ((after - before) / (2 * bend)).clip(-0.5, 0.5)

    # From band to band a line moves by a tilt, a fan and a lens's bow; cracks are outliers.
    x, y = np.meshgrid(np.linspace(-2, 2, parts) / parts, np.linspace(-1, 1, BANDS)[1:] - 1 / 11)
    terms = np.stack([np.ones_like(x), x, y, x * y], -1).reshape(-1, 4)
    sharp = np.minimum(bend / (np.median(bend) + 1e-9), 1).ravel()
    weights, fit = sharp / (1 + moves.ravel() ** 2), np.zeros(4)
    for _ in range(5):
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + 0.05 * np.eye(4), weighted @ moves.ravel())
        weights = sharp / (1 + ((terms @ fit - moves.ravel()) / 0.4) ** 2)
    x, y = np.linspace(-1, 1, length), np.linspace(-1, 1, BANDS)[:, None]
    return (
        (y * (fit[0] + fit[1] * x) + (y**2 - 1 / 3) / 2 * (fit[2] + fit[3] * x)) * (BANDS - 1) / 2
    )
