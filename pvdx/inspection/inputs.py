"""What goes into an inspection, and what file names say about it."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from pvdx.errors import PvdxError
from pvdx.images.reader import image_bytes
from pvdx.inspection.findings import Identity, Medium
from pvdx.storage import Location

MEDIA: dict[str, Medium] = {
    **dict.fromkeys(("el", "electroluminescence"), "el"),
    **dict.fromkeys(("ir", "thermal", "infrared"), "ir"),
    **dict.fromkeys(("rgb", "vis", "visible", "visual"), "rgb"),
    **dict.fromkeys(("iv", "i-v"), "iv"),
}
_WORD = re.compile(rf"(?:^|[\W_]+)({'|'.join(MEDIA)})(?=[\W_]|$)", re.IGNORECASE)
# Drones save a thermal and a visible or wide frame as DJI_0001_T and DJI_0001_V.
_DRONE = re.compile(r"(.*\d)_([TVW])")
_UNKNOWN = Identity()
_TABLES = (".csv", ".tsv", ".txt", ".dat")


@dataclass(frozen=True, slots=True)
class InputFile:
    name: str
    data: bytes | Location | PvdxError
    """The contents, where to read them, or why that cannot be done. The name is never opened."""
    modality: Medium | None = None
    """None leaves it to the contents and the models."""
    irradiance: float | None = None
    """W/m² in the plane of the module. A curve that states its own keeps it."""
    temperature: float | None = None
    """Of the module, in degrees Celsius."""

    @classmethod
    def at(cls, file: Location) -> Self:
        """Named without a URI's options, which are not part of its path."""
        return cls(file.bucket + file.key, file)

    def read(self) -> bytes:
        if isinstance(self.data, PvdxError):
            raise self.data
        return self.data if isinstance(self.data, bytes) else image_bytes(self.data)


@dataclass(frozen=True, slots=True)
class ModuleFiles:
    """The files of one module, or a lone image."""

    module: str
    files: tuple[InputFile, ...]
    identity: Identity = _UNKNOWN
    aligned: bool = False
    """Images of one size already lie on each other, so they are not registered."""


def is_table(name: str) -> bool:
    return name.lower().endswith(_TABLES)


def read_name(name: str) -> tuple[str, Medium | None]:
    """The module and the medium that a relative path names: `a/M7_EL.png` is `a/M7` and `el`."""
    path = PurePosixPath(name)
    folders = [part for part in path.parent.parts if part.lower() not in MEDIA]
    named = [MEDIA[part.lower()] for part in path.parent.parts if part.lower() in MEDIA]
    stem = path.stem
    if drone := _DRONE.fullmatch(stem):
        stem = drone[1]
        named.append("ir" if drone[2] == "T" else "rgb")
    else:
        # IV is also a Roman numeral, so only a table is taken for a curve.
        words = [w for w in _WORD.finditer(stem) if MEDIA[w[1].lower()] != "iv" or is_table(name)]
        if words:
            stem = (stem[: words[-1].start()] + stem[words[-1].end() :]).strip(" _-.")
            named.append(MEDIA[words[-1][1].lower()])
    module = "/".join(filter(None, [*folders, stem])) or "module"
    return module, named[-1] if named else None
