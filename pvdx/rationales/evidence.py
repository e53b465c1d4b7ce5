"""From a model's evidence map to a box, and to what the pixels in that box really show."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Box, Picture, Pixels
from pvdx.images.preprocess import grey, resize
from pvdx.rationales.marks import Mark, Shape

Region = NDArray[np.bool_]

LEAST_EVIDENCE = 0.6
"""A map that peaks below this probability points at nothing."""

_SIDE = 192
_DARK, _BRIGHT, _LEAST_AREA = 0.7, 1.25, 0.2
_LINE_DEPTH, _SHORTEST_LINE = 0.04, 0.1
_LEAST_WARMTH = 8


@dataclass(frozen=True)
class Evidence:
    box: Box
    """In shares of the width and height."""
    shape: Shape = "mark"
    contrast: float | None = None
    cover: float = 0
    """The share of the image that was measured to be affected."""

    def mark(self, size: tuple[int, int]) -> Mark:
        """In an image whose `size` is height and width."""
        boxed = Mark.of_box(self.box_px(size), size, self.contrast)
        return boxed.model_copy(update={"shape": self.shape, "cover": self.cover})

    def box_px(self, size: tuple[int, int]) -> Box:
        left, top, right, bottom = (np.array(self.box) * np.tile(size[::-1], 2)).round(1).tolist()
        return left, top, right, bottom


def find_evidence(posed: Picture, evidence_map: NDArray[np.float32]) -> Evidence | None:
    """What lies under the map's peak, in a picture whose busbars are level."""
    if not evidence_map.size or (peak := evidence_map.max()) < LEAST_EVIDENCE:
        return None
    image = grey(posed.pixels)
    height, width = (max(8, round(side * _SIDE / max(image.shape))) for side in image.shape)
    image, heat = resize(image, height, width), cv2.resize(evidence_map, (width, height))
    region = _connected(heat >= min(peak, heat.max()) / 2, heat)
    if posed.modality == "ir":
        return warmest(image, region) or Evidence(_box(region))
    return _area(image, region) or _line(image, region) or Evidence(_box(region))


def warmest(image: Pixels, within: Region | None = None) -> Evidence | None:
    """The warm part of a thermal image that reaches its peak `within` a region."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), max(image.shape) / 80)
    rows, columns = (side // 12 for side in image.shape)  # the rim shows frame and ground
    inside = np.pad(
        np.ones(np.subtract(image.shape, (2 * rows, 2 * columns)), bool),
        [(rows,) * 2, (columns,) * 2],
    )
    usual = float(np.percentile(smooth[inside], 25))
    rise = (smooth - usual) * (inside if within is None else inside & within)
    if rise.max() < _LEAST_WARMTH:
        return None
    warm = _connected((smooth - usual >= rise.max() / 2) & inside, rise)
    return Evidence(_box(warm), "patch", float(image[warm].mean()) / max(usual, 1) - 1, warm.mean())


def _area(image: Pixels, region: Region) -> Evidence | None:
    """A median wider than a busbar leaves the areas, and takes the lines away."""
    areas, usual = cv2.medianBlur(image, 9), max(float(np.percentile(image, 60)), 1)
    found = max(areas < _DARK * usual, areas > _BRIGHT * usual, key=lambda a: a[region].sum())
    if found[region].mean() < _LEAST_AREA:
        return None
    affected = found & region
    return Evidence(
        _box(region), "patch", float(image[affected].mean()) / usual - 1, affected.mean()
    )


def _line(image: Pixels, region: Region) -> Evidence | None:
    # Busbars run through whole rows, and so leave with the rows' medians.
    level = image / np.median(image, axis=1, keepdims=True).clip(1).astype(np.float32)
    smooth = cv2.GaussianBlur(level.astype(np.float32), (0, 0), 0.8)
    depth = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8))
    dark = region & (depth > max(_LINE_DEPTH, 2.5 * float(np.median(depth))))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(dark.astype(np.uint8))
    if len(stats) < 2:
        return None
    longest = 1 + int(np.hypot(stats[1:, 2], stats[1:, 3]).argmax())
    is_line = np.hypot(*stats[longest, 2:4]) >= _SHORTEST_LINE * _SIDE
    contrast = -float(depth[labels == longest].mean())
    return Evidence(_box(region), "line" if is_line else "mark", contrast, dark.mean())


def _connected(region: Region, weight: NDArray[np.floating]) -> Region:
    """The part of `region` that holds the highest weight."""
    _, labels = cv2.connectedComponents(region.astype(np.uint8))
    return labels == labels.flat[weight.argmax()]


def _box(region: Region) -> Box:
    left, top, across, down = cv2.boundingRect(region.astype(np.uint8))
    height, width = region.shape
    return left / width, top / height, (left + across) / width, (top + down) / height
