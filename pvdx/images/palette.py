"""Telling natural colour from a tint or a false-colour palette, and undoing the palette."""

from functools import cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.images.preprocess import grey

Colouring = Literal["grey", "tinted", "plot palette", "heat palette", "natural"]

_SAMPLED_SIDE = 32
_GREY_BELOW = 8
_ON_PALETTE = 14
"""Grey levels by which JPEG moves a typical pixel off its palette, at most."""
_BITS = 6
_PLOT_PALETTES = (cv2.COLORMAP_VIRIDIS, cv2.COLORMAP_CIVIDIS, cv2.COLORMAP_PARULA)
"""What plotting libraries use by default, and thermal cameras do not."""
_PALETTES = (
    *(*_PLOT_PALETTES, cv2.COLORMAP_INFERNO),
    *(cv2.COLORMAP_MAGMA, cv2.COLORMAP_PLASMA, cv2.COLORMAP_HOT, cv2.COLORMAP_JET),
    cv2.COLORMAP_TURBO,
)


def colouring(pixels: Pixels) -> Colouring:
    """`tinted` is one hue throughout, as from a colour camera without its infrared filter."""
    if pixels.ndim == 2:
        return "grey"
    colours = _sample(pixels)
    light = colours.mean(axis=1)
    chroma = colours - light[:, None]
    strength = np.linalg.norm(chroma, axis=1)
    if np.percentile(strength, 90) < _GREY_BELOW:
        return "grey"
    if (palette := _known_palette(colours)) is not None:
        return "plot palette" if palette in _PLOT_PALETTES else "heat palette"
    if np.linalg.norm(chroma.sum(axis=0)) > 0.97 * strength.sum():
        return "tinted"
    # Thermal cameras have palettes of their own, all far more vivid than any real scene.
    vivid = np.ptp(colours, axis=1) > 0.7 * colours.max(axis=1)
    return "heat palette" if vivid.mean() > 0.7 and strength.mean() > 70 else "natural"


def has_known_palette(pixels: Pixels) -> bool:
    return _known_palette(_sample(pixels)) is not None


def intensity(pixels: Pixels) -> Pixels:
    """The grey levels that a known palette stands for; for any other image, its luminance."""
    if pixels.ndim == 2 or (palette := _known_palette(_sample(pixels))) is None:
        return grey(pixels)
    red, green, blue = np.moveaxis(pixels >> (8 - _BITS), 2, 0)
    return _levels(palette)[red, green, blue]


def _sample(pixels: Pixels) -> NDArray[np.float32]:
    rows, columns = (max(1, length // _SAMPLED_SIDE) for length in pixels.shape[:2])
    return pixels[::rows, ::columns].reshape(-1, 3).astype(np.float32)


def _known_palette(colours: NDArray[np.float32]) -> int | None:
    # Some palettes start at black, so only the colourful pixels can tell.
    colourful = colours[np.ptp(colours, axis=1) > 2 * _ON_PALETTE][::4]
    if len(colourful) < len(colours) / 40:
        return None
    misses = {
        palette: np.percentile(_distances(colourful, palette).min(axis=1), 80)
        for palette in _PALETTES
    }
    best = min(misses, key=misses.__getitem__)
    # A dim tint can lie along a palette's dark end. A real palette is used over much of its range.
    used = _distances(colourful, best).argmin(axis=1)
    return best if misses[best] < _ON_PALETTE and used.max() > 100 else None


def _distances(colours: NDArray[np.float32], palette: int) -> NDArray[np.float32]:
    steps = _colours(palette)
    squared = (colours**2).sum(axis=1)[:, None] - 2 * colours @ steps.T + (steps**2).sum(axis=1)
    return np.sqrt(squared.clip(0))


@cache
def _colours(palette: int) -> NDArray[np.float32]:
    levels = np.arange(256, dtype=np.uint8)[None]
    return cv2.applyColorMap(levels, palette)[0, :, ::-1].astype(np.float32)


@cache
def _levels(palette: int) -> Pixels:
    """The nearest level of the palette to every colour, at `_BITS` bits a channel."""
    step = 2 ** (8 - _BITS)
    planes = np.moveaxis(np.indices((2**_BITS,) * 3, np.float32) * step + (step - 1) / 2, 0, 3)
    nearest = [_distances(plane.reshape(-1, 3), palette).argmin(axis=1) for plane in planes]
    return np.array(nearest, np.uint8).reshape(planes.shape[:3])
