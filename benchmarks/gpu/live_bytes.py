"""Counting the memory that tensors take, on any device and for fake tensors too."""

import weakref
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


class LiveBytes(TorchDispatchMode):
    """The bytes of all tensors that were made under this mode and are still alive."""

    def __init__(self) -> None:
        super().__init__()
        self.now = self._peak = 0
        self._known: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if torch.is_tensor(tensor) and (storage := tensor.untyped_storage()) not in self._known:
                self._known.add(storage)
                self._change(storage.nbytes())
                weakref.finalize(storage, self._change, -storage.nbytes())
        return result

    def take_peak(self) -> int:
        """Since the last call."""
        peak, self._peak = self._peak, self.now
        return peak

    def _change(self, size: int) -> None:
        self.now += size
        self._peak = max(self._peak, self.now)


def drop_gradients[M: nn.Module](network: M) -> M:
    """Each goes as soon as it is made, so that it can be counted with its weight instead."""
    for weight in (weight for weight in network.parameters() if weight.requires_grad):
        weight.register_post_accumulate_grad_hook(lambda done: setattr(done, "grad", None))
    return network
