"""TIFF files, which may hold previews, several pages, inverted samples or temperatures."""

import io
import struct
from dataclasses import dataclass
from typing import Any

from pvdx.images import exif

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_PAGES = 1000
_WHITE_IS_ZERO = 0


@dataclass(frozen=True)
class MainPage:
    data: bytes
    """The file, changed so that every decoder takes this page for its first."""
    pixels: int
    bits: int
    white_is_zero: bool
    orientation: int
    description: str
    of: int
    """How many images the file holds, previews and masks aside."""


def main_page(data: bytes) -> MainPage:
    """The first of the largest."""
    import tifffile  # Slow to import, and most datasets have no TIFF.

    # A TiffFile is a reference cycle. Unless its stream is closed, it holds the whole file until
    # the next full garbage collection, which in a large survey can be gigabytes later.
    with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as tiff:
        first = tiff.pages.first
        pages: list[Any] = [*tiff.pages[:_MOST_PAGES], *(first.pages or ())]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or [first]
        page = max(pages, key=_area)
        if page is not first:
            size, form = (8, "Q") if tiff.is_bigtiff else (4, "I")
            data = data[:size] + struct.pack(tiff.byteorder + form, page.offset) + data[2 * size :]
        tagged = page.tags.valueof("Orientation", 1)
        return MainPage(
            data,
            _area(page),
            page.bitspersample,
            page.tags.valueof("PhotometricInterpretation") == _WHITE_IS_ZERO,
            int(tagged) if tagged in exif.ORIENTATIONS else 1,
            f"{page.description}\n{page.tags.valueof('GDAL_METADATA', '')}",
            # Some programs do not mark a preview as one.
            sum(2 * _area(other) > _area(page) for other in pages),
        )


def _area(page: Any) -> int:
    return int(page.imagewidth * page.imagelength)
