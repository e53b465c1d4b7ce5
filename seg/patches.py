"""Masks held only inside their boxes: clean-up, resizing, merging and measuring."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from pvdx.masks import Rle

Bitmap = NDArray[np.bool_]
Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in whole pixels."""

_SAME_DEFECT = 0.5


def clean(mask: Bitmap, min_area: int) -> Bitmap:
    """Area opening and closing: specks and pinholes go.

    An opening by any structuring element would erase a crack one pixel wide. Its area is large.
    """
    for connectivity in (8, 4):
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(
            mask.view(np.uint8), None, None, None, connectivity
        )
        kept = stats[:, cv2.CC_STAT_AREA] >= min_area
        kept[0] = False
        mask = ~kept[pieces]
    return mask


@dataclass(frozen=True, eq=False)
class Patch:
    """One defect. `mask` is its box's pixels, and is never empty."""

    label: int
    score: float
    left: int
    top: int
    mask: Bitmap
    shares: tuple[float, ...] = ()
    """Each modality's mean fusion weight under the mask."""

    @classmethod
    def cropped(
        cls,
        label: int,
        score: float,
        left: int,
        top: int,
        mask: Bitmap,
        shares: tuple[float, ...] = (),
    ) -> Self | None:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
        if not width:
            return None
        return cls(
            label, score, left + x, top + y, mask[y : y + height, x : x + width].copy(), shares
        )

    @classmethod
    def of_box(
        cls, label: int, score: float, box: Sequence[float], margin: float, size: Sequence[int]
    ) -> Self:
        """`box` less its `margin`, filled: at least one pixel, inside an image of `size`."""
        limit = np.array((size[1], size[0]))
        start = np.rint(np.add(box[:2], margin)).clip(0, limit - 1).astype(int)
        end = np.rint(np.subtract(box[2:], margin)).clip(start + 1, limit).astype(int)
        return cls(label, score, int(start[0]), int(start[1]), np.ones((end - start)[::-1], bool))

    @property
    def box(self) -> Rect:
        return self.left, self.top, self.left + self.mask.shape[1], self.top + self.mask.shape[0]

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def outlines(self) -> Sequence[NDArray[np.int32]]:
        """Through the centres of the outermost pixels."""
        mask = self.mask.view(np.uint8)
        return list(cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])

    @property
    def length(self) -> float:
        """Along the path of a line, with its branches; across the widest part of a blot."""
        outlines = self.outlines
        hull = cv2.convexHull(np.concatenate(outlines))[:, 0].astype(float)
        across = np.linalg.norm(hull[:, None] - hull, axis=2).max() + 1
        # Straightened, since a staircase of pixels is longer than its line; and moved out
        # by half a pixel, to the edge.
        around = sum(cv2.arcLength(cv2.approxPolyDP(o, 1, True), True) + 4 for o in outlines)
        # The longer side of the rectangle with this perimeter and area, if there is one.
        excess = around**2 - 16 * self.area
        return float(max(across, (around + math.sqrt(excess)) / 4 if excess > 0 else 0))

    def sharing(self, weights: NDArray[np.float32], stride: int) -> Self:
        rows, columns = self.mask.nonzero()
        under = weights[:, (rows + self.top) // stride, (columns + self.left) // stride]
        return replace(self, shares=tuple(under.mean(1, dtype=float).tolist()))

    def moved(self, right: int, down: int) -> Self:
        return replace(self, left=self.left + right, top=self.top + down)

    def within(self, rect: Rect) -> Bitmap:
        """The mask as it lies in `rect`."""
        left, top, right, bottom = rect
        view = np.zeros((bottom - top, right - left), bool)
        if common := intersection(rect, self.box):
            view[_slices(common, left, top)] = self.mask[_slices(common, self.left, self.top)]
        return view

    def pasted(self, size: Sequence[int]) -> Bitmap:
        return self.within((0, 0, size[1], size[0]))

    def overlap(self, other: "Patch") -> int:
        common = intersection(self.box, other.box)
        return int(np.count_nonzero(self.within(common) & other.within(common))) if common else 0

    def joined(self, other: "Patch") -> Self:
        left, top = min(self.left, other.left), min(self.top, other.top)
        rect = left, top, max(self.box[2], other.box[2]), max(self.box[3], other.box[3])
        shares = np.average([self.shares, other.shares], 0, (self.area, other.area))
        mask, score = self.within(rect) | other.within(rect), max(self.score, other.score)
        return type(self)(self.label, score, left, top, mask, tuple(shares.tolist()))

    def resized(self, source: Sequence[int], target: Sequence[int]) -> Self | None:
        """From an image of size `source` to one of size `target`. None if it lay outside."""
        scale = np.array((target[1] / source[1], target[0] / source[0]))
        start = np.floor(np.multiply(self.box[:2], scale)).astype(int)
        end = np.minimum(np.ceil(self.box[2:] * scale).astype(int), (target[1], target[0]))
        if (end <= start).any():
            return None
        width, height = (end - start).tolist()
        if (scale == 1).all():
            mask = self.mask[:height, :width]
        else:
            shift = (np.array(self.box[:2]) + 0.5) * scale - 0.5 - start
            matrix = np.column_stack([np.diag(scale), shift])
            levels = cv2.warpAffine(self.mask * np.uint8(255), matrix, (width, height))
            # Interpolation alone breaks a thin line, so the outline is drawn over it.
            outlines = [
                np.rint(points * scale + shift).astype(np.int32) for points in self.outlines
            ]
            mask = cv2.drawContours(levels, outlines, -1, 255) > 127
        left, top = start.tolist()
        return self.cropped(self.label, self.score, left, top, mask, self.shares)

    def rle(self, size: Sequence[int]) -> Rle:
        """In an image of `size`, which is never allocated."""
        height, width = size
        edges = np.diff(self.mask.T, axis=1, prepend=False, append=False)
        columns, rows = edges.nonzero()
        changes = (columns + self.left) * height + rows + self.top
        # A run that ends at the foot of one column and starts again at the head of the next is one.
        places, times = np.unique(changes, return_counts=True)
        places = places[(times == 1) & (places < height * width)]
        runs = np.diff(places, prepend=0, append=height * width).tolist()
        encoded = coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)
        return Rle(size=(height, width), counts=encoded["counts"].decode())


def distinct(patches: Iterable[Patch]) -> list[Patch]:
    """Best first, without those that mostly repeat a better one of their class.

    Suppression by boxes misses these: half a crack and the whole of it have different boxes.
    """
    kept: list[Patch] = []
    for patch in sorted(patches, key=lambda patch: -patch.score):
        rivals = (better for better in kept if better.label == patch.label)
        if all(b.overlap(patch) <= _SAME_DEFECT * min(b.area, patch.area) for b in rivals):
            kept.append(patch)
    return kept


def intersection(first: Rect, second: Rect) -> Rect | None:
    left, top = max(first[0], second[0]), max(first[1], second[1])
    right, bottom = min(first[2], second[2]), min(first[3], second[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def _slices(rect: Rect, left: int, top: int) -> tuple[slice, slice]:
    return slice(rect[1] - top, rect[3] - top), slice(rect[0] - left, rect[2] - left)
