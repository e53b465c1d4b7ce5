"""From a homography that is a few pixels out to the best one near it."""

import cv2
import numpy as np

from pvdx.field.cells.grid import project, rescaling
from seg.registration.result import Matrix
from seg.registration.structure import Field, Frame, View, blur


def refine(fixed: Frame, moving: Frame, homography: Matrix) -> Matrix:
    """Climb the correlation of every pixel's structure, which no grid of blocks then biases."""
    for softness in (3, 2, 0.8):
        if not (view := View.of(fixed, moving, homography)):
            break
        homography = view.corrected(
            _ascent(blur(view.fixed, softness), blur(view.moving, softness))
        )
    return homography


def _ascent(fixed: Field, moving: Field) -> Matrix:
    """Newton's method. The curvature pairs one image's gradients with the other's, since what
    only one of them shows would inflate it and stall the climb."""
    height, width = fixed.shape[:2]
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

    (fixed_x, fixed_y), displacement = gradients(fixed), np.eye(3)
    for _ in range(5):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpPerspective(moving, displacement, (width, height), flags=flags)
        moving_x, moving_y = gradients(moved)
        xx, yy = pooled(fixed_x, moving_x), pooled(fixed_y, moving_y)
        xy = (pooled(fixed_x, moving_y) + pooled(fixed_y, moving_x)) / 2
        curvature = (along_x * xx + along_y * xy) @ along_x.T
        curvature += (along_x * xy + along_y * yy) @ along_y.T
        slope = along_x @ pooled(fixed, moving_x) + along_y @ pooled(fixed, moving_y)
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
