"""LoRA adapters. Importing peft takes seconds, so only training imports this."""

from collections.abc import Sequence

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn


class LeanLora(lora.Linear):
    """peft's layer copies its input to float32 and back, and multiplies by a scale that is 1."""

    def forward(self, inputs: Tensor) -> Tensor:
        return self.base_layer(inputs) + self.lora_B["default"](self.lora_A["default"](inputs))


def add_adapters(network: nn.Module, parts: Sequence[str], rank: int) -> None:
    """To every linear layer below `parts`."""
    targets = [
        name
        for name, module in network.named_modules()
        if name.startswith(tuple(parts)) and isinstance(module, nn.Linear)
    ]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), network)
    for name in targets:
        network.get_submodule(name).__class__ = LeanLora
