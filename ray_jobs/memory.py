"""The bytes that each worker of a training job needs. `make test-gpu` checks these estimates."""

import math
from collections.abc import Mapping
from typing import Any

from pvdx.domain import MODALITIES
from ray_jobs.recipe import Workers
from revl.memory import PROCESS, VlmSize

_RESNET_ACTIVATIONS = {18: 120, 34: 200, 50: 450, 101: 700}  # kept for backward, for each pixel
_RESNET_WEIGHTS = {18: 12e6, 34: 22e6, 50: 26e6, 101: 45e6}
_DETECTION_HEADS = 1.5  # activations for each pixel and channel of the pyramid
LARGEST_SCREEN_INPUT = 420


def worker_bytes(
    job: str,
    recipe: Any,
    layout: Mapping[str, Workers],
    model: VlmSize | None,
    card: int | None = None,
) -> dict[str, float]:
    """By role, on a card of `card` bytes. Empty if the job's reasoning `model` is unknown."""
    value_bytes = 2 if any(workers.gpus for workers in layout.values()) else 4
    if job == "screen":
        return {"workers": _screen_training(recipe, value_bytes)}
    if job == "seg":
        return {"workers": _segmenter_training(recipe, value_bytes)}
    if model is None:
        return {}
    value_bytes = 4 if recipe.precision == "float32" else value_bytes

    def needs(role: str, ranks: int) -> float:
        tokens = recipe.micro_tokens
        if tokens == "auto":
            tokens = model.tokens_that_fit(card or 0, recipe, ranks, value_bytes)
        if role == "rollout":  # vLLM takes its share whether it needs it or not
            share = recipe.gpu_share * (card or 0)
            return max(model.sampling(value_bytes), PROCESS + share)
        if role == "reference":
            return model.scoring(tokens, value_bytes)
        # The export runs the model in an engine. In RL it takes the room that the rollout had.
        exporting = model.sampling(value_bytes) if role == "workers" else 0
        return max(model.training(recipe, tokens, ranks, value_bytes), exporting)

    return {role: needs(role, workers.count) for role, workers in layout.items()}


def fullest_gpu(each: Mapping[str, float], layout: Mapping[str, Workers]) -> float:
    """Workers that take part of a GPU are spread over as few as will hold them."""
    sharing = {role: w for role, w in layout.items() if 0 < w.gpus < 1}
    shared_cards = max(1, math.ceil(sum(w.count * w.gpus for w in sharing.values())))
    shared = sum(each[role] * w.count for role, w in sharing.items()) / shared_cards
    return max([shared, *(each[role] for role, w in layout.items() if w.gpus)])


def _resnet_training(depth: int, pixels: float, value_bytes: int) -> float:
    """`pixels` are those of one worker's whole batch."""
    return 16 * _RESNET_WEIGHTS[depth] + pixels * _RESNET_ACTIVATIONS[depth] * value_bytes


def _screen_training(recipe: Any, value_bytes: int) -> float:
    """Any backbone but a ResNet-18 counts as a ResNet-101, which needs what DINOv2-small does."""
    side = recipe.size or LARGEST_SCREEN_INPUT
    pixels = recipe.batch_size / recipe.workers.count * side**2
    depth = 18 if "resnet18" in (recipe.backbone or "") else 101
    return PROCESS + _resnet_training(depth, pixels, value_bytes)


def _segmenter_training(recipe: Any, value_bytes: int) -> float:
    model, pixels = recipe.model, recipe.batch_size / recipe.workers.count * recipe.tile**2
    backbones = 1 if model.fusion == "early" else len(recipe.modalities or MODALITIES)
    heads = pixels * model.width * _DETECTION_HEADS * value_bytes
    # Any other network counts as a ResNet-50, which needs more than MobileNet or ConvNeXt-T.
    depth = {f"resnet{n}": n for n in _RESNET_WEIGHTS}.get(model.usual_network, 50)
    return PROCESS + backbones * _resnet_training(depth, pixels, value_bytes) + heads
