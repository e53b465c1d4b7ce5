"""The mask term of Eq. 2, weighted by the registration's confidence (section 2.2)."""

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn


def mask_bce(logits: Tensor, targets: Tensor, confidence: Tensor) -> Tensor:
    """Eq. 2's L_mask for each of N x height x width masks."""
    pixels = F.binary_cross_entropy_with_logits(logits, targets, confidence, reduction="none")
    return pixels.mean((-2, -1))


def mask_dice(logits: Tensor, targets: Tensor, confidence: Tensor) -> Tensor:
    """One minus the soft Dice of each mask. A hairline counts here as much as a blot does."""
    drawn, true = logits.sigmoid() * confidence, targets * confidence
    overlap, total = (drawn * targets).sum((-2, -1)), drawn.sum((-2, -1)) + true.sum((-2, -1))
    return 1 - (2 * overlap + 1) / (total + 1)


@MODELS.register_module()
class MaskLoss(nn.Module):
    def __init__(self, dice_weight: float = 0, loss_weight: float = 1) -> None:
        super().__init__()
        self.dice_weight, self.loss_weight = dice_weight, loss_weight

    def forward(self, logits: Tensor, targets: Tensor, confidence: Tensor) -> Tensor:
        losses = mask_bce(logits, targets, confidence)
        losses = losses + self.dice_weight * mask_dice(logits, targets, confidence)
        return self.loss_weight * losses.sum() / max(len(losses), 1)
