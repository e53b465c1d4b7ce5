import math

import pytest
import torch

from seg.model.losses import mask_bce, mask_dice

LOGITS = torch.tensor([[[0, math.log(3)]]])
TARGETS = torch.tensor([[[1.0, 0.0]]])


def test_equation_2_by_hand():
    loss = mask_bce(LOGITS, TARGETS, torch.ones_like(TARGETS))
    assert loss.item() == pytest.approx((math.log(2) + math.log(4)) / 2)


def test_doubtful_alignment_lowers_a_pixels_weight():
    confidence = torch.tensor([[[1, 0.25]]])
    assert mask_bce(LOGITS, TARGETS, confidence).item() == pytest.approx(0.75 * math.log(2))
    assert mask_dice(LOGITS, TARGETS, confidence).item() == pytest.approx(1 - 2 / 2.6875)
