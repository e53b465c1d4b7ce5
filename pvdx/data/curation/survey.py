"""The first pass over the pixels: is each file sound, and what does it look like?"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pvdx.data.curation.annotations import check_shapes
from pvdx.data.curation.duplicates import Signature
from pvdx.data.sources.entry import Entry, ImageFile
from pvdx.errors import PvdxError
from pvdx.images import Image, UnreadableImageError, decode_image
from pvdx.images.reader import check_bytes


@dataclass(frozen=True, slots=True)
class Look:
    digest: str
    height: int
    width: int
    colour: bool
    has_temperatures: bool
    signature: Signature


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def survey(entries: Sequence[Entry]) -> list[list[Look | str]]:
    """For each file of each entry, its look or the reason why it is unusable."""
    return [[_look(entry, file) for file in entry.files] for entry in entries]


def _look(entry: Entry, file: ImageFile) -> Look | str:
    try:
        check_bytes(file.size, file.location.name)
        data = file.location.read_bytes()
        image = decode_image(data, file.location.name)
        if file is entry.files[0]:
            check_shapes(entry, image)
    except UnreadableImageError as error:
        return error.reason
    except PvdxError as error:
        return str(error)
    return _described(data, image)


def _described(data: bytes, image: Image) -> Look:
    pixels, thermal = image.pixels, image.temperatures is not None
    height, width = pixels.shape[:2]
    return Look(digest(data), height, width, pixels.ndim == 3, thermal, Signature.of(pixels))
