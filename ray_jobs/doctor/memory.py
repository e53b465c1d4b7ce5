"""Rough bytes for each worker of a job, from the sizes of its weights and activations."""

from dataclasses import dataclass
from typing import Any, Self

from pvdx.domain import MODALITIES
from ray_jobs.doctor.check import GB

PROCESS = GB
"""Python, torch and a CUDA context."""

_LOGITS_AT_ONCE = 2**27
_KEY_VALUE_CACHE = {2: 3 * GB, 4: GB // 2}
_RESNET_ACTIVATIONS = {18: 120, 50: 450, 101: 700}  # kept for backward, for each pixel
_RESNET_WEIGHTS = {18: 12e6, 50: 26e6, 101: 45e6}
_DETECTION_HEADS = 1.5  # activations for each pixel and channel of the pyramid


@dataclass(frozen=True)
class Stack:
    """The blocks of a transformer."""

    layers: int
    width: int
    inner: int

    @property
    def weights(self) -> int:
        return self.layers * self.width * 3 * (self.width + self.inner)

    def trained(self, lora_rank: int) -> int:
        return self.layers * lora_rank * (13 * self.width + 3 * self.inner) or self.weights

    def activations(self, tokens: int, recompute: bool) -> int:
        block = 12 * self.width + 4 * self.inner
        return tokens * (self.layers * self.width + block if recompute else self.layers * block)


@dataclass(frozen=True)
class Vlm:
    language: Stack
    tower: Stack
    vocabulary: int

    @classmethod
    def of(cls, config: Any) -> Self:
        text, vision = config.text_config, config.vision_config
        depth = vision.to_dict().get("depth") or vision.num_hidden_layers
        return cls(
            Stack(text.num_hidden_layers, text.hidden_size, text.intermediate_size),
            Stack(depth, vision.hidden_size, vision.intermediate_size),
            text.vocab_size,
        )

    @property
    def weights(self) -> int:
        return self.language.weights + self.tower.weights + self.vocabulary * self.language.width

    def training(self, recipe: Any, ranks: int, value_bytes: int) -> float:
        """ZeRO-3 divides weights, gradients and AdamW's state among the ranks."""
        tokens, rank = recipe.micro_tokens, recipe.lora_rank
        trained = self.language.trained(rank) + (not rank) * self.vocabulary * self.language.width
        activations = self.language.activations(tokens, recipe.recompute)
        if (
            recipe.vision == "unfrozen"
        ):  # about half the tokens are an image's, of four patches each
            trained += self.tower.trained(rank)
            activations += self.tower.activations(2 * tokens, recipe.recompute)
        state = trained * (value_bytes if recipe.offload else 16)
        held = (self.weights * value_bytes + state) / ranks
        return PROCESS + held + activations * value_bytes + 3 * self._logits(tokens)

    def scoring(self, tokens: int, value_bytes: int) -> float:
        return PROCESS + self.weights * value_bytes + self._logits(tokens)

    def sampling(self, value_bytes: int) -> float:
        return PROCESS + self.weights * value_bytes + _KEY_VALUE_CACHE[value_bytes]

    def _logits(self, tokens: int) -> int:
        """One chunk in float32. Training also holds its softmax and its gradient."""
        return 4 * min(tokens * self.vocabulary, _LOGITS_AT_ONCE)


DEFAULT_MODELS = {
    "Qwen/Qwen2.5-VL-3B-Instruct": Vlm(Stack(36, 2048, 11008), Stack(32, 1280, 3420), 151_936),
    "HuggingFaceTB/SmolVLM-256M-Instruct": Vlm(Stack(30, 576, 1536), Stack(12, 768, 3072), 49_280),
}
"""So that a recipe can be sized before anything is downloaded."""


def resnet_training(depth: int, pixels: float, value_bytes: int) -> float:
    """`pixels` are those of one worker's whole batch."""
    return 16 * _RESNET_WEIGHTS[depth] + pixels * _RESNET_ACTIVATIONS[depth] * value_bytes


def screen_training(recipe: Any, value_bytes: int) -> float:
    """Any backbone but a ResNet-18 is taken for a ResNet-50."""
    pixels = recipe.batch_size / recipe.workers.count * recipe.size**2
    return PROCESS + resnet_training(
        18 if "resnet18" in recipe.backbone else 50, pixels, value_bytes
    )


def segmenter_training(recipe: Any, value_bytes: int) -> float:
    model, pixels = recipe.model, recipe.batch_size / recipe.workers.count * recipe.tile**2
    backbones = 1 if model.fusion == "early" else len(recipe.modalities or MODALITIES)
    heads = pixels * model.width * _DETECTION_HEADS * value_bytes
    return PROCESS + backbones * resnet_training(model.depth, pixels, value_bytes) + heads
