"""What a training image says about its masks, as tensors."""

from dataclasses import dataclass
from typing import Self

import torch
from mmdet.structures import DetDataSample
from torch import Tensor


@dataclass(frozen=True)
class Truth:
    boxes: Tensor
    labels: Tensor
    masks: Tensor
    """Defects x height x width. That of a defect with only a box fills the box."""
    has_mask: Tensor
    confidence: Tensor
    """Height x width, from 0 to 1."""

    @classmethod
    def of(cls, sample: DetDataSample) -> Self:
        """`has_mask` and `confidence` are ours: MMDetection's own pipelines give neither."""
        instances = sample.gt_instances
        masks = instances.masks.to_tensor(torch.bool, instances.labels.device)
        has_mask = instances.get("has_mask", masks.new_ones(len(masks)))
        confidence = sample.get("confidence", instances.bboxes.new_ones(()).expand(masks.shape[1:]))
        return cls(instances.bboxes, instances.labels, masks, has_mask, confidence)
