"""The one image reader: a file becomes upright 8-bit pixels, and degrees if it has them."""

import io
import logging
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.errors import PvdxError
from pvdx.images import exif
from pvdx.images.depth import to_8_bits
from pvdx.images.flir import flir_temperatures
from pvdx.images.matrix import are_degrees, matrix_temperatures
from pvdx.storage import Location

MAX_PIXELS = 160_000_000
MAX_BYTES = 512_000_000

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".mpo", ".tif", ".tiff", ".bmp", ".webp")
MATRIX_SUFFIXES = (".csv", ".tsv", ".txt")

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH_AT = 24

# Our own limit and messages take the place of these libraries' warnings.
PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)")
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class Image:
    pixels: Pixels
    temperatures: NDArray[np.float32] | None = None
    """Degrees Celsius at each pixel, only where the file holds them."""
    time: str | None = None
    gps: tuple[float, float] | None = None
    """Latitude and longitude."""
    orientation: int = 1
    """The EXIF orientation that has been undone."""


class UnreadableImageError(PvdxError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def read_image(file: str | Path | Location) -> Image:
    return decode_image(image_bytes(Location.of(file)), str(file))


def image_bytes(file: Location) -> bytes:
    check_bytes(file.size(), str(file))
    return file.read_bytes()


def decode_image(data: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Image:
    """The contents decide the format; `name` is for messages."""
    check_bytes(len(data), name)
    if not data:
        raise UnreadableImageError(name, "the file is empty.")
    try:
        return (_tiff if data.startswith(_TIFF_MAGIC) else _picture)(data, max_pixels)
    except PIL.UnidentifiedImageError:
        if (temperatures := matrix_temperatures(data, name)) is not None:
            return Image(to_8_bits(temperatures), temperatures)
        reason = "not a PNG, JPEG, TIFF, BMP or WebP image, nor a text matrix of degrees Celsius."
    except PIL.Image.DecompressionBombError:
        reason = f"more than the limit of {max_pixels:,} pixels. Scale it down or cut it up."
    except Exception as error:  # Decoders raise all kinds of exception on damaged files.
        reason = f"damaged or cut short ({str(error).strip() or type(error).__name__})."
    raise UnreadableImageError(name, reason)


def check_bytes(count: int, name: str) -> None:
    if count > MAX_BYTES:
        raise UnreadableImageError(name, f"larger than the limit of {MAX_BYTES:,} bytes.")


def _check_pixels(count: int, limit: int) -> None:
    if count > limit:
        raise PIL.Image.DecompressionBombError


def _picture(data: bytes, max_pixels: int) -> Image:
    with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
        _check_pixels(picture.width * picture.height, max_pixels)
        picture.load()
        tags = exif.read_tags(picture)
        temperatures = flir_temperatures(picture)
        if temperatures is not None:
            # The camera's own rendering has a palette, a logo and a scale drawn over it.
            temperatures = _at_picture_size(temperatures, picture.size)
            pixels = to_8_bits(temperatures)
            temperatures = exif.upright(temperatures, tags.orientation)
        elif picture.format == "PNG" and data[_PNG_DEPTH_AT] == 16:
            grey = picture.mode.startswith("I")
            pixels = to_8_bits(np.asarray(picture) if grey else _deep_values(data))
        else:
            pixels = shallow_pixels(picture)
    pixels = exif.upright(grey_if_colourless(pixels), tags.orientation)
    return Image(pixels, temperatures, tags.time, tags.gps, tags.orientation)


def _tiff(data: bytes, max_pixels: int) -> Image:
    import tifffile  # Slow to import, and most datasets have no TIFF.

    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        _check_pixels(page.imagewidth * page.imagelength, max_pixels)
        # Pillow and OpenCV both turn a TIFF upright themselves.
        tagged = page.tags.valueof("Orientation", 1)
        orientation = int(tagged) if tagged in exif.ORIENTATIONS else 1
        if page.bitspersample <= 8:
            return replace(_picture(data, max_pixels), orientation=orientation)
    values = _deep_values(data)
    degrees = values.dtype.kind == "f" and values.ndim == 2 and are_degrees(values)
    temperatures = values.astype(np.float32) if degrees else None
    return Image(grey_if_colourless(to_8_bits(values)), temperatures, orientation=orientation)


def _deep_values(data: bytes) -> NDArray[np.generic]:
    """Samples of more than 8 bits, which Pillow clips or truncates."""
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels cannot be decoded")
    return values if values.ndim == 2 else values[..., 2::-1]


def shallow_pixels(picture: PIL.Image.Image) -> Pixels:
    if picture.has_transparency_data:
        rgba = np.asarray(picture.convert("RGBA"))
        # Editors leave anything at all under fully transparent pixels.
        return rgba[..., :3] * (rgba[..., 3:] > 0)
    return np.array(picture if picture.mode in ("L", "RGB") else picture.convert("RGB"))


def grey_if_colourless(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    for rows in (pixels[::32], pixels):  # A few rows usually show colour.
        if (rows[..., 0] != rows[..., 1]).any() or (rows[..., 1] != rows[..., 2]).any():
            return pixels
    return pixels[..., 0]


def _at_picture_size(
    temperatures: NDArray[np.float32], size: tuple[int, int]
) -> NDArray[np.float32]:
    """Repeat sensor pixels, inventing no values, so that places in the file still hold."""
    height, width = temperatures.shape
    if abs(size[0] / size[1] - width / height) > 0.02:
        return temperatures
    return cv2.resize(temperatures, size, interpolation=cv2.INTER_NEAREST_EXACT)
