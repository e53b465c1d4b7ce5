"""MMDetection's region proposal network, with the whole batch ranked and decoded at once."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import RPNHead
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms


@MODELS.register_module()
class BatchedRPNHead(RPNHead):
    """`nms_pre` counts over all levels together."""

    def predict_by_feat(
        self,
        scores: Sequence[Tensor],
        deltas: Sequence[Tensor],
        batch_img_metas: Sequence[Any],
        cfg: Any,
    ) -> list[InstanceData]:
        sizes = [level.shape[2:] for level in scores]
        anchors = torch.cat(self.prior_generator.grid_priors(sizes, device=scores[0].device))
        best, chosen = _by_anchor(scores, 1)[..., 0].topk(min(cfg.nms_pre, len(anchors)))
        moves = _by_anchor(deltas, 4).gather(1, chosen[..., None].expand(-1, -1, 4))
        size = batch_img_metas[0].get("pad_shape", batch_img_metas[0]["img_shape"])
        boxes = self.bbox_coder.decode(anchors[chosen.flatten()], moves.flatten(0, 1), size)
        found = []
        for of_image, logits in zip(boxes.view_as(moves), best, strict=True):
            real = (of_image[:, 2:] - of_image[:, :2]).amin(1) > cfg.min_bbox_size
            kept = nms(of_image[real], logits[real], cfg.nms.iou_threshold)[: cfg.max_per_img]
            found.append(InstanceData(bboxes=of_image[real][kept]))
        return found


def _by_anchor(levels: Sequence[Tensor], values: int) -> Tensor:
    return torch.cat(
        [level.permute(0, 2, 3, 1).reshape(len(level), -1, values) for level in levels], 1
    )
