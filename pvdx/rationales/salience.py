"""Finding the mark that stands out most, in an image that has a class but no annotation."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Picture, Pixels
from pvdx.images.preprocess import grey, resize
from pvdx.rationales.marks import Mark

Map = NDArray[np.float32]

_SIDE = 160
_SMALLEST_SIDE = 16
_MARGIN = 0.05
_LINE_PX = 21
_STANDS_OUT = 4.0


def most_salient(picture: Picture) -> Mark | None:
    """EL faults are dark, thermal ones warm, and visible ones either."""
    image = grey(picture.pixels)
    scale = min(_SIDE / max(image.shape), 1)
    height, width = (round(scale * side) for side in image.shape)
    if min(height, width) < _SMALLEST_SIDE:
        return None
    if picture.modality == "el" and (loss := blackout(image)):
        return Mark.of_mask(np.ones((height, width), bool), loss)
    image, side = resize(image, height, width), max(height, width)
    level = np.log(image + np.float32(16))
    detail = _without_grid(level)
    # A median wider than a busbar keeps the areas that are too broad to survive the above.
    broad = np.log(cv2.medianBlur(image, side // 16 | 1) + np.float32(16))
    broad -= np.median(broad)
    departures = [(_blur(detail, 0.012 * side), 0.004), (_blur(broad, 0.02 * side), 0.015)]
    sign = {"el": np.negative, "ir": np.positive, "rgb": np.abs}[picture.modality]
    responses = [(sign(departure), departure, floor) for departure, floor in departures]
    if side > 4 * _LINE_PX:
        responses.append((_lines(sign(detail)), detail, 0.001))
    inside = _interior(height, width)
    scored = [(_score(response, inside, floor), signed) for response, signed, floor in responses]
    score, departure = max(scored, key=lambda pair: pair[0].max())
    if score.max() < _STANDS_OUT:
        return None
    _, regions = cv2.connectedComponents((score > 0.45 * score.max()).astype(np.uint8))
    mask = regions == regions.flat[score.argmax()]
    return Mark.of_mask(mask, float(np.expm1(departure[mask].mean())))


def blackout(image: Pixels) -> float | None:
    """The contrast of an image that is nearly all dark, against its own brightest points."""
    loss = float(np.median(image)) / max(float(np.percentile(image, 99.97)), 1) - 1
    return loss if loss < -0.7 else None


def _without_grid(level: Map) -> Map:
    """Busbars and cell gaps run through whole rows or columns, and so leave with their medians."""
    level = level - np.median(level, axis=1, keepdims=True)
    return level - np.median(level, axis=0, keepdims=True)


@cache
def _interior(height: int, width: int) -> NDArray[np.bool_]:
    """Without the frame and the cut corners, which are dark on a sound cell too."""
    y, x = (np.abs((np.arange(n) + 0.5) / n - 0.5) for n in (height, width))
    return (np.maximum(x, y[:, None]) < 0.5 - _MARGIN) & (x + y[:, None] < 0.8)


def _lines(excess: Map) -> Map:
    """The fine detail, averaged along whichever direction gives most."""
    detail = _blur(excess, 0.6) - _blur(excess, 2.5)
    return np.max([cv2.filter2D(detail, -1, kernel) for kernel in _line_kernels()], axis=0)


@cache
def _line_kernels() -> list[Map]:
    """Every 15 degrees but the level one, which the busbars' solder pads would answer."""
    kernels = []
    for angle in np.radians(np.arange(15, 180, 15)):
        x, y = np.rint(
            np.outer([np.cos(angle), np.sin(angle)], np.arange(_LINE_PX) - _LINE_PX // 2)
        )
        kernel = np.zeros((_LINE_PX, _LINE_PX), np.float32)
        kernel[y.astype(int) + _LINE_PX // 2, x.astype(int) + _LINE_PX // 2] = 1
        kernels.append(kernel / kernel.sum())
    return kernels


def _blur(values: Map, sigma: float) -> Map:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _score(response: Map, inside: NDArray[np.bool_], floor: float) -> Map:
    """In spreads of the quieter half, which even a mark over half of the image leaves alone."""
    low, middle = np.percentile(response[inside], [10, 50])
    return inside * (response - middle) / ((middle - low) / 1.28 + floor)
