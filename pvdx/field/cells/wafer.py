"""Whether a picture shows one solar cell in EL, judged without a model."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels

Floats = NDArray[np.float32]

_SIDE, _BANDS, _MARGIN = 192, 14, 12
_MOST_BUSBARS, _WHITE = 18, 250
_ROUGHEST_CELL = 0.35
"""As a share of its brightness. The cells of shattered modules average up to 0.15."""
_FAINTEST_BUSBAR = 0.04
"""How much darker than its surroundings a busbar is, at least, on a perfectly smooth cell."""


def shows_cell(image: Pixels) -> bool:
    """A cell has straight, evenly spaced busbars, or else an even glow with dark corners."""
    small = _small(image)
    # On white paper, lines of print look like busbars.
    return bool(np.median(small) < _WHITE) and (_has_busbars(small) or _has_dark_corners(small))


def is_speckled(image: Pixels) -> bool:
    """Print and woven patterns can repeat like cells, but a cell glows in whole areas."""
    coarse = cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)[3:-3, 3:-3].astype(float)
    roughness = min(np.abs(np.diff(coarse, axis=axis)).mean() for axis in (0, 1))
    return bool(roughness > _ROUGHEST_CELL * (coarse.mean() + 1))


def shows_busbars(image: Pixels) -> bool:
    return _has_busbars(_small(image))


def _small(image: Pixels) -> Floats:
    return cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)


def _has_busbars(small: Floats) -> bool:
    """Whether evenly spaced lines stand out from the texture, in either direction."""
    for view in (small, small.T):
        inside = np.ascontiguousarray(view[_MARGIN:-_MARGIN])
        depths = _line_depths(inside)
        # Text and most scenes are as rough along such lines as across them. A cell is not.
        roughness = np.abs(inside[2:] - inside[:-2]).mean() / (inside.mean() + 1)
        needed = _FAINTEST_BUSBAR + 1.6 * roughness
        for places in _combs() if depths.max() > needed else ():
            # A broken cell may hide a busbar, unless it has only two or three.
            if (depths[places] < needed).sum(axis=1).min() <= places.shape[1] // 4:
                return True
    return False


def _line_depths(inside: Floats) -> Floats:
    """For each column, how dark the darkest thin, straight and nearly upright line near it is."""
    bands = cv2.resize(inside, (_SIDE, _BANDS), interpolation=cv2.INTER_AREA)
    sides = cv2.morphologyEx(bands, cv2.MORPH_CLOSE, np.ones((1, 11)))
    dips = (sides - bands) / (sides + 0.1 * bands.mean() + 1)
    leans = np.rint(np.linspace(-1, 1, 9)[:, None] * np.linspace(-4, 4, _BANDS)).astype(int)
    columns = (np.arange(_SIDE) + leans[..., None]).clip(0, _SIDE - 1)
    along = dips[np.arange(_BANDS)[:, None], columns]
    # The line must show in most of the bands.
    depths = np.sort(along, axis=1)[:, _BANDS // 4].max(axis=0)
    return cv2.dilate(depths[None], np.ones((1, 5)))[0]


@cache
def _combs() -> list[NDArray[np.int_]]:
    """For each number of busbars, the columns at which they may lie in a loosely cropped cell."""
    spans, shifts = np.arange(0.84, 1.13, 0.02), np.linspace(-0.04, 0.04, 7)
    span, shift = np.reshape(np.meshgrid(spans, shifts), (2, -1, 1))
    centred = ((np.arange(count) + 0.5) / count - 0.5 for count in range(2, _MOST_BUSBARS + 1))
    return [((0.5 + shift + span * x) * _SIDE).astype(int).clip(0, _SIDE - 1) for x in centred]


def _has_dark_corners(small: Floats) -> bool:
    """And yet it is lit close to its edges just beside them, which a round bright spot is not."""
    dim, glow = np.percentile(small[_MARGIN:-_MARGIN:2, _MARGIN:-_MARGIN:2], (25, 75))
    quarters = np.array([np.rot90(small, turn) for turn in range(4)])
    corners = quarters[:, :4, :4].mean(axis=(1, 2))
    beside = np.r_[quarters[:, 10:16, 24:32], quarters.swapaxes(1, 2)[:, 10:16, 24:32]]
    lit = np.sort(beside.mean(axis=(1, 2)))[2]
    return bool(corners.max() < 0.55 * glow and min(lit, dim) > 0.65 * glow)
