"""The first stage of SFT and RSFT: learning to see, without the language model.

A screen is trained on the same data. It says where the evidence lies in images that have only a
class, and for a SmolVLM its backbone also becomes the vision tower.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoProcessor

from pvdx.data.dataset import Sample
from pvdx.errors import PvdxError
from pvdx.images.preprocess import IMAGENET
from pvdx.model_card import CARD, ModelCard, find_model
from pvdx.models.calibration import Labels
from pvdx.models.probe import fit_linear
from pvdx.runs.pinning import version_of
from pvdx.runs.session import Session, StepReport
from pvdx.storage import Location
from revl.screen import Screen
from revl.screen.backbones import Dinov2Backbone
from revl.screen.export import label_numbers
from revl.screen.model import ScreenArrays
from revl.screen.training import train_screen
from revl.sft.recipe import SftRecipe
from train_core.ranks import summed

_TRIAL_STEPS, _REPORT_EVERY = 100, 10
_MOST_TOKENS = 25
_TOWER, _CONNECTOR = "model.vision_model.", "model.connector.modality_projection.proj.weight"
_WORDS = "model.text_model.embed_tokens.weight"


@dataclass(frozen=True)
class ScreenedSamples:
    """Training images with the screen's outputs for them."""

    samples: Sequence[Sample]
    outputs: ScreenArrays


def trained_screen(recipe: SftRecipe, session: Session) -> Location | None:
    """The model folder of the run's screen, which is trained here unless it is given or done."""
    if isinstance(recipe.screen, str):
        card = ModelCard.read(given := find_model(recipe.screen))
        if (card.kind, card.dataset_fingerprint) != ("screen", session.dataset.info.fingerprint):
            raise PvdxError(f"screen={recipe.screen} is not a screen trained on this dataset.")
        return given
    if not (settings := recipe.screen):
        return None
    version = version_of(settings.model_dump(mode="json"), session.dataset.info.fingerprint)
    out = session.out / "screen" / version
    if recipe.steps and recipe.steps < _TRIAL_STEPS and not settings.steps:
        settings = settings.model_copy(update={"steps": recipe.steps})

    def report(screen: StepReport) -> None:
        """As step 0, since the run's own steps are the language model's."""
        if session.on_report and screen.step % _REPORT_EVERY == 0:
            metrics = {"step": screen.step, "steps": screen.total, **screen.metrics}
            session.on_report(StepReport(0, 1, {f"screen_{k}": v for k, v in metrics.items()}))

    if summed([(out / "model" / CARD).is_file()])[0] < session.world_size:
        train_screen(
            settings, replace(session, out=out, version=version, start_from=None, on_report=report)
        )
        summed([0])  # the others wait for rank 0 to write it
    return out / "model"


def can_be_tower(screen: Screen, base: Path) -> bool:
    is_smolvlm = json.loads((base / "config.json").read_bytes())["model_type"] == "idefics3"
    is_square = screen.settings.height == screen.settings.width
    return is_smolvlm and is_square and isinstance(screen.network.backbone, Dinov2Backbone)


def write_with_tower(base: Path, screen: Screen, seen: ScreenedSamples, out: Path) -> None:
    """Write the SmolVLM in `base` with the screen's backbone as its tower, as a plain model."""
    vit = screen.network.get_submodule("backbone.model")
    config = json.loads((base / "config.json").read_bytes())
    patch = vit.patch_embed.patch_size[0]
    grid = screen.settings.height // patch
    scale = next(
        n for n in range(1, grid + 1) if grid % n == 0 and (grid // n) ** 2 <= _MOST_TOKENS
    )
    config["scale_factor"] = scale
    config["vision_config"] |= {
        "hidden_size": vit.embed_dim,
        "intermediate_size": vit.blocks[0].mlp.fc1.out_features,
        "num_hidden_layers": len(vit.blocks),
        "num_attention_heads": vit.blocks[0].attn.num_heads,
        "hidden_act": "gelu",
        "layer_norm_eps": vit.norm.eps,
        "image_size": screen.settings.height,
        "patch_size": patch,
    }
    (out / "config.json").write_text(json.dumps(config))
    processor = AutoProcessor.from_pretrained(base)
    processor.image_processor.image_mean = list(IMAGENET.mean)
    processor.image_processor.image_std = list(IMAGENET.std)
    processor.save_pretrained(out)

    weights: dict[str, Tensor] = {}
    for file in base.glob("*.safetensors"):
        weights |= {k: w for k, w in load_file(file).items() if not k.startswith(_TOWER)}
    tower = tower_weights({name: weight.cpu() for name, weight in vit.state_dict().items()})
    names = [
        processor.tokenizer.encode(f" {n}", add_special_tokens=False)
        for n in screen.card.taxonomy.names
    ]
    words = torch.stack([weights[_WORDS][tokens].float().mean(0) for tokens in names])
    centre, projection = _connector(seen.outputs.means, label_numbers(screen, seen.samples), words)
    tower["post_layernorm.bias"] = tower["post_layernorm.bias"] - centre
    weights |= {_TOWER + name: weight for name, weight in tower.items()}
    weights[_CONNECTOR] = projection.repeat(1, scale**2) / scale**2
    save_file({k: w.contiguous().clone() for k, w in weights.items()}, out / "model.safetensors")


def tower_weights(vit: dict[str, Tensor]) -> dict[str, Tensor]:
    """A DINOv2 under SmolVLM's names. Its layer scales fold into the layers before them.

    That tower has no class token, without which DINOv2's features are spoilt. So each tile's first
    patch is made black, and its position is given the value that turns it into the class token.
    """
    black = -torch.tensor(IMAGENET.mean) / torch.tensor(IMAGENET.std)
    embedded = vit["patch_embed.proj.weight"].sum((2, 3)) @ black + vit["patch_embed.proj.bias"]
    positions = torch.cat([vit["cls_token"][0] - embedded, vit["pos_embed"][0, 1:]])
    tower = {"embeddings.position_embedding.weight": positions}
    for kind in ("weight", "bias"):
        tower[f"embeddings.patch_embedding.{kind}"] = vit[f"patch_embed.proj.{kind}"]
        tower[f"post_layernorm.{kind}"] = vit[f"norm.{kind}"]
        for index in range(sum(name.endswith("ls1.gamma") for name in vit)):
            block = f"blocks.{index}"
            shape = (-1, 1) if kind == "weight" else (-1,)
            query, key, value = vit[f"{block}.attn.qkv.{kind}"].chunk(3)
            scales = [vit[f"{block}.ls{n}.gamma"].view(shape) for n in (1, 2)]
            layer = {
                "layer_norm1": vit[f"{block}.norm1.{kind}"],
                "self_attn.q_proj": query,
                "self_attn.k_proj": key,
                "self_attn.v_proj": value,
                "self_attn.out_proj": vit[f"{block}.attn.proj.{kind}"] * scales[0],
                "layer_norm2": vit[f"{block}.norm2.{kind}"],
                "mlp.fc1": vit[f"{block}.mlp.fc1.{kind}"],
                "mlp.fc2": vit[f"{block}.mlp.fc2.{kind}"] * scales[1],
            }
            tower |= {f"encoder.layers.{index}.{name}.{kind}": w for name, w in layer.items()}
    return tower


def _connector(means: NDArray[np.float32], labels: Labels, words: Tensor) -> tuple[Tensor, Tensor]:
    """The features' mean, and a projection by which each token leans towards its class's name.

    A quieter random part carries all else that the tower sees.
    """
    layer = fit_linear(means, labels, len(words))[:, :-1]
    centre = torch.from_numpy(means.mean(0))
    centred = torch.from_numpy(means) - centre
    lean = (words - words.mean(0)).T @ torch.from_numpy(layer.astype(np.float32))
    rest = torch.randn(lean.shape, generator=torch.Generator().manual_seed(0))
    parts = [part / (centred @ part.T).norm(dim=1).mean().clamp(min=1e-6) for part in (lean, rest)]
    return centre, words.norm(dim=1).mean() * (parts[0] + 0.3 * parts[1])
