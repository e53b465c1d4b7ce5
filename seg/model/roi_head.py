"""The second stage: MMDetection's box head, and a 56 x 56 mask head with spatial attention."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import FCNMaskHead, StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor, nn

from seg.model.detail import PixelLogits, Planes
from seg.model.truth import Truth


@MODELS.register_module()
class AttentionMaskHead(FCNMaskHead):
    """Masks of four times the RoI's side, from features re-weighted by A(x, y) (section 2.3)."""

    def __init__(self, attention: bool = True, **settings: Any) -> None:
        super().__init__(**settings)
        channels = self.conv_out_channels
        self.attention = nn.Conv2d(channels, 1, 1) if attention else None
        self.conv_logits = None
        self.logits = PixelLogits(channels, self.num_classes, std=0.01)

    def forward(self, x: Tensor, labels: Tensor, attention: bool = True) -> Tensor:
        """Each RoI's logits for its own class."""
        x = x.contiguous(memory_format=torch.channels_last)
        for conv in self.convs:
            x = conv(x)
        x = self.relu(self.upsample(x))
        if attention and self.attention:
            x = x * (2 * self.attention(x).sigmoid())
        return self.logits(x.permute(0, 2, 3, 1), labels)


@MODELS.register_module()
class DetailRoIHead(StandardRoIHead):
    """Draws masks in whole-pixel windows round the boxes, where detail adds to their logits."""

    def __init__(self, mask_context: float = 0, **settings: Any) -> None:
        super().__init__(**settings)
        self.mask_context = mask_context

    def windows(self, boxes: Tensor, size: Sequence[int]) -> Tensor:
        start, end = boxes[:, :2], boxes[:, 2:]
        reach, limit = self.mask_context * (end - start), boxes.new_tensor((size[1], size[0]))
        start = (start - reach).floor().clamp(min=0).minimum(limit - 1)
        return torch.cat([start, (end + reach).ceil().minimum(limit).maximum(start + 1)], dim=1)

    def mask_logits(
        self,
        levels: Sequence[Tensor],
        windows: Sequence[Tensor],
        labels: Sequence[Tensor],
        attention: bool = True,
    ) -> Sequence[Tensor]:
        """The whole batch in one pass, then split by image."""
        extractor = self.mask_roi_extractor
        features = extractor(levels[: extractor.num_inputs], bbox2roi(windows))
        logits: Tensor = self.mask_head(features, torch.cat(list(labels)), attention)
        return logits.split([len(of_image) for of_image in windows])

    def sample(self, proposals: Tensor, defects: InstanceData) -> Any:
        candidates = InstanceData(priors=proposals)
        assignment = self.bbox_assigner.assign(candidates, defects)
        return self.bbox_sampler.sample(assignment, candidates, defects)

    def mask_points(
        self,
        levels: Sequence[Tensor],
        boxes: Sequence[Tensor],
        matches: Sequence[Tensor],
        truths: Sequence[Truth],
        planes: Planes | None,
    ) -> list[Tensor]:
        """Logits, targets and confidence at the pixel under each mask cell's centre.

        `matches` are the defects that `boxes` stand for. Averaging over a cell instead would put
        a thin crack below one half everywhere.
        """
        windows, labels, defects = [], [], []
        for of_image, match, truth in zip(boxes, matches, truths, strict=True):
            drawn = truth.has_mask[match]
            windows.append(self.windows(of_image[drawn], truth.confidence.shape))
            labels.append(truth.labels[match[drawn]])
            defects.append(match[drawn])

        points = []
        for image, logits in enumerate(self.mask_logits(levels, windows, labels)):
            rows, columns = _centres(windows[image], logits.shape[-1])
            if planes:
                plane = planes.index[image, labels[image]]
                logits = logits + planes.logits[plane[:, None, None], rows, columns]
            targets = truths[image].masks[defects[image][:, None, None], rows, columns].float()
            points.append((logits, targets, truths[image].confidence[rows, columns]))
        return [torch.cat(part) for part in zip(*points, strict=True)]


def _centres(windows: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    steps = (torch.arange(cells, device=windows.device) + 0.5) / cells
    pixels = windows[:, :2, None] + (windows[:, 2:] - windows[:, :2])[:, :, None] * steps
    return pixels[:, 1, :, None].long(), pixels[:, 0, None, :].long()
