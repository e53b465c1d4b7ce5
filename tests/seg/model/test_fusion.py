import math

import pytest
import torch

from pvdx.domain import MODALITIES
from seg.architecture import mmdet_config
from seg.model import build_detector
from seg.model.fusion import fuse, fusion_weights
from tests.seg.tiny import tiny_recipe


def backbone(**model):
    torch.manual_seed(0)
    built = build_detector(mmdet_config(tiny_recipe(model).model, MODALITIES, 1)).backbone.eval()
    for name, parameter in built.named_parameters():
        if "excite" in name:
            torch.nn.init.normal_(parameter)
    return built.requires_grad_(False)


def test_equation_3_by_hand():
    logits = torch.tensor([math.log(3), 5, 0]).view(1, 3, 1, 1)
    prior, present = torch.tensor([0, 0, math.log(2)]), torch.tensor([[True, False, True]])
    weights = fusion_weights(logits, prior, present)
    assert weights.flatten().tolist() == pytest.approx([0.6, 0, 0.4])
    maps = [torch.full((1, 1, 1, 1), 10.0), None, torch.full((1, 1, 1, 1), 20.0)]
    assert fuse(maps, weights).item() == pytest.approx(14)


@pytest.mark.parametrize(("fusion", "blocks"), [("features", 2), ("early", 1)])
def test_weights_lie_on_the_simplex_and_vary_by_place(fusion, blocks):
    present = torch.tensor([[True, True, True], [True, False, True]])
    fused = backbone(fusion=fusion, scales={"ir": 0.5})(torch.randn(2, 9, 68, 68), present)
    assert len(fused.weights) == blocks
    for weights in fused.weights:
        assert weights.min() >= 0
        assert torch.allclose(weights.sum(1), torch.tensor(1.0))
        assert weights[0, 0].std() > 0.01
        assert not weights[1, 1].any()


def test_an_absent_modality_is_not_run_and_changes_nothing():
    network, images, rows = backbone(), torch.randn(2, 9, 64, 64), []
    network.branches["ir"].register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
    mixed = network(images, torch.tensor([[True, True, True], [True, False, True]]))
    images[1, 3:6] = 100
    alone = network(images[1:], torch.tensor([[True, False, True]]))
    assert rows == [1]
    assert torch.allclose(mixed.maps[0][1], alone.maps[0][0], atol=1e-4)


def test_without_attention_the_weights_are_the_prior():
    network = backbone(log_prior={"el": math.log(2)})
    fused = network(torch.randn(1, 9, 64, 64), torch.ones(1, 3, dtype=torch.bool), attention=False)
    assert torch.allclose(fused.weights[0], torch.tensor([0.5, 0.25, 0.25]).view(1, 3, 1, 1))
