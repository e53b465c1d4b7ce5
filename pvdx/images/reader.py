"""The one image reader."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.storage import Location


@dataclass(frozen=True)
class Image:
    pixels: Pixels
    temperatures: NDArray[np.float32] | None = None
    """Degrees Celsius at each pixel, only where the file holds them."""
    time: str | None = None
    gps: tuple[float, float] | None = None
    """Latitude and longitude."""


def decode_image(data: bytes, name: str) -> Image:
    return Image(np.asarray(PIL.Image.open(io.BytesIO(data))))


def read_image(file: str | Path | Location) -> Image:
    return decode_image(Location.of(file).read_bytes(), str(file))
