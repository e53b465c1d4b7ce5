"""The end of a screen's training: calibration, the features that it knows, and its files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import save_file

from pvdx.data.dataset import Dataset, Sample
from pvdx.domain import Picture
from pvdx.models.calibration import Labels, calibrate
from pvdx.models.ood import NOT_PV_IMAGES, KnownFeatures
from pvdx.simulate.not_pv import not_pv
from revl.screen.model import Screen, ScreenArrays
from revl.screen.recipe import ScreenRecipe
from revl.screen.settings import WEIGHTS
from revl.screen.sizing import is_transformer

_AT_ONCE, _KNOWN_IMAGES, _CALIBRATED_IMAGES = 64, 512, 20_000
_COARSE_BELOW_PX = 128
# A margin over the known images' own distances, and the least limit. Cells from another camera lie
# up to 0.3 from a transformer's known features. A CNN's features all point more nearly one way.
_OOD_LIMITS = {"transformer": (1.5, 0.3), "cnn": (1.25, 0.1)}


def export_screen(
    screen: Screen,
    dataset: Dataset,
    recipe: ScreenRecipe,
    folder: Path,
    crossed: tuple[NDArray[np.float32], NDArray[np.float32]] | None = None,
) -> None:
    """`crossed` holds every training image's cross-validated logits, and its mean features."""
    network, card = screen.network, screen.card
    if recipe.float16:  # so that it is calibrated as it will be stored
        network.half().float()
    training = dataset.samples("train")
    validation = spread_over(dataset.samples("val"), _CALIBRATED_IMAGES)
    samples = [*(training if crossed else spread_over(training, _KNOWN_IMAGES)), *validation]
    results = [crossed] if crossed else []
    if unseen := validation if crossed else samples:
        outputs = run_on(screen, unseen)
        results.append((outputs.logits, outputs.means))
    logits, means = map(np.concatenate, zip(*results, strict=True))
    first_held_out = 0 if crossed else len(samples) - len(validation)
    held_out, logits = samples[first_held_out:], logits[first_held_out:]

    limits = _OOD_LIMITS["transformer" if is_transformer(network) else "cnn"]
    others = screen.run(_drawn_like(samples)).means
    groups, is_coarse = [s.group for s in samples], screen.settings.height < _COARSE_BELOW_PX
    KnownFeatures.fit(means, groups, others, *limits, is_coarse).write(folder)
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


def spread_over[T](samples: Sequence[T], most: int) -> Sequence[T]:
    return samples[:: max(1, -(-len(samples) // most))]


def run_on(screen: Screen, samples: Sequence[Sample]) -> ScreenArrays:
    screen.network.eval()
    chunks = (samples[start : start + _AT_ONCE] for start in range(0, len(samples), _AT_ONCE))
    outputs = [screen.run([sample.picture() for sample in chunk]) for chunk in chunks]
    return ScreenArrays(*map(np.concatenate, zip(*outputs, strict=True)))


def label_numbers(screen: Screen, samples: Sequence[Sample]) -> Labels:
    return np.array([screen.card.taxonomy.names.index(sample.label) for sample in samples])
