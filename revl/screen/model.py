"""The trained screen, whose network runs on torch or on ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pvdx.domain import Picture
from pvdx.model_card import ModelCard
from pvdx.models.calibration import calibrated
from pvdx.models.interfaces import Prediction
from pvdx.models.ood import KnownFeatures
from revl.screen.settings import ScreenSettings

if TYPE_CHECKING:
    from revl.screen.network import TorchNetwork

# On a CPU, a batch is fastest while its activations stay in the cache.
_PIXELS_AT_ONCE = {"cpu": 2**17, "cuda": 2**22}


class ScreenArrays(NamedTuple):
    """A `ScreenOutput` for each picture. The evidence is that of the standard pose."""

    logits: NDArray[np.float32]
    presence: NDArray[np.float32]
    evidence: NDArray[np.float32]
    means: NDArray[np.float32]


class Network(Protocol):
    @property
    def device_type(self) -> str: ...

    def infer(self, planes: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """The fields of a `ScreenOutput`."""
        ...


class Screen[N: Network]:
    def __init__(self, network: N, card: ModelCard, known: KnownFeatures | None = None) -> None:
        self.network, self.card, self.known = network, card, known
        self.settings = ScreenSettings.parse(card.settings, "The screen's card")

    @staticmethod
    def load(folder: Path, device: str = "cpu") -> "Screen[TorchNetwork]":
        from revl.screen.network import load_network

        card = ModelCard.read(folder)
        return Screen(load_network(folder, card, device), card, Screen.read_known(folder, card))

    @staticmethod
    def read_known(folder: Path, card: ModelCard) -> KnownFeatures | None:
        is_format_1 = ScreenSettings.parse(card.settings, folder).head == "timm"
        return None if is_format_1 else KnownFeatures.read(folder)

    def run(self, pictures: Sequence[Picture]) -> ScreenArrays:
        settings, at_once = self.settings, _PIXELS_AT_ONCE[self.network.device_type]
        size = max(1, at_once // (settings.height * settings.width))
        batches = []
        for start in range(0, len(pictures), size):
            posed = (settings.pose(picture)[1] for picture in pictures[start : start + size])
            batches.append(self._forward(np.stack([settings.input(each) for each in posed])))
        return ScreenArrays(*map(np.concatenate, zip(*batches, strict=True)))

    def decide(self, pictures: Sequence[Picture]) -> list[Prediction]:
        if not pictures:
            return []
        taxonomy, outputs, predictions = self.card.taxonomy, self.run(pictures), []
        rows = zip(pictures, outputs.logits, outputs.presence, outputs.means, strict=True)
        for picture, logits, presence, means in rows:
            label = taxonomy.names[logits.argmax()]
            present = [taxonomy.names[n] for n in np.flatnonzero(presence > 0)]
            others = {*present} - {label, taxonomy.clean} if self.settings.second_labels else ()
            predictions.append(
                Prediction(
                    label=label,
                    other_labels=tuple(sorted(others)),
                    probabilities=calibrated(self.card, logits),
                    unjudged=self.known.objection(means, picture.modality) if self.known else None,
                )
            )
        return predictions

    def evidence(self, pictures: Sequence[Picture]) -> NDArray[np.float32]:
        """The probability of each class at each place of each picture, in its standard pose."""
        return expit(self.run(pictures).evidence)

    def _forward(self, inputs: NDArray[np.float32]) -> ScreenArrays:
        axes = self.settings.flip_axes
        views = [inputs, np.flip(inputs, tuple(axes))] if axes else [inputs]
        logits, presence, evidence, means = (
            output.reshape(len(views), len(inputs), *output.shape[1:])
            for output in self.network.infer(np.concatenate(views))
        )
        return ScreenArrays(logits.mean(0), presence.mean(0), evidence[0], means[0])
