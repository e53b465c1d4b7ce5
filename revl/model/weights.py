"""A policy's weights on their way out: to an engine, or to a model folder."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn

from revl.model.policy import Policy

_A, _B = ".lora_A.default.weight", ".lora_B.default.weight"


def named_weights(policy: Policy, *, frozen: bool = False) -> Iterator[tuple[str, Tensor]]:
    """Whole copies of the trainable weights, which with LoRA are the adapters alone.

    Every rank of a sharded policy must run this to its end.
    """
    for name, weight in policy.network.named_parameters():
        if frozen or weight.requires_grad:
            with gathered(policy, weight):
                whole = weight.detach().clone()
            yield name.replace(".base_layer.", "."), whole


def gathered(policy: Policy, weight: nn.Parameter) -> AbstractContextManager[object]:
    if not policy.sharded:
        return nullcontext()
    from deepspeed import zero

    return zero.GatheredParameters(weight)


def merged(
    base: Mapping[str, Tensor], changes: Iterable[tuple[str, Tensor]]
) -> Iterator[tuple[str, Tensor]]:
    """The new value of each weight of `base` that `changes` replaces or adapts: W + BA."""
    halves: dict[str, Tensor] = {}
    for name, tensor in changes:
        layer = name.removesuffix(_A).removesuffix(_B)
        target = name if layer == name else f"{layer}.weight"
        if target not in base:
            raise KeyError(f"The model has no weight for {name}")
        if layer != name:
            halves[name] = tensor.to(base[target].device, torch.float32)
            if not {layer + _A, layer + _B} <= halves.keys():
                continue
            tensor = base[target] + halves.pop(layer + _B) @ halves.pop(layer + _A)
        if tensor.shape != base[target].shape:
            raise ValueError(f"{name} is {list(tensor.shape)}, not {list(base[target].shape)}")
        yield target, tensor
    if halves:
        raise KeyError(f"{next(iter(halves))} came without its other half")


def merged_state(policy: Policy, keep: bool = True) -> dict[str, Tensor]:
    """All weights on the CPU with adapters merged in. Every rank calls; one need `keep` them."""
    state = {name: weight.cpu() for name, weight in named_weights(policy, frozen=True) if keep}
    adapters = [(name, state.pop(name)) for name in list(state) if name.endswith((_A, _B))]
    state.update(merged(state, adapters))
    return state


def save_model(
    policy: Policy, state: Mapping[str, Tensor], dtype: torch.dtype, folder: Path
) -> None:
    """Write `merged_state` as a folder that plain transformers and vLLM load."""
    config, state = policy.family.fitted(state, policy.codec.settings.image_size)
    with torch.device("meta"):
        plain = type(policy.network)._from_config(config, dtype=dtype)
    # SmolVLM's own config names a padding token outside its vocabulary.
    plain.config.pad_token_id = padding = policy.codec.processor.tokenizer.pad_token_id
    plain.generation_config.update(eos_token_id=policy.codec.end, pad_token_id=padding)
    plain.save_pretrained(folder, state_dict={name: w.to(dtype) for name, w in state.items()})
    policy.codec.processor.save_pretrained(folder)
