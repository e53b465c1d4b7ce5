"""Fitting the screen to its data: the input's size, and how much of the backbone learns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from pvdx.data.dataset import Sample
from pvdx.errors import PvdxError
from pvdx.images.preprocess import Preprocessing
from pvdx.taxonomy import Taxonomy
from revl.screen.network import ScreenNetwork
from revl.screen.recipe import ScreenRecipe
from revl.screen.settings import ScreenSettings

_LOOKED_AT = 128
_SIZE, _SIZE_FOR_SMALL_MARKS, _SMALL_MARK = 252, 420, 0.1
_MIRRORED_BELOW_PX = 128
_MANY_IMAGES = 5000
_TRANSFORMER_LR, _CNN_LR, _HEAD_LR = 1e-4, 3e-3, 2e-3
_FIRST_LAYER_SHARE = 0.2
"""Of a transformer's learning rate. Its early layers are general, and need little change."""


def fit_settings(
    architecture: str,
    config: dict[str, Any] | None,
    recipe: ScreenRecipe,
    taxonomy: Taxonomy,
    training: Sequence[Sample],
) -> ScreenSettings:
    some = training[:: 1 + len(training) // _LOOKED_AT]
    shapes = np.array([sample.picture().pixels.shape[:2] for sample in some])
    # The standard pose stands an oblong picture upright.
    shape = np.median(np.sort(shapes, axis=1), axis=0)[::-1]
    marks = [
        min(note.box[2] - note.box[0], note.box[3] - note.box[1]) / sides.max()
        for sample, sides in zip(some, shapes, strict=True)
        for note in sample.annotations
    ]
    size = recipe.size or _SIZE
    if not recipe.size and marks and np.median(marks) < _SMALL_MARK:
        size = min(_SIZE_FOR_SMALL_MARKS, max(_SIZE, shape.max()))
    shape *= min(size / math.sqrt(shape.prod()), recipe.enlarge)
    step = patch if (patch := (config or {}).get("patch_size", 0)) > 8 else 16
    if recipe.square:
        shape, step = np.full(2, shape.max()), 3 * step
    height, width = (step * max(math.ceil(32 / step), round(side / step)) for side in shape)
    mirror = height < _MIRRORED_BELOW_PX if recipe.mirror is None else recipe.mirror
    return ScreenSettings(
        architecture=architecture,
        config=config,
        height=height,
        width=width,
        preprocessing=Preprocessing(clahe=recipe.clahe, exposure=True),
        shallow=recipe.shallow,
        flips=taxonomy.flips if mirror else (),
        head="attention",
        pose_flips=taxonomy.flips,
        second_labels=any(len(sample.labels) > 1 for sample in training),
    )


def freeze(network: ScreenNetwork, recipe: ScreenRecipe, images: int) -> None:
    """Fine-tuning a transformer on few images spoils features that serve better as they are."""
    share = recipe.trained_share
    if share is None:
        share = not is_transformer(network) or bool(recipe.frozen) or images >= _MANY_IMAGES
    for weight, depth in _depths(network).items():
        weight.requires_grad_(depth > 1 - share)
    layers = dict(network.get_submodule("backbone.model").named_children())
    for name in recipe.frozen:
        if name not in layers:
            raise PvdxError(
                f"frozen: the backbone has no {name}, only {', '.join(layers)}. "
                "Name one of those, or give the backbone that you mean."
            )
        layers[name].requires_grad_(False)


def make_optimiser(
    network: ScreenNetwork, heads: nn.Module, recipe: ScreenRecipe
) -> torch.optim.Optimizer:
    decays_by_depth = is_transformer(network)
    lr = recipe.lr or (_TRANSFORMER_LR if decays_by_depth else _CNN_LR)
    alike = {(max(lr, _HEAD_LR), recipe.weight_decay): list(heads.parameters())}
    for weight, depth in _depths(network).items():
        if weight.requires_grad:
            share = _FIRST_LAYER_SHARE ** round(1 - depth, 1) if decays_by_depth else 1
            alike.setdefault((lr * share, recipe.weight_decay * (weight.ndim > 1)), []).append(
                weight
            )
    groups = [
        {"params": weights, "lr": rate, "weight_decay": decay}
        for (rate, decay), weights in alike.items()
    ]
    return torch.optim.AdamW(groups, fused=True)


def _depths(network: ScreenNetwork) -> dict[nn.Parameter, float]:
    """For each of the backbone's weights, the share of them all that lies up to its end."""
    weights = list(network.backbone.parameters())
    sizes = np.cumsum([weight.numel() for weight in weights])
    return dict(zip(weights, (sizes / sizes[-1]).tolist(), strict=True))


def is_transformer(network: nn.Module) -> bool:
    """ConvNeXt counts too: like them it has no batch norm, and wants a low learning rate."""
    return not any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
