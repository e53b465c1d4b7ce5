"""The training memory of the screen and the segmenter, counted on one full-size image.

What they compute depends on the values, so they cannot run on fake tensors. They run in float32
instead, which takes more than the bfloat16 of a GPU.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn

from benchmarks.gpu.live_bytes import LiveBytes, drop_gradients
from benchmarks.gpu.stand_ins import random_dinov2, simulated_dataset
from pvdx.images.preprocess import Preprocessing
from pvdx.runs.session import Session
from pvdx.storage import Location
from ray_jobs.memory import LARGEST_SCREEN_INPUT
from revl.screen.backbones import read_architecture
from revl.screen.network import ScreenNetwork
from revl.screen.settings import ScreenSettings
from seg.training.data import TrainingData
from seg.training.trainer import Trainer

_COPIES_OF_A_WEIGHT = 4
"""Itself, its gradient and the optimiser's two moments."""


def training_bytes(job: str, recipe: Any) -> int:
    with TemporaryDirectory() as scratch:
        count = _screen if job == "screen" else _segmenter
        network, working = count(recipe, Path(scratch))
    weights = sum(weight.nbytes for weight in network.parameters())
    return _COPIES_OF_A_WEIGHT * weights + recipe.batch_size * working


def _screen(_: Any, scratch: Path) -> tuple[nn.Module, int]:
    name, config = read_architecture(random_dinov2(scratch, full_size=True))
    side = LARGEST_SCREEN_INPUT
    settings = ScreenSettings(
        architecture=name,
        config=config,
        height=side,
        width=side,
        preprocessing=Preprocessing(),
        head="attention",
    )
    network = drop_gradients(ScreenNetwork(settings, 8, scratch))
    with LiveBytes() as live:
        network(torch.zeros(1, 3, side, side)).logits.sum().backward()
    return network, live.take_peak()


def _segmenter(recipe: Any, scratch: Path) -> tuple[nn.Module, int]:
    dataset = simulated_dataset(scratch / "data", 6, recipe.tile, el_only=False)
    untrained = recipe.model.model_copy(update={"pretrained": False})
    one = recipe.model_copy(update={"batch_size": 1, "modality_dropout": 0, "model": untrained})
    trainer = Trainer(one, TrainingData(dataset, one), Session(Location.of(scratch), dataset))
    detector = drop_gradients(trainer.detector).train()
    with LiveBytes() as live:
        loss, _ = detector.parse_losses(detector(*trainer.batches[0], mode="loss"))
        loss.backward()
    return detector, live.take_peak()
