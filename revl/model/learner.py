"""AdamW for any module around a policy: under DeepSpeed ZeRO-3, or plain on a lone worker."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from revl.model.policy import Policy
from revl.model.ranks import highest, world_size
from revl.model.settings import Tuning

T = TypeVar("T")


class Learner(Protocol):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The module's forward pass."""

    def backward(self, loss: Tensor) -> None:
        """Gradients add up over calls and over ranks, so normalise by the global batch."""

    def step(self, lr: float) -> float:
        """Clip, update and clear. Returns the norm before clipping."""

    def save(self, folder: Path) -> None:
        """This rank's part of the trainable weights and the optimiser."""

    def load(self, folder: Path) -> None: ...


def make_learner(module: nn.Module, tuning: Tuning, max_grad_norm: float = 1.0) -> Learner:
    """`module` is a policy or holds one. With several workers, all of them call this."""
    sharded = tuning.zero3 or tuning.offload or world_size() > 1
    return (Zero3Learner if sharded else PlainLearner)(module, tuning, max_grad_norm)


def micro_batches(items: Sequence[T], tokens: Callable[[T], int], limit: int) -> list[list[T]]:
    """Runs of at most `limit` tokens, and empty ones until every rank has equally many."""
    batches: list[list[T]] = [[]]
    filled = 0
    for item in items:
        if batches[-1] and filled + tokens(item) > limit:
            batches.append([])
            filled = 0
        batches[-1].append(item)
        filled += tokens(item)
    return batches + [[] for _ in range(highest(len(batches)) - len(batches))]


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def _adamw(module: nn.Module) -> torch.optim.AdamW:
    return torch.optim.AdamW(_trainable(module).values(), weight_decay=0.0, fused=True)


class PlainLearner:
    def __init__(self, module: nn.Module, tuning: Tuning, max_grad_norm: float) -> None:
        self._module, self._weights, self._max_norm = module, _trainable(module), max_grad_norm
        for weight in self._weights.values():
            weight.data = weight.data.float()  # small updates vanish in bfloat16
        self._optimizer = _adamw(module)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._module(*args, **kwargs)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, lr: float) -> float:
        norm = nn.utils.clip_grad_norm_(self._weights.values(), self._max_norm)
        self._optimizer.param_groups[0]["lr"] = lr
        self._optimizer.step()
        self._optimizer.zero_grad()
        return float(norm)

    def save(self, folder: Path) -> None:
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict()}
        _write(state, folder / "state.pt")

    def load(self, folder: Path) -> None:
        state = _read(folder / "state.pt")
        for name, weight in self._weights.items():
            weight.data.copy_(state["weights"][name])
        self._optimizer.load_state_dict(state["optimizer"])


class Zero3Learner:
    _SAVED = ("fp32_flat_groups", "optimizer_state_dict")

    def __init__(self, module: nn.Module, tuning: Tuning, max_grad_norm: float) -> None:
        policy = next(part for part in module.modules() if isinstance(part, Policy))
        deepspeed = _start_deepspeed(policy.device)
        # One gather for each block, not for each of its weights. A first block is left out:
        # if its input needs no gradient, DeepSpeed lets go of its weights too early.
        for blocks in module.modules():
            for block in blocks[1:] if isinstance(blocks, nn.ModuleList) else ():
                deepspeed.utils.set_z3_leaf_module(block, True)
        count = sum(weight.numel() for weight in _trainable(module).values())
        zero = {
            "stage": 3,
            "reduce_bucket_size": min(count, 200_000_000),
            "offload_optimizer": {"device": "cpu" if tuning.offload else "none"},
        }
        if world_size() == 1:  # nothing to gain by letting go of a weight
            zero["stage3_param_persistence_threshold"] = 2**62
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "managed_gradient_accumulation": False,
            "gradient_clipping": max_grad_norm,
            "bf16": {"enabled": policy.dtype == torch.bfloat16},
            "zero_optimization": zero,
            "zero_force_ds_cpu_optimizer": False,  # DeepSpeed's own Adam needs a compiler
        }
        self._engine, *_ = deepspeed.initialize(
            model=module, optimizer=_adamw(module), config=config
        )
        policy.sharded = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._engine(*args, **kwargs)

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * world_size())  # DeepSpeed averages over ranks

    def step(self, lr: float) -> float:
        self._engine.optimizer.param_groups[0]["lr"] = lr
        self._engine.step()
        return float(self._engine.get_global_grad_norm())

    def save(self, folder: Path) -> None:
        # DeepSpeed's own checkpoint is a pickle, and loading it needs every rank's part at hand.
        state = self._engine.optimizer.state_dict()
        _write({key: state[key] for key in self._SAVED}, folder / f"shard{dist.get_rank()}.pt")

    def load(self, folder: Path) -> None:
        optimizer, rank = self._engine.optimizer, dist.get_rank()
        optimizer.checkpoint_event_prologue()
        optimizer.load_state_dict(
            {rank: optimizer.state_dict() | _read(folder / f"shard{rank}.pt")},
            load_from_fp32_weights=True,
        )
        optimizer.checkpoint_event_epilogue()


def _write(state: dict[str, Any], path: Path) -> None:
    with path.open("wb") as file:  # given a path, torch would not say why a write failed
        torch.save(state, file)


def _read(path: Path) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", weights_only=True)


def _start_deepspeed(device: torch.device) -> Any:
    os.environ["DS_ACCELERATOR"] = device.type
    os.environ["LOCAL_RANK"] = str(device.index or 0)
    import deepspeed

    deepspeed.utils.logger.setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated", FutureWarning)
    # Otherwise its first use compiles a shared-memory collective, for a minute.
    vars(deepspeed.ops)["__compatible_ops__"] = {}
    if not dist.is_initialized():
        backend = "gloo" if device.type == "cpu" else "nccl"
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    return deepspeed
