"""What two modalities share: where edges are and which way they run, whichever side is bright."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.field.cells.grid import UNIT_SQUARE, project, rescaling
from pvdx.field.cells.outline import shrunk
from pvdx.images.preprocess import grey
from seg.registration.result import Matrix, resample

Field = NDArray[np.float32]

BLOCK = 32
_KEPT_SIDE = 1600
_VIEW_SIDES = 192, 320


def blur(values: Field, sigma: float) -> Field:
    return cv2.GaussianBlur(values, (2 * round(2 * sigma) + 1,) * 2, sigma)


def describe(image: Pixels, valid: NDArray[np.uint8]) -> Field:
    """Unsigned oriented gradients in three channels, with a local mean of 0 and an even energy."""
    smooth = blur(image.astype(np.float32), 0.9)
    x, y = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    across, down, rising, falling = abs(x), abs(y), abs(x + y) * 0.707, abs(x - y) * 0.707
    total = (across + down + rising + falling) * 0.707
    inside = cv2.erode(valid, np.ones((7, 7))).astype(np.float32)
    channels = blur(
        cv2.merge([total * inside, (across - down) * inside, (rising - falling) * inside]), 1
    )
    strength, weight = channels[..., 0], blur(inside, 5) + 1e-3
    channels /= (strength + blur(strength, 5) / weight + 0.1 * strength.mean() + 1)[..., None]
    channels -= blur(channels, 5) / weight[..., None]
    return channels * inside[..., None]


@dataclass(frozen=True)
class Frame:
    """One image, grey and of a size to work with."""

    image: Pixels
    valid: NDArray[np.uint8]
    """0 in the black border that an earlier warp left, whose edge belongs to no object."""
    from_file: Matrix

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        image = grey(shrunk(pixels, _KEPT_SIDE))
        black = cv2.copyMakeBorder(
            (image <= 2).astype(np.uint8), *[1] * 4, cv2.BORDER_CONSTANT, value=1
        )
        cv2.floodFill(black, None, (0, 0), 2)
        border = black[1:-1, 1:-1] == 2
        scales = np.array(image.shape[::-1]) / pixels.shape[1::-1]
        return cls(image, (~border).astype(np.uint8), rescaling(*scales))

    @property
    def corners(self) -> NDArray[np.float64]:
        return UNIT_SQUARE.astype(float) * self.image.shape[::-1] - 0.5

    def described(self, to_view: Matrix, size: tuple[int, int]) -> tuple[Field, NDArray[np.uint8]]:
        valid = cv2.warpPerspective(self.valid, to_view, size, flags=cv2.INTER_NEAREST)
        return describe(resample(self.image, to_view, size), valid), valid


@dataclass(frozen=True)
class View:
    """Both images' structure where a homography lays one on the other, at a common scale."""

    fixed: Field
    moving: Field
    overlap: NDArray[np.uint8]
    from_fixed: Matrix
    homography: Matrix

    @classmethod
    def of(cls, fixed: Frame, moving: Frame, homography: Matrix) -> Self | None:
        """None if the homography is one that no two cameras on one object would give."""
        depths = moving.corners @ homography[2, :2] + homography[2, 2]
        if not np.isfinite(homography).all() or depths.min() * depths.max() <= 0:
            return None
        laid = project(homography, moving.corners).astype(np.float32)
        area = cv2.contourArea(laid, True)
        shared, polygon = cv2.intersectConvexConvex(laid, fixed.corners.astype(np.float32))
        if area < 100 or shared < 0.3 * min(area, fixed.image.size):
            return None
        start, extent = polygon.min(0).ravel(), np.ptp(polygon, axis=0).ravel()
        coarser = extent.max() * min(1, np.sqrt(moving.image.size / area))
        scale = np.clip(coarser, *_VIEW_SIDES) / extent.max()
        size = tuple(np.maximum(np.round(extent * scale), BLOCK).astype(int).tolist())
        from_fixed = np.diag([scale, scale, 1.0])
        from_fixed[:2, 2] = -start * scale - 0.5
        first, first_valid = fixed.described(from_fixed, size)
        second, second_valid = moving.described(from_fixed @ homography, size)
        return cls(first, second, first_valid & second_valid, from_fixed, homography)

    def corrected(self, displacement: Matrix) -> Matrix:
        """The homography, given where in the moving view the fixed view's places are found."""
        to_view = displacement @ self.from_fixed
        homography = np.linalg.inv(to_view) @ self.from_fixed @ self.homography
        return homography / homography[2, 2]

    def correlations(self, reach: int) -> tuple[NDArray[np.float64], Field]:
        """The centres of the overlap's blocks, and each one's correlation at every shift."""
        padded = cv2.copyMakeBorder(self.moving, *[reach] * 4, cv2.BORDER_CONSTANT)
        power = cv2.boxFilter(
            cv2.transform(padded**2, np.ones((1, 3))), -1, (BLOCK, BLOCK), anchor=(0, 0)
        )
        norms = BLOCK * np.sqrt(power.clip(0) + 0.1 * power.mean() + 1e-9)
        tops, lefts = (
            np.linspace(0, length - BLOCK, round(length / BLOCK)).astype(int)
            for length in self.overlap.shape
        )
        centres, maps, span = [], [], 2 * reach + 1
        for top in tops:
            for left in lefts:
                place = np.s_[top : top + BLOCK, left : left + BLOCK]
                norm = np.linalg.norm(self.fixed[place])
                if self.overlap[place].mean() < 0.6 or norm < 0.5:
                    continue
                around = padded[top : top + BLOCK + span - 1, left : left + BLOCK + span - 1]
                products = cv2.matchTemplate(around, self.fixed[place], cv2.TM_CCORR)
                maps.append(products / (norm * norms[top : top + span, left : left + span]))
                centres.append((left + (BLOCK - 1) / 2, top + (BLOCK - 1) / 2))
        return np.reshape(centres, (-1, 2)), np.array(maps, np.float32).reshape(-1, span, span)
