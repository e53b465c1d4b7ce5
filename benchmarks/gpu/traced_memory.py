"""A recipe's peak GPU memory, counted without a GPU.

The reasoning model runs at full size on fake tensors, which have shapes but no values. ZeRO-3 does
not run on them, so a sharded worker's share of the weights and the optimiser is worked out instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch._subclasses import FakeTensorMode
from transformers import AutoModelForImageTextToText

from benchmarks.gpu.image_models import training_bytes
from benchmarks.gpu.live_bytes import LiveBytes, drop_gradients
from benchmarks.gpu.stand_ins import BLUEPRINTS, CARDS, BuiltIn
from benchmarks.reasoning.random_models import untrained_card
from pvdx.domain import Picture
from pvdx.taxonomy import Taxonomy
from ray_jobs.memory import worker_bytes
from revl.engines.packed import BUDGETS, PackedEngine
from revl.memory import DEFAULT_MODELS, GIB, LOGITS_AT_ONCE, PIXELS_AT_ONCE, PROCESS, held_bytes
from revl.model import attention
from revl.model.loading import unfreeze
from revl.model.policy import Policy, Row
from revl.prompts import Codec, Prompt
from train_core.learner import trainable

_TILE, _ANSWER_TOKENS = 672, 300


def run(job: str = "rsft", recipe: str = "gpu") -> dict[str, object]:
    """--job is screen, seg, rsft, rloo or ppo. A critic counts as the actor's network."""
    built_in, (card, room) = BuiltIn.read(job, recipe), CARDS[recipe]
    if job in ("screen", "seg"):
        card, room = CARDS["gpu"]
        peak = PROCESS + training_bytes(job, built_in.recipe)
        (estimate,) = worker_bytes(job, built_in.recipe, built_in.layout, None).values()
        return {
            "card": f"{card} of {room / GIB:.1f} GiB",
            "peak_gib": {"workers": round(peak / GIB, 1)},
            "estimate_gib": {"workers": round(estimate / GIB, 1)},
        }
    settings, size, layout = built_in.recipe, DEFAULT_MODELS[built_in.base_model], built_in.layout
    if (tokens := settings.micro_tokens) == "auto":
        tokens = size.tokens_that_fit(room, settings, 1, 2)
    codec = _codec(built_in.base_model)
    prompts = [codec.prompt(Picture(np.full((8, 8), n, np.uint8), "el")) for n in range(64)]
    with _as_on_a_gpu(), FakeTensorMode(allow_non_fake_inputs=True), LiveBytes() as live:
        policy = _policy(codec)
        weights, rows = live.now, _one_pass(prompts, tokens)
        with torch.no_grad():
            policy(rows, 1.0)
        peaks: dict[str, float] = {"reference": live.take_peak()}
        engine = PackedEngine(policy, BUDGETS["cuda"])
        with torch.no_grad():
            policy([Row(prompt, codec.looks[:1]) for prompt in prompts[:18]])
        exporting = live.take_peak()
        del engine
        working, trained = _training(policy, settings, rows, live)
    for role in layout.keys() - {"reference", "rollout"}:
        held = held_bytes(weights // 2, trained, settings.offload, layout[role].count, 2)
        peaks[role] = held + working
    estimates = worker_bytes(job, settings, layout, size, room)
    return {
        "card": f"{card} of {room / GIB:.1f} GiB",
        "peak_gib": {r: round((PROCESS + peaks[r]) / GIB, 1) for r in layout if r in peaks},
        "export_gib": round((PROCESS + exporting) / GIB, 1),
        "estimate_gib": {role: round(each / GIB, 1) for role, each in estimates.items()},
    }


def _training(policy: Policy, recipe: Any, rows: list[Row], live: LiveBytes) -> tuple[int, int]:
    """The bytes that one pass needs beyond weights and gradients, and how many weights learn."""
    # Fake modules cannot be converted. Adapters so stay in float32, as the learner wants them.
    with patch.object(torch.nn.Module, "to", lambda module, *_, **__: module):
        unfreeze(policy.network, policy.parts, recipe, 0)
    policy.tuning, weights = recipe, trainable(policy).values()
    drop_gradients(policy)
    live.take_peak()
    before = live.now
    policy.train()(rows, 1.0).log_probs.sum().backward()
    return live.take_peak() - before, sum(weight.numel() for weight in weights)


def _codec(model: str) -> Codec:
    with TemporaryDirectory() as folder:
        for part in BLUEPRINTS[model](full_size=True):
            part.save_pretrained(folder)
        return Codec(Path(folder), untrained_card(Taxonomy.load("revl8"), image_size=_TILE))


def _policy(codec: Codec) -> Policy:
    functions = (codec.family.attention or {}) | {"text_config": attention.PACKED}
    options = {"dtype": torch.bfloat16, "attn_implementation": functions}
    return Policy(AutoModelForImageTextToText.from_config(codec.family.config, **options), codec)


def _one_pass(prompts: list[Prompt], tokens: int) -> list[Row]:
    """Each row has an image of its own, so that they share nothing but the instruction."""
    own = len(prompts[0].ids) - prompts[0].image.start + _ANSWER_TOKENS
    return [Row(prompt, (1,) * _ANSWER_TOKENS) for prompt in prompts[: tokens // own]]


@contextmanager
def _as_on_a_gpu() -> Iterator[None]:
    """Backward needs fake tensors to be on the CPU, so give it the GPU's kernels and sizes."""
    with (
        patch.object(attention, "has_flash_attention", lambda _: True),
        patch.dict(LOGITS_AT_ONCE, cpu=LOGITS_AT_ONCE["cuda"]),
        patch.dict(PIXELS_AT_ONCE, cpu=PIXELS_AT_ONCE["cuda"]),
    ):
        yield
