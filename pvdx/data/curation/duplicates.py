"""Copies of an image: exact, re-encoded, resized, flipped or turned.

Solar cells look so alike that a perceptual hash merges different ones. So a k-d tree of spectra,
which flips and turns leave unchanged, only proposes a few neighbours for each image. Two images
are copies if their thumbnails differ by no more than compression explains.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.images.preprocess import grey, resize

Thumbnail = NDArray[np.float32]

_SIDE = 32
_FINE = 512
_FREQUENCIES = 6
_UPPER = np.triu(np.ones((_FREQUENCIES, _FREQUENCIES), bool))
_NEIGHBOURS = 12
_QUERIED = 4096
# Distances are root mean squares of grey levels.
_REACH = 1.5
_LOSSLESS = 0.02
# Of the difference, and of its smooth part: (always, at one pixel a thumbnail pixel, by contrast).
_TOLERANCES = np.array([[0.25, 3.2, 0.02], [0.12, 0.62, 0.008]])
_MOST_OF_CONTRAST = 0.35
_MOST_OF_CROWD = 0.6

_RECORD = np.dtype([("thumbnail", "f4", (_SIDE, _SIDE)), ("pixels", "f8"), ("colour", "?")])


@dataclass(frozen=True, slots=True)
class Signature:
    spectrum: bytes
    record: bytes

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        luma = grey(pixels)
        if luma.size > 4 * _FINE**2:  # Floats of a whole photo are slow, and may take gigabytes.
            luma = resize(luma, _FINE, _FINE)
        thumbnail = cv2.resize(
            luma.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA
        )
        # A flip changes only the signs of cosine terms, and a turn also swaps their two axes.
        sizes = np.abs(cv2.dct(thumbnail)[:_FREQUENCIES, :_FREQUENCIES]) / _SIDE
        spectrum = np.where(_UPPER, np.maximum(sizes, sizes.T), np.minimum(sizes, sizes.T))
        spectrum[0, 0] /= 2  # Converting colours shifts the mean a little.
        record = np.array((thumbnail, pixels.shape[0] * pixels.shape[1], pixels.ndim == 3), _RECORD)
        return cls(spectrum.tobytes(), record.tobytes())


class CopyFinder:
    """Keeps 144 bytes of each image in memory, and its thumbnail in a temporary file."""

    def __init__(self) -> None:
        self._spectra = bytearray()
        self._records = tempfile.TemporaryFile()  # noqa: SIM115  (`pairs` closes it)

    def add(self, signature: Signature) -> None:
        self._spectra += signature.spectrum
        self._records.write(signature.record)

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Of copies, numbered in the order of adding. Enough to connect each set, not all."""
        from scipy.spatial import KDTree  # Slow to import, and workers only make signatures.

        spectra = np.frombuffer(self._spectra, np.float32).reshape(-1, _FREQUENCIES**2)
        with self._records:
            # Lossless copies would fill each other's few places among the neighbours.
            firsts: dict[bytes, int] = {}
            distinct = []
            for index, spectrum in enumerate(spectra):
                first = firsts.setdefault(np.rint(spectrum * 50).astype(np.int16).tobytes(), index)
                if first != index and self._copies(index, [first]):
                    yield first, index
                else:
                    distinct.append(index)
            firsts.clear()
            numbers = np.array(distinct)
            tree = KDTree(spectra[numbers])
            for start in range(0, len(numbers), _QUERIED):
                chunk = numbers[start : start + _QUERIED]
                _, found = tree.query(spectra[chunk], _NEIGHBOURS + 1, 2, 2, _REACH)
                for row in np.flatnonzero(found[:, 1] < len(numbers)):
                    index, near = int(chunk[row]), numbers[found[row][found[row] < len(numbers)]]
                    for copy in self._copies(index, near[near != index].tolist()):
                        yield index, copy

    def _copies(self, index: int, candidates: list[int]) -> list[int]:
        ours, theirs = self._read([index])[0], self._read(candidates)
        differences = _differences(ours["thumbnail"], theirs["thumbnail"])
        distances = differences.std(axis=(1, 2))
        contrast = ours["thumbnail"].std()
        limit = _MOST_OF_CONTRAST * contrast
        if len(candidates) >= _NEIGHBOURS:
            # Among many lookalikes, a copy must be clearly nearer than they are.
            limit = min(limit, _MOST_OF_CROWD * distances.max())
        return [
            candidates[at]
            for at in np.flatnonzero(distances <= max(limit, _LOSSLESS))
            if _is_compression(differences[at], ours, theirs[at], contrast)
        ]

    def _read(self, indices: list[int]) -> NDArray[np.void]:
        data = bytearray()
        for index in indices:
            self._records.seek(index * _RECORD.itemsize)
            data += self._records.read(_RECORD.itemsize)
        return np.frombuffer(data, _RECORD)


def _differences(ours: Thumbnail, theirs: Thumbnail) -> Thumbnail:
    """Between each of `theirs` and the flip or turn of `ours` that fits it best."""
    poses = np.array([p[::y, ::x] for p in (ours, ours.T) for y in (1, -1) for x in (1, -1)])
    # Without its symmetric part, float32 can tell the poses of a nearly symmetric cell apart.
    middle = poses.mean(axis=0)
    fits = (theirs - middle).reshape(len(theirs), -1) @ (poses - middle).reshape(len(poses), -1).T
    return np.asarray(theirs - poses[fits.argmax(axis=1)])


def _is_compression(difference: Thumbnail, ours: np.void, theirs: np.void, contrast: float) -> bool:
    """JPEG's errors average out as an image shrinks. Those of resampling grow with its contrast."""
    shrunk_by = np.sqrt(min(ours["pixels"], theirs["pixels"])) / _SIDE
    # Colour photos have often been resampled more than once, and seldom look alike by chance.
    resamplings = 2 if ours["colour"] else ours["pixels"] != theirs["pixels"]
    tolerances = _TOLERANCES @ (1, 1 / shrunk_by, contrast * resamplings)
    spreads = difference.std(), cv2.blur(difference, (5, 5)).std()
    return bool((spreads <= tolerances).all())
