"""The Fusion Attention Block (section 2.3.1) and the weighted sum of Eq. 1 and 3."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def fusion_weights(logits: Tensor, log_prior: Tensor, present: Tensor) -> Tensor:
    """Eq. 3's w: non-negative, summing to one at each place, and zero for an absent modality.

    `logits` is batch x modalities x height x width, and `present` is batch x modalities.
    """
    prior = torch.where(present, log_prior, -torch.inf)[:, :, None, None]
    return (logits.float() + prior).softmax(dim=1)


def fuse(maps: Sequence[Tensor | None], weights: Tensor) -> Tensor:
    """Eq. 1 and 3: the sum over modalities of w_m(x, y) F_m(x, y)."""
    first, *rest = (
        f * weights[:, m, None].to(f.dtype) for m, f in enumerate(maps) if f is not None
    )
    return sum(rest, first)


class FusionAttention(nn.Module):
    """Squeeze and excitation over the modalities' channels, with a local term beside the global."""

    log_prior: Tensor

    def __init__(self, channels: int, log_prior: Sequence[float]) -> None:
        super().__init__()
        hidden = max(8, channels // 4)
        # One convolution of the concatenated maps, in parts, so that an absent map costs nothing.
        self.squeeze = nn.ModuleList(nn.Conv2d(channels, hidden, 1, bias=False) for _ in log_prior)
        self.context = nn.Conv2d(hidden, hidden, 1)
        self.excite = nn.Conv2d(hidden, len(log_prior), 1)
        nn.init.zeros_(self.excite.weight)
        self.register_buffer("log_prior", torch.tensor(log_prior, dtype=torch.float32))

    def forward(
        self, maps: Sequence[Tensor | None], present: Tensor, attention: bool
    ) -> tuple[Tensor, Tensor]:
        """The fused map and the weights. A map is None when no image of the batch has it."""
        given = [(conv, f) for conv, f in zip(self.squeeze, maps, strict=True) if f is not None]
        if attention and len(given) > 1:
            first, *rest = (conv(f) for conv, f in given)
            local = sum(rest, first)
            logits = self.excite((local + self.context(local.mean((2, 3), keepdim=True))).relu())
        else:
            logits = given[0][1].new_zeros(*present.shape, *given[0][1].shape[2:])
        weights = fusion_weights(logits, self.log_prior, present)
        return given[0][1] if len(given) == 1 else fuse(maps, weights), weights
