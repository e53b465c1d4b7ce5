"""Training on a frozen backbone, which has to see each image only a few times.

That leaves time to train a head for each fold as well. Their results on the folds that they did
not see calibrate the screen, so no single odd validation split can mislead it.
"""

from collections.abc import Sequence
from copy import deepcopy
from itertools import batched

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import default_collate

from revl.screen.batches import ScreenBatches
from revl.screen.heads import ScreenOutput
from revl.screen.loss import screen_loss
from train_core.cache import Cache
from train_core.precision import mixed_precision

_FOLDS, _AT_ONCE = 5, 32
_AT_ONCE_BY_DEVICE = {"cpu": 2, "cuda": 64}

Version = tuple[int, int]
"""The number of a training image, and of one of its versions. Version 0 is the image itself."""


class FrozenFeatures:
    """Keeps what it saw first, up to the recipe's `cache_gb`, and computes the rest each time."""

    def __init__(self, backbone: nn.Module, batches: ScreenBatches, device: str) -> None:
        self._backbone, self._batches, self._device = backbone.eval(), batches, device
        self._kept: Cache[list[Tensor]] = Cache(batches.recipe.cache_gb)

    def batch(self, step: int) -> list[Tensor]:
        """The features, the images' numbers, and the rest of a `ScreenExample`."""
        batches, count = self._batches, 1 + self._batches.recipe.augmentations
        versions = [(batches.index(n), batches.epoch(n) % count) for n in batches.positions(step)]
        features, *truth = self.of(versions)
        return [features, torch.tensor([index for index, _ in versions]), *truth]

    @torch.no_grad()
    def of(self, versions: Sequence[Version]) -> list[Tensor]:
        found = {version: self._kept.get(version) for version in versions}
        missing = [version for version, parts in found.items() if not parts]
        for some in batched(missing, _AT_ONCE_BY_DEVICE[torch.device(self._device).type]):
            planes, *truth = default_collate([self._batches.version(*each) for each in some])
            with mixed_precision(self._device):
                features = self._backbone(planes.to(self._device)).permute(0, 2, 3, 1)
            for version, *parts in zip(some, features.half().cpu(), *truth, strict=True):
                found[version] = parts
                self._kept.put(version, parts, sum(part.nbytes for part in parts))
        features, *truth = (
            p.to(self._device) for p in default_collate([*map(found.get, versions)])
        )
        return [features.float().permute(0, 3, 1, 2), *truth]


class FoldHeads(nn.Module):
    """The screen's head, and for each fold of the training groups a copy that never sees it."""

    def __init__(self, head: nn.Module, groups: Sequence[str]) -> None:
        from sklearn.model_selection import GroupKFold  # slow to import, and only this needs it

        super().__init__()
        self.head, self.copies = head, nn.ModuleList()
        self._fold_of = torch.zeros(len(groups), dtype=torch.long)
        if (count := min(_FOLDS, len(set(groups)))) > 1:
            for fold, (_, unseen) in enumerate(GroupKFold(count).split(groups, groups=groups)):
                self._fold_of[unseen] = fold
                self.copies.append(deepcopy(head))

    def forward(self, features: Tensor, images: Tensor, *truth: Tensor) -> Tensor:
        """The mean of the heads' losses."""
        loss = screen_loss(self.head(features), *truth)
        for fold, head in enumerate(self.copies):
            if len(seen := (self._fold_of[images] != fold).nonzero()[:, 0]):
                output = ScreenOutput(*(part[seen] for part in head(features)))
                loss = loss + screen_loss(output, *(part[seen] for part in truth))
        return loss / (1 + len(self.copies))

    @torch.no_grad()
    def held_out(self, features: FrozenFeatures) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each training image's logits from the head that did not see it, and its mean features."""
        logits, means = [], []
        for images in batched(range(len(self._fold_of)), _AT_ONCE):
            maps = features.of([(index, 0) for index in images])[0]
            by_fold = torch.stack([head(maps).logits for head in self.copies]).cpu()
            logits.append(by_fold[self._fold_of[list(images)], range(len(images))])
            means.append(maps.mean((2, 3)).cpu())
        return torch.cat(logits).numpy(), torch.cat(means).numpy()
