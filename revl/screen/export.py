"""The end of a screen's training: calibration, the features that it knows, and its files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file

from pvdx.data.dataset import Dataset, Sample
from pvdx.domain import Picture
from pvdx.models.calibration import Labels, calibrate
from pvdx.models.ood import NOT_PV_IMAGES, KnownFeatures
from pvdx.models.probe import fit_linear, held_out_logits
from pvdx.simulate.not_pv import not_pv
from revl.screen.model import Screen, ScreenArrays
from revl.screen.recipe import ScreenRecipe
from revl.screen.settings import WEIGHTS
from revl.screen.sizing import is_transformer

_AT_ONCE, _KNOWN_IMAGES, _PROBED_IMAGES = 64, 512, 20_000
_COARSE_BELOW_PX = 128
# A margin over the known images' own distances, and the least limit. Cells from another camera lie
# up to 0.3 from a transformer's known features. A CNN's features all point more nearly one way.
_OOD_LIMITS = {"transformer": (1.5, 0.3), "cnn": (1.25, 0.1)}


def export_screen(screen: Screen, dataset: Dataset, recipe: ScreenRecipe, folder: Path) -> None:
    network, card = screen.network, screen.card
    if recipe.float16:  # so that it is calibrated as it will be stored
        network.half().float()
    is_probe = not any(w.requires_grad for w in network.get_submodule("backbone").parameters())
    training = spread_over(dataset.samples("train"), _PROBED_IMAGES if is_probe else _KNOWN_IMAGES)
    held_out = spread_over(dataset.samples("val"), _PROBED_IMAGES)
    samples = [*training, *held_out]
    outputs = run_on(screen, samples)
    logits: NDArray[np.floating] = outputs.logits[len(training) :]
    if is_probe:
        labels, classes = label_numbers(screen, samples), len(card.taxonomy.names)
        layer = fit_linear(outputs.pooled[: len(training)], labels[: len(training)], classes)
        weights = {"weight": torch.tensor(layer[:, :-1]), "bias": torch.tensor(layer[:, -1])}
        network.get_submodule("head.classifier").load_state_dict(weights)
        logits = outputs.pooled[len(training) :] @ layer[:, :-1].T + layer[:, -1]
        # Calibrating on every group that is not in the test, no single odd fold can mislead it.
        crossed = held_out_logits(outputs.pooled, labels, [s.group for s in samples], classes)
        if crossed is not None:
            held_out, logits = samples, crossed

    limits = _OOD_LIMITS["transformer" if is_transformer(network) else "cnn"]
    others = screen.run(_drawn_like(samples)).means
    groups, is_coarse = [s.group for s in samples], screen.settings.height < _COARSE_BELOW_PX
    KnownFeatures.fit(outputs.means, groups, others, *limits, is_coarse).write(folder)
    state = {name: weight.contiguous() for name, weight in network.state_dict().items()}
    if recipe.float16:
        state = {name: w.half() if w.is_floating_point() else w for name, w in state.items()}
    save_file(state, folder / WEIGHTS)
    calibrate(card, folder, held_out, logits, recipe.miss_rate).write(folder)


def _drawn_like(samples: Sequence[Sample]) -> list[Picture]:
    """Pictures without PV, of these samples' sizes and modalities."""
    rng = np.random.default_rng(0)
    pictures = (sample.picture() for sample in spread_over(samples, NOT_PV_IMAGES))
    return [not_pv(picture.pixels.shape[:2], picture.modality, rng) for picture in pictures]


def spread_over(samples: Sequence[Sample], most: int) -> Sequence[Sample]:
    return samples[:: max(1, -(-len(samples) // most))]


def run_on(screen: Screen, samples: Sequence[Sample]) -> ScreenArrays:
    screen.network.eval()
    chunks = (samples[start : start + _AT_ONCE] for start in range(0, len(samples), _AT_ONCE))
    outputs = [screen.run([sample.picture() for sample in chunk]) for chunk in chunks]
    return ScreenArrays(*map(np.concatenate, zip(*outputs, strict=True)))


def label_numbers(screen: Screen, samples: Sequence[Sample]) -> Labels:
    return np.array([screen.card.taxonomy.names.index(sample.label) for sample in samples])
