"""Muon for the new layers' kernels, and AdamW for the rest.

PyTorch's own Muon takes no convolutions and works in bfloat16, which many CPUs only emulate.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from seg.training.recipe import SegRecipe

BETAS = (0.9, 0.98)
_MOMENTUM = 0.9
_OUTPUTS = re.compile(r"_cls\.|_reg\.|logits|coarse|corrections|excite|attention")
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ADAM_RMS = 0.2
"""The size of a typical AdamW update, so that one learning rate serves both."""


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with every singular value brought near to one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = _NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for kernel in group["params"]:
            if (gradient := kernel.grad) is None:
                continue
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            update = orthogonalised(ahead.flatten(1))
            size = group["lr"] * _ADAM_RMS * math.sqrt(max(update.shape))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(update.reshape(kernel.shape), alpha=size)


def optimisers(parameters: Mapping[str, Tensor], recipe: SegRecipe) -> list[torch.optim.Optimizer]:
    pretrained, kernels, others = [], [], []
    for name, parameter in parameters.items():
        if ".resnet." in name:
            pretrained.append(parameter)
        elif recipe.optimiser == "muon" and parameter.ndim > 1 and not _OUTPUTS.search(name):
            kernels.append(parameter)
        else:
            others.append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": others},
        {"params": pretrained, "lr": recipe.lr * recipe.backbone_lr_share},
    ]
    adamw = torch.optim.AdamW(
        groups, recipe.lr, BETAS, weight_decay=recipe.weight_decay, fused=True
    )
    return [adamw, Muon(kernels, recipe.lr, recipe.weight_decay)] if kernels else [adamw]
