"""Finding the mark that stands out most, in an image that has a class but no annotation."""

from collections.abc import Callable, Iterator
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Picture, Pixels
from pvdx.images.preprocess import grey, resize
from pvdx.rationales.marks import Mark

Map = NDArray[np.floating]

_SIDE, _SMALLEST_SIDE = 160, 16
_MARGIN = 0.07
_LINE_PX = 21
_PITCHES_PX = range(5, 11)
_STANDS_OUT = {"el": 1.0, "ir": 0.55, "rgb": 1.0}
"""Thermal images have no grain to hide a mark in."""
_FAULTS = {"el": np.negative, "ir": np.positive, "rgb": np.abs}
"""EL faults are dark, thermal ones warm, and visible ones either."""


def most_salient(picture: Picture) -> Mark | None:
    image = grey(picture.pixels)
    scale = min(_SIDE / max(image.shape), 1)
    height, width = (round(scale * side) for side in image.shape)
    if min(height, width) < _SMALLEST_SIDE:
        return None
    if picture.modality == "el" and (loss := blackout(image)):
        return Mark.of_mask(np.ones((height, width), bool), loss)
    candidates = _candidates(resize(image, height, width), _FAULTS[picture.modality])
    score, departure = max(candidates, key=lambda candidate: candidate[0].max())
    if score.max() < _STANDS_OUT[picture.modality]:
        return None
    _, regions = cv2.connectedComponents((score > 0.45 * score.max()).astype(np.uint8))
    mask = regions == regions.flat[score.argmax()]
    return Mark.of_mask(mask, float(np.expm1(departure[mask].mean())))


def blackout(image: Pixels) -> float | None:
    """The contrast of an image that is nearly all dark, against its own brightest points."""
    loss = float(np.median(image)) / max(float(np.percentile(image, 99.97)), 1) - 1
    return loss if loss < -0.7 else None


def _candidates(image: Pixels, fault: Callable[[Map], Map]) -> Iterator[tuple[Map, Map]]:
    """Scores for areas, spots, bands, lines and stripes, each with its departure in log light.

    The divisors put the best score of an ordinary sound cell at about 1.
    """
    side, level = max(image.shape), np.log(image + np.float32(16))
    level -= np.median(level)
    # A median wider than a busbar keeps the areas that taking the grid away would break up.
    areas = _blur(np.log(cv2.medianBlur(image, side // 16 | 1) + np.float32(16)), 0.015 * side)
    areas -= np.median(areas)
    yield _score(fault(areas), 0.015) / 3, areas
    # Busbars and cell gaps run through whole rows or columns, and so leave with their medians.
    rows = np.median(level, axis=1, keepdims=True)
    between = (level - rows) * _is_between_busbars(rows)
    detail = (between - np.median(between, axis=0, keepdims=True)) * _interior(*image.shape)
    spots = _blur(detail, 0.012 * side)
    yield _score(fault(spots), 0.008) / 7, spots
    if side > 4 * _LINE_PX:
        bands = cv2.GaussianBlur(between, (0, 0), 0.015 * side, sigmaY=0.07 * side)
        bands -= cv2.blur(bands, (side // 4, 1), borderType=cv2.BORDER_REPLICATE)
        yield _score(fault(bands), 0.005) / 2.5, bands
        yield _score(_lines(fault(detail)), 0.003) / 9, detail
        yield _score(_stripes(fault(level)), 0.003) / 13, level
        yield _score(_stripes(fault(level).T).T, 0.003) / 13, level


def _is_between_busbars(rows: Map) -> NDArray[np.bool_]:
    """Solder pads make a busbar uneven, so nothing on one counts."""
    dips = cv2.morphologyEx(rows, cv2.MORPH_BLACKHAT, np.ones((len(rows) // 12 | 1, 1), np.uint8))
    return cv2.dilate(dips, np.ones((len(rows) // 40 | 1, 1), np.uint8)) < 0.1


def _lines(excess: Map) -> Map:
    """The fine detail, averaged along whichever direction gives most."""
    detail = _blur(excess, 0.6) - _blur(excess, 2.5)
    return np.max([cv2.filter2D(detail, -1, kernel) for kernel in _line_kernels()], axis=0)


@cache
def _line_kernels() -> list[Map]:
    """Every 15 degrees but the level one, which the busbars' solder pads would answer."""
    kernels, middle = [], _LINE_PX // 2
    for angle in np.radians(np.arange(15, 180, 15)):
        steps = np.outer([np.sin(angle), np.cos(angle)], np.arange(_LINE_PX) - middle)
        kernel = np.zeros((_LINE_PX, _LINE_PX), np.float32)
        kernel[tuple(np.rint(steps + middle).astype(int))] = 1
        kernels.append(kernel / kernel.sum())
    return kernels


def _stripes(excess: Map) -> Map:
    """Three or more level lines, evenly spaced and closer together than busbars are."""
    along = cv2.blur(np.ascontiguousarray(excess), (_LINE_PX, 1))
    ridges = cv2.morphologyEx(along, cv2.MORPH_TOPHAT, np.ones((5, 1), np.uint8))
    triples = [
        np.min([np.roll(ridges, shift, axis=0) for shift in (-pitch, 0, pitch)], axis=0)
        for pitch in _PITCHES_PX
    ]
    return cv2.dilate(np.max(triples, axis=0), np.ones((2 * _PITCHES_PX[-1], 1), np.uint8))


def _score(response: Map, floor: float) -> Map:
    """In spreads of the quieter half of the responses, which a mark disturbs least."""
    inside = _interior(*response.shape)
    low, middle = np.percentile(response[inside][::3], [10, 50])
    return inside * (response - middle) / (min((middle - low) / 1.28, 0.08) + floor)


@cache
def _interior(height: int, width: int) -> NDArray[np.bool_]:
    """Without the frame and the cut corners, which are dark on a sound cell too."""
    y, x = (np.abs((np.arange(n) + 0.5) / n - 0.5) for n in (height, width))
    return (np.maximum(x, y[:, None]) < 0.5 - _MARGIN) & (x + y[:, None] < 0.8)


def _blur(values: Map, sigma: float) -> Map:
    return cv2.GaussianBlur(values, (0, 0), sigma)
