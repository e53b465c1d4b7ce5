"""One pretrained ResNet, whose frozen stages need run only once for each image."""

import hashlib
from itertools import pairwise
from typing import Literal, Self

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from pvdx.errors import PvdxError
from pvdx.pretrained import pretrained
from seg.cache import Cache

FeatureCache = Cache[list[Tensor]]
Norm = Literal["frozen", "group"]


class ResNet(nn.Module):
    """`frozen` norm keeps the pretrained statistics as constants. `group` replaces them.

    Neither depends on the batch, but only the first leaves the pretrained features as they were.
    """

    def __init__(self, depth: int, stages: int, frozen_stages: int, norm: Norm) -> None:
        super().__init__()
        norm_layer = nn.BatchNorm2d if norm == "frozen" else _group_norm
        self.net = timm.create_model(
            f"resnet{depth}",
            features_only=True,
            out_indices=range(1, stages + 1),
            norm_layer=norm_layer,
        ).eval()
        self.channels: list[int] = self.net.feature_info.channels()
        self.frozen_stages = frozen_stages
        self.cache: FeatureCache | None = None
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)
        for stage in self._stages()[:frozen_stages]:
            stage.requires_grad_(False)

    def load_pretrained(self, name: str) -> None:
        file = min(pretrained(name).glob("*.safetensors"), default=None)
        weights = load_file(file) if file else {}
        for key, own in self.net.state_dict().items():
            if key not in weights or weights[key].shape != own.shape:
                raise PvdxError(f"{name} is not a timm ResNet of the recipe's depth (see {key}).")
            own.copy_(weights[key])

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
                    setattr(parent, after, nn.Identity())

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [] if self.cache is None else self._remembered(images, self.cache)
        return self._run(images, maps, len(self.channels))

    def _stages(self) -> list[nn.Module]:
        layers = list(self.net.children())
        later = 1 - len(self.channels)
        return [nn.Sequential(*layers[:later]), *layers[later:]]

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
