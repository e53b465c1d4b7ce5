"""Homographies worth checking, from matching structure.

Rows of panels repeat, so a block's best match is often the wrong one. No block is trusted alone:
a homography is scored on the whole of every block's correlation map.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.field.cells.grid import project, rescaling
from seg.registration.result import Matrix
from seg.registration.structure import Field, Frame, View

_REACH = 28
_DRAWS, _POLISHED = 2500, 10
_COARSE_SIDE = 112
_ZOOMS = 2 ** (np.arange(-13, 14) / 8)
_PLACEMENTS = 4

Points = NDArray[np.float64]


def match_structure(fixed: Frame, moving: Frame) -> Iterator[Matrix]:
    """First for the same field of view, then for one image being a part of the other."""
    for start in _placements(fixed, moving):
        if view := View.of(fixed, moving, start):
            centres, maps = view.correlations(_REACH)
            if (displacement := _consensus(centres, maps)) is not None:
                yield refine(fixed, moving, view.corrected(displacement))


def _placements(fixed: Frame, moving: Frame) -> Iterator[Matrix]:
    yield rescaling(*np.divide(fixed.image.shape, moving.image.shape)[::-1])

    def at(frame: Frame, side: float) -> tuple[Field, Matrix]:
        scale = side / np.sqrt(frame.image.size)
        height, width = (max(8, round(length * scale)) for length in frame.image.shape)
        return frame.described(rescaling(scale, scale), (width, height))[0], rescaling(scale, scale)

    found, narrow = [], [at(frame, _COARSE_SIDE) for frame in (fixed, moving)]
    for zoom in _ZOOMS:
        wide = fixed if zoom >= 1 else moving
        scene, to_scene = at(wide, _COARSE_SIDE * max(zoom, 1 / zoom))
        part, to_part = narrow[wide is fixed]
        pads = np.maximum(np.subtract(part.shape, scene.shape)[:2], 0) + _COARSE_SIDE // 4
        scene = cv2.copyMakeBorder(scene, *np.repeat(pads, 2).tolist(), cv2.BORDER_CONSTANT)
        _, score, _, place = cv2.minMaxLoc(cv2.matchTemplate(scene, part, cv2.TM_CCORR))
        shift = np.eye(3)
        shift[:2, 2] = place - pads[::-1]
        laid = np.linalg.inv(to_scene) @ shift @ to_part
        norm = np.linalg.norm(part) * np.sqrt(np.mean(scene[scene != 0] ** 2) * part.size)
        found.append((score / norm if score else 0, laid if wide is fixed else np.linalg.inv(laid)))
    for _, laid in sorted(found, key=lambda entry: -entry[0])[:_PLACEMENTS]:
        yield laid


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


def refine(fixed: Frame, moving: Frame, homography: Matrix) -> Matrix:
    """Climb the correlation of every pixel's structure, which no grid of blocks then biases."""
    for _ in range(2):
        if not (view := View.of(fixed, moving, homography)):
            break
        homography = view.corrected(_ascent(view))
    return homography


def _ascent(view: View, steps: int = 3) -> Matrix:
    """Newton's method. The curvature pairs one image's gradients with the other's, since what
    only one of them shows would inflate it and stall the climb."""
    height, width = view.overlap.shape
    tiles = width // 8, height // 8
    half = max(width, height) / 2
    to_unit = np.array([[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, half]]) / half
    grid = np.stack(np.meshgrid(range(tiles[0]), range(tiles[1])), -1).reshape(-1, 2)
    x, y = project(to_unit @ rescaling(width / tiles[0], height / tiles[1]), grid).T
    one, zero = np.ones_like(x), np.zeros_like(x)
    along_x = np.stack([x, y, one, zero, zero, zero, -x * x, -x * y])
    along_y = np.stack([zero, zero, zero, x, y, one, -x * y, -y * y])

    def gradients(values: Field) -> list[Field]:
        return [cv2.Sobel(values, -1, *axis, ksize=1, scale=0.5) for axis in ((1, 0), (0, 1))]

    def pooled(first: Field, second: Field) -> Field:
        return cv2.resize(first * second, tiles, interpolation=cv2.INTER_AREA).sum(2).ravel()

    (fixed_x, fixed_y), displacement = gradients(view.fixed), np.eye(3)
    for _ in range(steps):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moving = cv2.warpPerspective(view.moving, displacement, (width, height), flags=flags)
        moving_x, moving_y = gradients(moving)
        xx, yy = pooled(fixed_x, moving_x), pooled(fixed_y, moving_y)
        xy = (pooled(fixed_x, moving_y) + pooled(fixed_y, moving_x)) / 2
        curvature = (along_x * xx + along_y * xy) @ along_x.T
        curvature += (along_x * xy + along_y * yy) @ along_y.T
        slope = along_x @ pooled(view.fixed, moving_x) + along_y @ pooled(view.fixed, moving_y)
        values, vectors = np.linalg.eigh(curvature)
        if values[-1] <= 0:
            break
        step = vectors @ (slope @ vectors / np.maximum(values, 0.005 * values[-1]))
        longest = np.hypot(step @ along_x, step @ along_y).max()
        change = np.eye(3) + np.append(step, 0).reshape(3, 3) / half / max(1, longest / 2)
        displacement = displacement @ np.linalg.inv(to_unit) @ change @ to_unit
        if longest < 0.1:
            break
    return displacement
