"""The part of an image that a model sees, and the way back to the file's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from pvdx.domain import Pixels
from pvdx.inspection.findings import FileMask, Place, Point
from pvdx.inspection.models import Mask
from pvdx.masks import Rle

Homography = NDArray[np.float64]


@dataclass(frozen=True)
class View:
    """By default, the whole image as it is."""

    place: Place | None = None
    to_file: Homography | None = None
    size: tuple[int, int] = (0, 0)

    @classmethod
    def within(cls, corners: Sequence[Point], place: Place | None = None) -> Self:
        """A quadrilateral seen square on, at the resolution that the file has."""
        quad = np.array(corners, dtype=np.float32)
        top, right, bottom, left = np.linalg.norm(np.roll(quad, -1, axis=0) - quad, axis=1)
        width, height = max(2, round((top + bottom) / 2)), max(2, round((left + right) / 2))
        upright = np.array([(0, 0), (width, 0), (width, height), (0, height)], dtype=np.float32)
        return cls(place, cv2.getPerspectiveTransform(upright, quad), (width, height))

    def cut(self, pixels: Pixels) -> Pixels:
        if self.to_file is None:
            return pixels
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            pixels, self.to_file, self.size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def from_file(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        return points if self.to_file is None else project(points, np.linalg.inv(self.to_file))


def project(points: NDArray[np.float32], homography: Homography) -> NDArray[np.float32]:
    return cv2.perspectiveTransform(points.reshape(-1, 1, 2), homography).reshape(-1, 2)


def move_mask(
    mask: Mask, homography: Homography | None, shape: tuple[int, ...], cell: Place | None
) -> FileMask | None:
    """`mask` in an image of `shape`; None if it falls outside that image."""
    fields = dict(mask) | {"cell": cell}
    if homography is None:
        return FileMask(**fields)
    left, top, right, bottom = mask.box
    box = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], dtype=np.float32)
    quad = project(box, homography)
    limits = (shape[1], shape[0])
    start = np.clip(np.floor(quad.min(axis=0)) - 1, 0, limits).astype(int)
    end = np.clip(np.ceil(quad.max(axis=0)) + 1, 0, limits).astype(int)
    if (end <= start).any():
        return None
    to_patch = np.array([[1, 0, -start[0]], [0, 1, -start[1]], [0, 0, 1]]) @ homography
    drawn = mask.rle.decode().astype(np.uint8) * 255
    patch = cv2.warpPerspective(drawn, to_patch, (end - start).tolist()) > 127
    if not patch.any():
        return None
    rle, area = _encode_patch(patch, start, shape), int(patch.sum())
    length = mask.length_px * (area / max(mask.area_px, 1)) ** 0.5
    return FileMask(**fields | {"rle": rle, "box": rle.box, "area_px": area, "length_px": length})


def outlines(mask: Mask) -> list[NDArray[np.float32]]:
    """The borders of a mask, as points in its image."""
    left, top, right, bottom = mask.rle.box
    window = np.s_[int(top) : int(bottom), int(left) : int(right)]
    patch = np.ascontiguousarray(coco.decode(mask.rle.model_dump())[window])
    if not patch.size:
        return []
    borders, _ = cv2.findContours(
        patch, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(int(left), int(top))
    )
    return [border.reshape(-1, 2).astype(np.float32) for border in borders]


def _encode_patch(patch: NDArray[np.bool_], start: NDArray[np.int_], shape: tuple[int, ...]) -> Rle:
    """Run lengths straight from the patch: a 16-megapixel canvas for each mask is slow."""
    height, width = shape[:2]
    columns, rows = np.nonzero(np.diff(patch.T, axis=1, prepend=False, append=False))
    edges, seen = np.unique((columns + start[0]) * height + rows + start[1], return_counts=True)
    # An edge seen twice joins the foot of one column to the head of the next.
    edges = edges[(seen == 1) & (edges < height * width)]
    runs = np.diff(edges, prepend=0, append=height * width).tolist()
    encoded = coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return Rle(size=(height, width), counts=encoded["counts"].decode())
