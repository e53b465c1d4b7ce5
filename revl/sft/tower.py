"""A screen, written as the vision tower of a plain SmolVLM.

The backbone's layers are renamed. Two more layers compute the screen's head, and give its logits to
every image token. So the language model starts from what the screen sees.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoProcessor

from pvdx.data.dataset import Sample
from pvdx.images.preprocess import IMAGENET
from revl.screen import Screen
from revl.screen.backbones import Dinov2Backbone
from revl.screen.export import run_on
from revl.screen.heads import AttentionHead

Weights = dict[str, Tensor]

_MOST_TOKENS = 25
_TOWER, _CONNECTOR = "model.vision_model.", "model.connector.modality_projection.proj.weight"
_WORDS = "model.text_model.embed_tokens.weight"
_OTHER_FEATURES = 0.3
"""How loud all else that the tower sees is in a token, beside the logits."""
_GAIN = 200
"""The head's values are written this much louder than the features that their channels hold."""
_CONSTANT = 40_000
"""Far more than any other channel holds, so that layer norm divides every token by the same
number, and is linear. It still fits float16."""


@dataclass(frozen=True)
class Channels:
    """Where the head's values lie in the tower's hidden state. Channels 0 and 1 are constant."""

    classes: int
    attention, negated_attention = 2, 3

    @property
    def attended(self) -> slice:
        """Each place's logits, which are pooled by attention."""
        return slice(4, 4 + self.classes)

    @property
    def averaged(self) -> slice:
        """Each place's logits, which are pooled evenly."""
        return slice(self.attended.stop, self.attended.stop + self.classes)

    @property
    def logits(self) -> slice:
        return slice(self.averaged.stop, self.averaged.stop + self.classes)


def can_be_tower(screen: Screen[Any], base: Path) -> bool:
    is_smolvlm = json.loads((base / "config.json").read_bytes())["model_type"] == "idefics3"
    is_square = screen.settings.height == screen.settings.width
    if not (is_smolvlm and is_square and isinstance(screen.network.backbone, Dinov2Backbone)):
        return False
    vit, classes = screen.network.backbone.model, len(screen.card.taxonomy.names)
    attention = vit.blocks[0].attn
    has_room = classes <= attention.head_dim and Channels(classes).logits.stop < vit.embed_dim
    return bool(has_room and attention.num_heads > 1)


@torch.no_grad()
def write_with_tower(base: Path, screen: Screen[Any], samples: Sequence[Sample], out: Path) -> None:
    """Write the SmolVLM in `base` with the screen as its tower. `samples` scale its outputs."""
    vit, names = screen.network.backbone.model, screen.card.taxonomy.names
    scale = _write_config(base, vit, screen.settings.height, out)
    processor = AutoProcessor.from_pretrained(base)
    processor.image_processor.image_mean = list(IMAGENET.mean)
    processor.image_processor.image_std = list(IMAGENET.std)
    processor.save_pretrained(out)

    weights: Weights = {}
    for file in base.glob("*.safetensors"):
        weights |= {k: w for k, w in load_file(file).items() if not k.startswith(_TOWER)}
    tower = _backbone_layers({name: weight.cpu() for name, weight in vit.state_dict().items()})
    channels, states = Channels(len(names)), []
    with vit.norm.register_forward_pre_hook(lambda _, given: states.append(given[0][:, 1:].cpu())):
        logits = torch.from_numpy(run_on(screen, samples).logits)
    tower |= _head_layers(vit, screen.network.head, channels, torch.cat(states).flatten(0, 1))
    weights |= {_TOWER + name: weight for name, weight in tower.items()}

    tokens = [processor.tokenizer.encode(f" {name}", add_special_tokens=False) for name in names]
    words = torch.stack([weights[_WORDS][each].float().mean(0) for each in tokens])
    weights[_CONNECTOR] = _connector(words, logits, channels, vit.embed_dim).repeat(1, scale**2)
    weights[_CONNECTOR] /= scale**2
    save_file({k: w.contiguous().clone() for k, w in weights.items()}, out / "model.safetensors")


def _write_config(base: Path, vit: Any, side: int, out: Path) -> int:
    """Returns how many patches lie along the side of one image token."""
    config, patch = json.loads((base / "config.json").read_bytes()), vit.patch_embed.patch_size[0]
    grid = side // patch
    config["scale_factor"] = scale = next(
        n for n in range(1, grid + 1) if grid % n == 0 and (grid // n) ** 2 <= _MOST_TOKENS
    )
    config["vision_config"] |= {
        "hidden_size": vit.embed_dim,
        "intermediate_size": vit.blocks[0].mlp.fc1.out_features,
        "num_hidden_layers": len(vit.blocks) + 2,
        "num_attention_heads": vit.blocks[0].attn.num_heads,
        "hidden_act": "gelu",
        "layer_norm_eps": vit.norm.eps,
        "image_size": side,
        "patch_size": patch,
    }
    (out / "config.json").write_text(json.dumps(config))
    return scale


def _backbone_layers(vit: Weights) -> Weights:
    """A DINOv2 under SmolVLM's names.

    That tower has no class token, without which DINOv2's features are spoilt. So each tile's first
    patch is made black, and its position is given the value that turns it into the class token.
    """
    black = -torch.tensor(IMAGENET.mean) / torch.tensor(IMAGENET.std)
    embedded = vit["patch_embed.proj.weight"].sum((2, 3)) @ black + vit["patch_embed.proj.bias"]
    positions = torch.cat([vit["cls_token"][0] - embedded, vit["pos_embed"][0, 1:]])
    tower = {"embeddings.position_embedding.weight": positions}
    for kind in ("weight", "bias"):
        tower[f"embeddings.patch_embedding.{kind}"] = vit[f"patch_embed.proj.{kind}"]
    for index in range(sum(name.endswith("ls1.gamma") for name in vit)):
        tower |= _numbered(index, _layer(vit, f"blocks.{index}"))
    return tower


def _layer(vit: Weights, block: str) -> Weights:
    """DINOv2's layer scales fold into the projections before them."""
    layer: Weights = {}
    for kind, shape in (("weight", (-1, 1)), ("bias", (-1,))):
        query, key, value = vit[f"{block}.attn.qkv.{kind}"].chunk(3)
        scales = [vit[f"{block}.ls{n}.gamma"].view(shape) for n in (1, 2)]
        layer |= {
            f"layer_norm1.{kind}": vit[f"{block}.norm1.{kind}"],
            f"self_attn.q_proj.{kind}": query,
            f"self_attn.k_proj.{kind}": key,
            f"self_attn.v_proj.{kind}": value,
            f"self_attn.out_proj.{kind}": vit[f"{block}.attn.proj.{kind}"] * scales[0],
            f"layer_norm2.{kind}": vit[f"{block}.norm2.{kind}"],
            f"mlp.fc1.{kind}": vit[f"{block}.mlp.fc1.{kind}"],
            f"mlp.fc2.{kind}": vit[f"{block}.mlp.fc2.{kind}"] * scales[1],
        }
    return {name: weight.cpu() for name, weight in layer.items()}


def _numbered(index: int, layer: Weights) -> Weights:
    return {f"encoder.layers.{index}.{name}": weight for name, weight in layer.items()}


def _head_layers(vit: Any, head: AttentionHead, channels: Channels, states: Tensor) -> Weights:
    """`states` are the backbone's for some patches, before its last norm."""
    shapes, width = _layer(vit.state_dict(), "blocks.0"), vit.embed_dim
    judging, pooling = ({k: torch.zeros_like(w) for k, w in shapes.items()} for _ in range(2))
    spread, centre = torch.std_mean(states, 0)
    undo_norm = _CONSTANT * math.sqrt(2 / width)

    # The first layer's MLP is the head's hidden layer, and its outputs for each place.
    hidden = slice(head.hidden.out_features)
    judging["layer_norm2.weight"][:], judging["layer_norm2.bias"][:] = vit.norm.parameters()
    judging["mlp.fc1.weight"][hidden], judging["mlp.fc1.bias"][hidden] = head.hidden_layer()
    # All that is written sums to zero, so that layer norm has no mean to subtract.
    classifier = head.classifier.weight - head.classifier.weight.mean(0)
    averaged, attended = classifier.chunk(2, dim=1)
    outputs, reserved = judging["mlp.fc2.weight"], slice(channels.logits.stop)
    outputs[channels.attention, hidden] = _GAIN * head.attention.weight[0]
    outputs[channels.attended, hidden] = _GAIN * attended
    outputs[channels.averaged, hidden] = _GAIN * averaged
    outputs[channels.negated_attention, hidden] = -outputs[channels.attention, hidden]
    judging["mlp.fc2.bias"][:] = -centre
    judging["mlp.fc2.bias"][:2] += torch.tensor([_CONSTANT, -_CONSTANT])

    # In the second, one attention head follows the screen's, and another attends evenly.
    size, classes = vit.blocks[0].attn.head_dim, channels.classes
    pooling["layer_norm1.weight"][reserved] = undo_norm / _GAIN
    pooling["self_attn.q_proj.bias"][0] = math.sqrt(size)
    pooling["self_attn.k_proj.weight"][0, channels.attention] = 1
    for start, values in ((0, channels.attended), (size, channels.averaged)):
        own = slice(start, start + classes)
        pooling["self_attn.v_proj.weight"][own, values] = torch.eye(classes)
        pooling["self_attn.out_proj.weight"][channels.logits, own] = _GAIN * torch.eye(classes)
    bias = head.classifier.bias - head.classifier.bias.mean()
    pooling["self_attn.out_proj.bias"][channels.logits] = _GAIN * bias

    last_norm = undo_norm / spread.clamp(min=1e-6)
    last_norm[reserved] = 0
    last_norm[channels.logits] = undo_norm / _GAIN
    last = {"post_layernorm.weight": last_norm, "post_layernorm.bias": torch.zeros(width)}
    return _numbered(len(vit.blocks), judging) | _numbered(len(vit.blocks) + 1, pooling) | last


def _connector(words: Tensor, logits: Tensor, channels: Channels, width: int) -> Tensor:
    """Each token leans towards the names of the likely classes, and is about as long as a word."""
    lean, others = (words - words.mean(0)).T, width - channels.logits.stop
    projection = torch.zeros(len(lean), width)
    projection[:, channels.logits] = lean / (logits @ lean.T).norm(dim=1).mean().clamp(min=1e-6)
    random = torch.randn(len(lean), others, generator=torch.Generator().manual_seed(0))
    projection[:, -others:] = _OTHER_FEATURES * random / math.sqrt(random.numel())
    return words.norm(dim=1).mean() * projection
