"""The built-in recipes with random weights and simulated images, for a machine with no network.

On a GPU everything has its real size. Without one it is tiny, which only shows that the code runs.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock

from benchmarks.reasoning.random_models import qwen3, qwen25, save_random, untrained_card
from pvdx import simulate
from pvdx.data.dataset import Dataset
from pvdx.data.writer import write_dataset
from pvdx.schema import Strict
from ray_jobs.recipe import Workers, load_recipe
from revl.memory import GIB
from revl.rl.recipe import PpoRecipe, RlooRecipe
from revl.screen.recipe import ScreenRecipe
from revl.sft.recipe import SftRecipe
from seg.training.recipe import SegRecipe
from train_core.device import release_memory

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
CARDS = {"gpu": ("L40S", int(44.5 * GIB)), "paper": ("A100", int(39.5 * GIB))}
"""The card that cluster.yaml gives each recipe, and the bytes that a program can have of it."""

BLUEPRINTS = {"Qwen/Qwen3-VL-2B-Instruct": qwen3, "Qwen/Qwen2.5-VL-3B-Instruct": qwen25}
TILE = 672 if ON_GPU else 56


class _OneGroup(Strict):
    workers: Workers = Workers()


class _RlGroups(Strict):
    actor: Workers = Workers()
    reference: Workers = Workers()
    rollout: Workers = Workers()


class _Screen(ScreenRecipe, _OneGroup): ...


class _Seg(SegRecipe, _OneGroup): ...


class _Rsft(SftRecipe, _OneGroup): ...


class _Rloo(RlooRecipe, _RlGroups): ...


class _Ppo(PpoRecipe, _RlGroups):
    critic: Workers = Workers()


_JOBS: dict[str, Any] = {"screen": _Screen, "seg": _Seg, "rsft": _Rsft, "rloo": _Rloo, "ppo": _Ppo}


@dataclass(frozen=True)
class BuiltIn:
    """A job's built-in recipe. Its class in `ray_jobs.train` would import Ray."""

    recipe: Any
    layout: dict[str, Workers]
    base_model: str
    """The reasoning model that the recipes of this name start from."""

    @classmethod
    def read(cls, job: str, name: str, *overrides: str) -> Self:
        recipe = load_recipe(_JOBS[job], job, name, overrides)
        model = recipe.model if job == "rsft" else cls.read("rsft", name).base_model
        return cls(
            recipe, {role: each for role, each in recipe if isinstance(each, Workers)}, model
        )


def random_vlm(name: str, cache: Path) -> Path:
    """A model folder of the shape of the published model `name`. Processes may share `cache`."""
    folder = cache / name.partition("/")[2]
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            draft, dtype = cache / f"{folder.name}.draft", torch.bfloat16
            with torch.device(DEVICE):
                save_random(draft, BLUEPRINTS[name](full_size=ON_GPU), dtype)
            untrained_card(simulate.taxonomy(el_only=True), image_size=TILE).write(draft)
            draft.rename(folder)
            release_memory()
    return folder


def random_dinov2(folder: Path, full_size: bool = ON_GPU) -> Path:
    from transformers import Dinov2Config, Dinov2Model

    layers = 12 if full_size else 1
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, num_hidden_layers=layers)
    Dinov2Model(config).save_pretrained(folder)
    return folder


def simulated_dataset(folder: Path, count: int, side: int = 256, el_only: bool = True) -> Dataset:
    """Every third image is for validation."""
    drawn = simulate.samples(count, size=side, el_only=el_only)
    samples = [replace(s, split="train" if n % 3 else "val") for n, s in enumerate(drawn)]
    taxonomy = simulate.taxonomy(el_only=el_only)
    return write_dataset(folder, samples, taxonomy=taxonomy, unit="cell", provenance="simulated")
