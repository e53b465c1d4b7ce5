"""Whether an image is of a kind that a segmenter learnt from. Others are neither clean nor not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Modality, Pixels
from pvdx.models.ood import KnownFeatures, unusable

SIDE = 128
"""Images are shrunk to this for the test, which so costs little beside the detection."""
_MARGIN, _LEAST_LIMIT = 1.25, 0.01
"""A ResNet's pooled features are never negative, so all images lie close together."""
_BLACK = 16


def is_black(pixels: Pixels) -> bool:
    return bool(pixels[::8, ::8].mean() < _BLACK)


@dataclass(frozen=True)
class KnownImages:
    """The features of each modality's training images. The first release stored none."""

    features: Mapping[Modality, KnownFeatures] = field(default_factory=dict)
    black_is_a_defect: bool = False
    """Some datasets label a wholly black image as a dead cell, which the model may then say too."""

    @staticmethod
    def fit_features(
        pooled: NDArray[np.float32], groups: Sequence[str], not_pv: NDArray[np.float32]
    ) -> KnownFeatures:
        return KnownFeatures.fit(pooled, groups, not_pv, _MARGIN, _LEAST_LIMIT)

    @classmethod
    def read(cls, folder: Path, modalities: Sequence[Modality], black_is_a_defect: bool) -> Self:
        features = {m: KnownFeatures.read(folder, f"known-{m}") for m in modalities}
        return cls(features, black_is_a_defect)

    def write(self, folder: Path) -> None:
        for modality, features in self.features.items():
            features.write(folder, f"known-{modality}")

    def objection(
        self, pixels: Pixels, pooled: NDArray[np.float32], modality: Modality
    ) -> str | None:
        if reason := unusable(pixels):
            is_dead = self.black_is_a_defect and modality == "el" and is_black(pixels)
            return None if is_dead else reason
        known = self.features.get(modality)
        return known.objection(pooled, modality) if known else None
