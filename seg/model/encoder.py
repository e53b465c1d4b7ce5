"""One pretrained network, whose frozen stages need run only once for each image."""

import hashlib
from itertools import pairwise
from typing import Any, Literal, Self

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from pvdx.errors import PvdxError
from pvdx.pretrained import pretrained
from seg.architecture import PRETRAINED, Network
from train_core.cache import Cache

FeatureCache = Cache[list[Tensor]]
Norm = Literal["frozen", "batch", "group"]

_POOLED_STAGE = 3


class Encoder(nn.Module):
    """With `norm="frozen"` the pretrained batch statistics are constants, with `batch` the stages
    that learn fit them anew, and `group` puts group norm in their place in a ResNet."""

    def __init__(self, network: Network, stages: int, frozen_stages: int, norm: Norm) -> None:
        super().__init__()
        if network not in PRETRAINED:
            raise ValueError(f"no backbone {network!r}")
        first = 0 if network.startswith("convnext") else 1  # the others have a level at stride 2
        options: dict[str, Any] = {}
        if network.startswith("resnet") and norm == "group":
            options = {"norm_layer": _group_norm}
        elif network.startswith("mobilenet"):  # as a flat list of layers, like the others
            options = {"feature_cfg": {"feature_cls": "list", "flatten_sequential": True}}
        self.net = timm.create_model(
            network, features_only=True, out_indices=range(first, first + stages), **options
        ).eval()
        self.channels: list[int] = self.net.feature_info.channels()
        self.network, self.frozen_stages, self.norm = network, frozen_stages, norm
        self.cache: FeatureCache | None = None
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and norm == "frozen":
                module.requires_grad_(False)
        for stage in self._stages()[:frozen_stages]:
            stage.requires_grad_(False)

    def load_pretrained(self, name: str) -> None:
        file = min(pretrained(name).glob("*.safetensors"), default=None)
        weights = load_file(file) if file else {}
        for key, own in self.net.state_dict().items():
            # To pick out the stages, timm renames `stages.0` to `stages_0`.
            saved = weights.get(key, weights.get(key.replace("_", ".", 1)))
            if saved is None or saved.shape != own.shape:
                raise PvdxError(f"{name} does not hold timm's {self.network} (see {key}).")
            own.copy_(saved)

    def remember_in(self, cache: FeatureCache) -> None:
        """Entries are named by weights and pixels, so any models may share one cache."""
        self.cache = cache if self.frozen_stages else None
        frozen = self._stages()[: self.frozen_stages]
        self._identity = _digest(*(t for stage in frozen for t in stage.state_dict().values()))

    def fold_norms(self) -> None:
        """Merge each frozen norm into the convolution before it. For inference only."""
        for parent in list(self.net.modules()):
            for (name, conv), (after, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                    # In timm's MobileNet, each norm holds the activation that follows it.
                    setattr(parent, after, getattr(norm, "act", nn.Identity()))

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        if self.norm == "batch":
            for stage in self._stages()[self.frozen_stages :]:
                stage.train(mode)
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [] if self.cache is None else self._remembered(images, self.cache)
        return self._run(images, maps, len(self.channels))

    def pooled(self, images: Tensor) -> Tensor:
        """The mean of a middle stage, which tells kinds of image apart better than the last."""
        return self._run(images, [], _POOLED_STAGE)[-1].mean((2, 3))

    def _stages(self) -> list[nn.Module]:
        layers, names = list(self.net.children()), list(self.net)
        ends = [names.index(name) + 1 for name in self.net.return_layers]
        return [nn.Sequential(*layers[start:end]) for start, end in pairwise([0, *ends])]

    def _run(self, images: Tensor, done: list[Tensor], stages: int) -> list[Tensor]:
        maps = [images.contiguous(memory_format=torch.channels_last), *done]
        for stage in self._stages()[len(done) : stages]:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def _remembered(self, images: Tensor, cache: FeatureCache) -> list[Tensor]:
        keys = [(self._identity, image.shape, _digest(image)) for image in images]
        found = {i: maps for i, key in enumerate(keys) if (maps := cache.get(key))}
        if new := [i for i in range(len(keys)) if i not in found]:
            computed = self._run(images[new], [], self.frozen_stages)
            for row, i in enumerate(new):
                # Rounded on a miss as on a hit, so that a resumed run sees the same numbers.
                found[i] = [level[row].permute(1, 2, 0).to("cpu", torch.half) for level in computed]
                cache.put(keys[i], found[i], sum(level.nbytes for level in found[i]))
        levels = zip(*(found[i] for i in range(len(keys))), strict=True)
        with torch.autocast("cpu", enabled=False):  # which refuses to stack float16
            return [torch.stack(level).to(images).permute(0, 3, 1, 2) for level in levels]


def _group_norm(channels: int, **placement: torch.device) -> nn.GroupNorm:
    return nn.GroupNorm(32, channels)


def _digest(*tensors: Tensor) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.digest()
