"""Homographies worth checking, from matching structure.

Rows of panels repeat, so a block's best match is often the wrong one. No block is trusted alone:
a homography is scored on the whole of every block's correlation map.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.field.cells.grid import project
from seg.registration.refine import refine
from seg.registration.result import Match, Matrix
from seg.registration.structure import Field, Frame, View

_REACH = 28
_PEAK_WIDTH = 8
_DRAWS, _POLISHED = 4000, 10
_COARSE_SIDE = 96
_ZOOMS = 2 ** (np.arange(14) / 8)
_PLACEMENTS = 2

Points = NDArray[np.float64]


def match_structure(fixed: Frame, moving: Frame, start: Matrix) -> Iterator[Match]:
    """A homography within about a tenth of the frame of `start`."""
    if view := View.of(fixed, moving, start):
        displacement = _consensus(*view.correlations(_REACH))
        if displacement is not None:
            yield Match(refine(fixed, moving, view.corrected(displacement)), "structure")


def match_shift(fixed: Frame, moving: Frame, start: Matrix) -> Iterator[Match]:
    """For close-ups framed alike, such as one cell, where no block can place itself along a
    busbar but all of them together can. Their mean correlation must have one clear peak."""
    if not (view := View.of(fixed, moving, start)) or not len(maps := view.correlations(_REACH)[1]):
        return
    surface = maps.mean(0)
    y, x = np.unravel_index(surface.argmax(), surface.shape)
    steps = np.arange(len(surface))
    far = np.maximum(abs(steps - x), abs(steps - y)[:, None]) > _PEAK_WIDTH
    peak, margin = surface.max(), surface.max() - surface[far].max()
    if peak >= 0.15 and margin >= 0.04 and max(abs(x - _REACH), abs(y - _REACH)) <= _PEAK_WIDTH:
        weights = (surface - (peak - margin / 3)).clip(0) * ~far
        places = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) - _REACH
        shift = np.eye(3)
        shift[:2, 2] = np.average(places, 0, weights.ravel())
        spread = np.sqrt(np.average(((places - shift[:2, 2]) ** 2).sum(1), 0, weights.ravel()))
        yield Match(view.corrected(shift), "shift", spread / view.from_fixed[0, 0])


def placements(fixed: Frame, moving: Frame) -> Iterator[Matrix]:
    """The zooms and turns at which small copies of the two correlate most sharply."""
    small_fixed, small_moving = _thumbnail(fixed), _thumbnail(moving)
    pairs = [
        *((_thumbnail(fixed, zoom), small_moving) for zoom in _ZOOMS),
        *((small_fixed, _thumbnail(moving, zoom)) for zoom in _ZOOMS[1:]),
        *((small_fixed, _thumbnail(moving, degrees=turn)) for turn in range(10, 360, 10)),
    ]
    found = []
    for (first, to_first), (second, to_second) in pairs:
        sharpness, shift = _phase_correlation(first, second)
        found.append((sharpness, np.linalg.inv(to_first) @ shift @ to_second))
    for _, laid in sorted(found, key=lambda entry: -entry[0])[:_PLACEMENTS]:
        yield laid


def _thumbnail(frame: Frame, zoom: float = 1, degrees: float = 0) -> tuple[Field, Matrix]:
    scale = zoom * _COARSE_SIDE / np.sqrt(frame.image.size)
    turned = np.r_[cv2.getRotationMatrix2D((0, 0), degrees, scale), [(0, 0, 1)]]
    corners = project(turned, frame.corners)
    turned[:2, 2] = -corners.min(0)
    width, height = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return frame.described(turned, (width, height))[0], turned


def _phase_correlation(first: Field, second: Field) -> tuple[float, Matrix]:
    """The best shift of `second`, and its peak in standard deviations.

    Whitening mutes what repeats, which would otherwise match at every zoom.
    """
    shapes = np.array([first.shape[:2], second.shape[:2]])
    size = [cv2.getOptimalDFTSize(int(length) + _COARSE_SIDE // 4) for length in shapes.max(0)]
    spectra = [np.fft.rfft2(field.transpose(2, 0, 1), size) for field in (first, second)]
    cross = (spectra[0] * spectra[1].conj()).sum(0)
    surface = np.fft.irfft2(cross / (abs(cross) + 0.3 * abs(cross).mean() + 1e-9) ** 0.7, size)
    # Shifts wrap round, so take the one nearest to centre on centre.
    lowest = (shapes[0] - shapes[1] - size) // 2
    shift = np.eye(3)
    shift[1::-1, 2] = (np.unravel_index(surface.argmax(), size) - lowest) % size + lowest
    return float(surface.max() / (surface.std() + 1e-9)), shift


def _consensus(centres: Points, maps: Field) -> Matrix | None:
    """Draw affine maps through three blocks' peaks, and polish the best into homographies."""
    if len(centres) < 6:
        return None
    rng, blocks = np.random.default_rng(0), np.arange(len(centres))
    widened = np.array([cv2.dilate(found, np.ones((5, 5))) for found in maps])
    tops = np.where(maps == widened, maps, -1).reshape(len(maps), -1)
    peaks = np.argpartition(-tops, range(3), axis=1)[:, :3]
    targets = (
        centres[:, None] + np.stack(np.unravel_index(peaks, maps.shape[1:])[::-1], -1) - _REACH
    )

    chosen = rng.integers(len(centres), size=(_DRAWS, 3))
    ranks = rng.choice(3, (_DRAWS, 3), p=(0.7, 0.2, 0.1))
    places = np.c_[centres, np.ones(len(centres))]
    spread = np.abs(np.linalg.det(places[chosen])) > 0.1 * np.ptp(centres, axis=0).prod() + 1
    affines = np.linalg.solve(places[chosen[spread]], targets[chosen[spread], ranks[spread]])

    def support(found: Field, moved: Points) -> NDArray[np.float32]:
        at = np.round(moved - centres).astype(int) + _REACH
        x, y = np.moveaxis(at.clip(0, 2 * _REACH), -1, 0)
        return (found[blocks, y, x] * (np.abs(at - _REACH).max(-1) <= _REACH)).sum(-1)

    drawn = np.concatenate([centres[None], places @ affines])
    scores, polished = support(widened, drawn), []
    for _ in range(_POLISHED):
        best = drawn[np.argmax(scores)]
        scores[np.abs(drawn - best).mean((1, 2)) < 2] = -np.inf
        if (homography := _polished(centres, maps, best)) is not None:
            polished.append(homography)
    return max(polished, key=lambda h: support(maps, project(h, centres)), default=None)


def _polished(centres: Points, maps: Field, moved: Points) -> Matrix | None:
    """Let each block take the best match near where it is expected, fit again, and narrow."""
    homography = None
    for radius in (5, 4, 3, 2):
        steps = np.stack(np.meshgrid(*[np.arange(-radius, radius + 1)] * 2), -1).reshape(-1, 2)
        at = np.round(moved - centres).astype(int)[:, None] + steps + _REACH
        x, y = np.moveaxis(at.clip(0, 2 * _REACH), -1, 0)
        best = maps[np.arange(len(maps))[:, None], y, x].argmax(1)
        found = at[np.arange(len(maps)), best] - _REACH
        # A best match at the rim of its window is a slope, not a peak.
        peaked = (np.abs(steps[best]).max(1) < radius) & (np.abs(found).max(1) < _REACH)
        if peaked.sum() < 6:
            return None
        homography = cv2.findHomography(centres[peaked], (centres + found)[peaked])[0]
        if homography is None:
            return None
        moved = project(homography, centres).clip(-1e4, 1e4)
    return homography
