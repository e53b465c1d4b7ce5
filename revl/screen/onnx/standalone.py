"""One ONNX file that takes an image's pixels and gives calibrated probabilities."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pvdx.domain import Modality, Picture
from pvdx.errors import PvdxError
from pvdx.images.pose import without_palette
from pvdx.images.preprocess import IMAGENET
from pvdx.models.cascade import DecisionRule
from pvdx.models.ood import NEAREST
from pvdx.onnx_runtime import open_session
from revl.screen.model import Screen
from revl.screen.network import TorchNetwork
from revl.screen.onnx import pixels
from revl.screen.onnx.tracing import trace

_INPUT = "image"
_MOST_DIFFERENCE = 0.02
"""Between the two probabilities of a typical image. OpenCV rounds grey levels in its own way."""


@dataclass(frozen=True)
class Agreement:
    """Of the file on ONNX Runtime with the screen on torch."""

    images: int
    same_label: int
    median_difference: float
    largest_difference: float


class StandaloneScreen(nn.Module):
    def __init__(self, screen: Screen[TorchNetwork], modality: Modality) -> None:
        super().__init__()
        self.network, self._screen, self._modality = screen.network, screen, modality

    @property
    def output_names(self) -> list[str]:
        known, second_labels = self._screen.known, self._screen.settings.second_labels
        has = {"presence": second_labels, "distance": known, "not_pv": known}
        return ["probabilities", *filter(has.get, has)]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        screen, planes = self._screen, self.planes(image)[None]
        axes = screen.settings.flip_axes
        output = self.network(torch.cat([planes, planes.flip(axes)]) if axes else planes)
        results = {
            "probabilities": (output.logits.mean(0) / screen.card.calibration.temperature).softmax(
                0
            ),
            "presence": output.presence.mean(0).sigmoid(),
        }
        if screen.known:
            known, boundary = map(torch.from_numpy, (screen.known.known, screen.known.boundary))
            means = output.means[:1]
            similarity = nn.functional.normalize(means) @ known.t()
            results["distance"] = 1 - similarity.topk(min(NEAREST, len(known)))[0].mean(1)
            results["not_pv"] = (means * boundary[:-1]).sum(1) + boundary[-1]
        return tuple(results[name] for name in self.output_names)

    def planes(self, image: Tensor) -> Tensor:
        """`ScreenSettings.pose` and `input`, apart from undoing a false-colour palette."""
        settings, is_el = self._screen.settings, self._modality == "el"
        size, preprocessing = (settings.height, settings.width), settings.preprocessing
        image = image.permute(2, 0, 1).float()
        image = pixels.grey(image) if is_el else image
        if settings.pose_flips is None:
            image = pixels.resize(image, *size)
        else:
            image = pixels.pose_and_resize(image, settings.pose_flips, *size)
        image = image.reshape(1 if is_el else 3, *size)
        image = pixels.expose(image) if is_el and preprocessing.exposure else image
        image = pixels.clahe(image, *size) if is_el and preprocessing.clahe else image
        moments = preprocessing.moments.get(self._modality, IMAGENET)
        mean, std = torch.tensor([moments.mean, moments.std])[..., None, None]
        return (image / 255 - mean) / std


def standalone_graph(
    folder: Path, modality: Modality, pictures: Sequence[Picture]
) -> tuple[bytes, Agreement]:
    """The graph of the screen in `folder`, once it has been checked on `pictures`."""
    screen = Screen.load(folder)
    module, example = StandaloneScreen(screen, modality), torch.zeros(50, 60, 3, dtype=torch.uint8)
    sizes = {_INPUT: {0: "height", 1: "width"}}
    model = onnx.load_from_string(trace(module, example, _INPUT, module.output_names, sizes))
    onnx.helper.set_model_props(model, {"pvdx": json.dumps(_facts(screen, folder, modality))})
    graph: bytes = model.SerializeToString()
    agreement = _compare(graph, screen, pictures)
    if not agreement.median_difference <= _MOST_DIFFERENCE:
        raise PvdxError(
            "The ONNX graph does not give the screen's results: its probabilities are typically "
            f"{agreement.median_difference:.3f} off. Nothing was written."
        )
    return graph, agreement


def _facts(screen: Screen[TorchNetwork], folder: Path, modality: Modality) -> dict[str, object]:
    card, limits = screen.card, DecisionRule([screen.card], [folder]).policy
    return {
        "format_version": 1,
        "classes": card.taxonomy.names,
        "clean": card.taxonomy.clean,
        "modality": modality,
        "clean_above": limits.clean_above,
        "review_below": limits.review_below,
        "most_distance": screen.known and screen.known.limit,
        **card.model_dump(
            include={"unit", "version", "dataset_fingerprint", "provenance", "credit"}
        ),
    }


def _compare(graph: bytes, screen: Screen[TorchNetwork], pictures: Sequence[Picture]) -> Agreement:
    session = open_session(graph)
    pictures = [Picture(without_palette(picture), picture.modality) for picture in pictures]
    images = (np.dstack([p.pixels] * 3) if p.pixels.ndim == 2 else p.pixels for p in pictures)
    ours = np.array([session.run(["probabilities"], {_INPUT: image})[0] for image in images])
    theirs = np.array([[*found.probabilities.values()] for found in screen.decide(pictures)])
    differences = np.abs(ours - theirs).max(axis=1)
    return Agreement(
        images=len(pictures),
        same_label=int((ours.argmax(1) == theirs.argmax(1)).sum()),
        median_difference=float(np.median(differences)),
        largest_difference=float(differences.max()),
    )
