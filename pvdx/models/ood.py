"""Out-of-distribution (OOD) tests: whether a picture is of a kind that a model can judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from pvdx.domain import Modality, Pixels
from pvdx.errors import PvdxError
from pvdx.models.probe import fit_linear

_SAMPLED_SIDE = 64
_BLANK_SPREAD, _SATURATED_SHARE, _RAMP_BEND = 1.5, 0.9, 0.005
_MOST_KNOWN, NEAREST = 256, 3
NOT_PV_IMAGES = 256
_SURELY_NOT_PV = 2.0
"""In log-odds. A shattered cell is a little like the drawn shapes, and must still be judged."""
_KNOWN_SHARE, _ENOUGH_FOR_A_QUANTILE = 0.995, 400


def unusable(pixels: Pixels) -> str | None:
    """Why no model could judge these pixels, if there is such a reason."""
    stride = max(1, min(pixels.shape[:2]) // _SAMPLED_SIDE)
    sparse = pixels[::stride, ::stride]
    if np.mean(sparse >= 253) > _SATURATED_SHARE:
        return "The image is overexposed."
    if sparse.std(axis=(0, 1)).max() < _BLANK_SPREAD:
        return "The image is blank."
    if _is_a_ramp(sparse):
        return "The image shows only an even gradient."
    return None


def _is_a_ramp(pixels: Pixels) -> bool:
    levels = np.atleast_3d(pixels[::4, ::4]).mean(axis=2, dtype=np.float32)
    bends = (np.abs(np.diff(levels, 2, axis)) for axis in (0, 1))
    return all(bend.size and bend.mean() < _RAMP_BEND * np.ptp(levels) for bend in bends)


def unlike_training(modality: Modality) -> str:
    return (
        f"The image is unlike the {modality.upper()} images that the model was trained on. "
        "It may show no PV, or come from another kind of camera."
    )


@dataclass(frozen=True)
class KnownFeatures:
    """A model's features of the images that it knows.

    A picture is refused if it is far from them all, or is more like drawn pictures without PV.
    """

    known: NDArray[np.float32]
    """Unit vectors."""
    limit: float
    """The greatest cosine distance to the nearest of them that is still judged."""
    boundary: NDArray[np.float32]
    """A linear classifier's weights, and last its bias. It is positive where there is no PV."""

    @classmethod
    def fit(
        cls,
        pooled: NDArray[np.float32],
        groups: Sequence[str],
        not_pv: NDArray[np.float32],
        margin: float,
        least_limit: float,
        is_coarse: bool = False,
    ) -> Self:
        """The limit follows from how far known images lie from those of other groups.

        `is_coarse` says that the model sees so few pixels that distance tells little.
        """
        features = _unit(pooled)
        kept = _most_varied(features)
        similarity, names = features @ features[kept].T, np.array(groups)
        if len(set(groups)) > NEAREST:
            similarity[names[:, None] == names[kept]] = -1
        usual = float(np.quantile(_distance(similarity), 0.99))
        labels = np.repeat([0, 1], [len(pooled), len(not_pv)])
        pv, other = fit_linear(np.vstack([pooled, not_pv]), labels, 2).astype(np.float32)
        boundary, start = other - pv, _SURELY_NOT_PV
        if is_coarse and len(pooled) >= _ENOUGH_FOR_A_QUANTILE:
            start = min(start, np.quantile(pooled @ boundary[:-1] + boundary[-1], _KNOWN_SHARE))
        boundary[-1] -= start
        return cls(features[kept], max(least_limit, margin * usual), boundary)

    @classmethod
    def read(cls, folder: Path, name: str = "known") -> Self:
        file = folder / f"{name}.safetensors"
        try:
            stored = load_file(file)
            known, limit = stored["known"].astype(np.float32), stored["limit"].item()
            return cls(known, limit, stored["boundary"])
        except (OSError, SafetensorError, KeyError):
            raise PvdxError(f"{file} is missing or damaged. Copy it again.") from None

    def write(self, folder: Path, name: str = "known") -> None:
        stored = {"known": self.known.astype(np.float16), "limit": np.array([self.limit])}
        save_file(stored | {"boundary": self.boundary}, folder / f"{name}.safetensors")

    def distance(self, pooled: NDArray[np.float32]) -> NDArray[np.float32]:
        return _distance(_unit(pooled) @ self.known.T)

    def not_pv(self, pooled: NDArray[np.float32]) -> NDArray[np.float32]:
        """Above zero, a picture is taken to show no PV."""
        return pooled @ self.boundary[:-1] + self.boundary[-1]

    def objection(self, pooled: NDArray[np.float32], modality: Modality) -> str | None:
        is_known = self.distance(pooled) <= self.limit and self.not_pv(pooled) <= 0
        return None if is_known else unlike_training(modality)


def _unit(features: NDArray[np.float32]) -> NDArray[np.float32]:
    return features / np.linalg.norm(features, axis=-1, keepdims=True).clip(1e-9)


def _distance(similarity: NDArray[np.float32]) -> NDArray[np.float32]:
    return 1 - np.sort(similarity, axis=-1)[..., -NEAREST:].mean(axis=-1)


def _most_varied(features: NDArray[np.float32]) -> list[int]:
    """Each is the farthest from those before it, so that rare defects stay known too."""
    kept, nearest = [0], features @ features[0]
    while len(kept) < min(_MOST_KNOWN, len(features)):
        kept.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, features @ features[kept[-1]])
    return kept
