import pytest
import timm
import torch
from safetensors.torch import save_file

from pvdx.errors import PvdxError
from seg.model.encoder import Encoder
from train_core.cache import Cache


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A timm ResNet with uneven statistics, and its folder."""
    torch.manual_seed(0)
    network, folder = timm.create_model("resnet18").eval(), tmp_path_factory.mktemp("resnet")
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight.data, module.running_mean, module.running_var):
                tensor.uniform_(0.1, 0.9)
    save_file(network.state_dict(), folder / "model.safetensors")
    return network, str(folder)


@torch.no_grad()
def test_pretrained_features_survive_training_mode_and_folding(published):
    (network, folder), images = published, torch.randn(2, 3, 64, 64)
    resnet = Encoder("resnet18", 4, 1, "frozen").train()
    resnet.load_pretrained(folder)
    expected = network.forward_features(images)
    assert torch.allclose(resnet(images)[-1], expected, rtol=1e-3, atol=1e-2)
    resnet.fold_norms()
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in resnet.modules())
    assert torch.allclose(resnet(images)[-1], expected, rtol=1e-3, atol=1e-2)


def test_group_norm_takes_over_the_pretrained_kernels_and_gains(published):
    resnet = Encoder("resnet18", 2, 0, "group")
    resnet.load_pretrained(published[1])
    assert isinstance(resnet.net.bn1, torch.nn.GroupNorm)
    assert torch.equal(resnet.net.bn1.weight, published[0].bn1.weight)


@torch.no_grad()
def test_a_convnext_gives_the_features_of_timms_own(tmp_path):
    network, images = timm.create_model("convnext_tiny").eval(), torch.randn(1, 3, 32, 32)
    kept = ("stem", "stages.0", "stages.1")
    weights = {k: v for k, v in network.state_dict().items() if k.startswith(kept)}
    save_file(weights, tmp_path / "model.safetensors")
    encoder = Encoder("convnext_tiny", 2, 1, "frozen")
    encoder.load_pretrained(str(tmp_path))
    assert torch.allclose(encoder(images)[-1], network.stages[:2](network.stem(images)), atol=1e-4)


def test_weights_of_another_depth_are_refused(published):
    with pytest.raises(PvdxError, match="does not hold timm's resnet50"):
        Encoder("resnet50", 2, 0, "frozen").load_pretrained(published[1])


def test_frozen_stages_run_once_for_each_image_and_set_of_weights():
    resnet, other, cache, runs = (
        Encoder("resnet18", 2, 1, "frozen"),
        Encoder("resnet18", 2, 1, "frozen"),
        Cache(1),
        [],
    )
    images = torch.randn(3, 3, 32, 32)
    expected = resnet(images), other(images)
    resnet.remember_in(cache)
    other.remember_in(cache)
    resnet.net.conv1.register_forward_hook(lambda _, given, __: runs.append(len(given[0])))
    resnet(images[:2])
    for found, wanted in zip((resnet(images), other(images)), expected, strict=True):
        assert torch.allclose(found[-1], wanted[-1], atol=0.01)
        assert found[-1].requires_grad
    assert runs == [2, 1]
