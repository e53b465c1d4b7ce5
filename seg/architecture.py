"""The network's typed settings, and the MMDetection config that they stand for."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, PositiveFloat

from pvdx.domain import Method, Modality
from pvdx.schema import Strict, read_yaml
from pvdx.storage import Location

BASE_CONFIG = Path(__file__).parent / "model" / "fusion-mask-rcnn.yaml"
STRIDES = (4, 8, 16, 32, 64)

Channels = Annotated[int, Field(ge=8, multiple_of=8)]
Share = Annotated[float, Field(gt=0, lt=1)]


class LossWeights(Strict):
    classes: float = Field(1, ge=0)
    boxes: float = Field(1, ge=0)
    masks: float = Field(1, ge=0)


class Architecture(Strict):
    depth: Literal[18, 50, 101] = 50
    pretrained: bool | str = True
    """True is timm's ImageNet ResNet of this depth; or give a hub name or a folder."""
    stages: int = Field(4, ge=2, le=4)
    frozen_stages: int = Field(1, ge=0, le=4)
    scales: dict[Modality, Annotated[float, Field(ge=0.25, le=1)]] = Field(default_factory=dict)
    """Shrinks a backbone's input, relative to the largest. The detail head sees every pixel."""
    fusion: Literal["features", "early"] = "features"
    attention: bool = True
    """Off: fusion weights are the prior everywhere, and the mask head has no attention."""
    log_prior: dict[Modality, float] = Field(default_factory=dict)
    """Added to the fusion attention's logits."""
    width: Channels = 256
    """Of the fused features, the pyramid, and the proposal and mask heads."""
    box_width: int = Field(1024, ge=8)
    detail_width: Channels = 32
    mask_convs: int = Field(4, ge=1)
    anchor_stride: Literal[4, 8] = 4
    """The finest level that proposes boxes."""
    anchor_scales: tuple[PositiveFloat, ...] = Field((3, 5), min_length=1)
    anchor_ratios: tuple[PositiveFloat, ...] = Field((0.15, 0.4, 1, 2.5, 6.5), min_length=1)
    roi_size: int = Field(7, ge=1, le=28)
    proposals: int = Field(512, ge=1)
    rois: int = Field(256, ge=4)
    """Sampled from each training image."""
    loss_weights: LossWeights = LossWeights()
    nms_iou: Share = 0.5
    mask_threshold: Share = 0.5

    @property
    def weights(self) -> str | None:
        if self.pretrained is True:
            return f"timm/resnet{self.depth}.a1_in1k"
        return self.pretrained or None


def mmdet_config(
    model: Architecture,
    modalities: Sequence[Modality],
    classes: int,
    *,
    masks: bool = True,
    method: Method = "default",
) -> dict[str, JsonValue]:
    """The `model` of an MMDetection config. Without `masks` it has no heads that draw."""
    scales = [model.scales.get(modality, 1.0) for modality in modalities]
    changes: dict[str, Any] = {
        "backbone.type": {"features": "ModalityBackbones", "early": "EarlyFusion"}[model.fusion],
        "backbone.modalities": list(modalities),
        "backbone.depth": model.depth,
        "backbone.stages": model.stages,
        "backbone.frozen_stages": min(model.frozen_stages, model.stages),
        "backbone.scales": [scale / max(scales) for scale in scales],
        "backbone.log_prior": [model.log_prior.get(m, 0.0) for m in modalities],
        "backbone.attention": model.attention,
        "backbone.out_channels": model.width,
        "neck.in_channels": [model.width] * model.stages,
        "neck.out_channels": model.width,
        "detail_head.num_modalities": len(modalities),
        "detail_head.in_channels": model.width,
        "detail_head.channels": model.detail_width,
        "detail_head.num_classes": classes,
        "detail_head.loss_weight": model.loss_weights.masks,
        "rpn_head.in_channels": model.width,
        "rpn_head.feat_channels": model.width,
        "rpn_head.anchor_generator.scales": list(model.anchor_scales),
        "rpn_head.anchor_generator.ratios": list(model.anchor_ratios),
        "rpn_head.anchor_generator.strides": [s for s in STRIDES if s >= model.anchor_stride],
        "roi_head.bbox_roi_extractor.roi_layer.output_size": model.roi_size,
        "roi_head.bbox_head.in_channels": model.width,
        "roi_head.bbox_head.fc_out_channels": model.box_width,
        "roi_head.bbox_head.roi_feat_size": model.roi_size,
        "roi_head.bbox_head.num_classes": classes,
        "roi_head.bbox_head.loss_cls.loss_weight": model.loss_weights.classes,
        "roi_head.bbox_head.loss_bbox.loss_weight": model.loss_weights.boxes,
        "roi_head.mask_head.num_convs": model.mask_convs,
        "roi_head.mask_head.in_channels": model.width,
        "roi_head.mask_head.conv_out_channels": model.width,
        "roi_head.mask_head.num_classes": classes,
        "roi_head.mask_head.attention": model.attention,
        "roi_head.mask_head.loss_mask.loss_weight": model.loss_weights.masks,
        "train_cfg.rcnn.sampler.num": model.rois,
        "test_cfg.rcnn.nms.iou_threshold": model.nms_iou,
        "test_cfg.rcnn.mask_thr_binary": model.mask_threshold,
    }
    for extractor in ("roi_head.bbox_roi_extractor", "roi_head.mask_roi_extractor"):
        changes[f"{extractor}.out_channels"] = model.width
        changes[f"{extractor}.featmap_strides"] = list(STRIDES[: model.stages])
    for proposals in ("train_cfg.rpn_proposal", "test_cfg.rpn"):
        changes[f"{proposals}.nms_pre"] = 2 * len(STRIDES) * model.proposals
        changes[f"{proposals}.max_per_img"] = model.proposals
    if method == "paper":
        changes |= {
            "box_margin": 0,
            "backbone.norm": "group",
            "backbone.frozen_stages": 0,
            "roi_head.mask_context": 0,
            "roi_head.mask_head.loss_mask.dice_weight": 0,
            "train_cfg.jittered_boxes": 0,
            "detail_head": None,
        }
    if not masks:
        changes |= dict.fromkeys(
            ("detail_head", "roi_head.mask_roi_extractor", "roi_head.mask_head")
        )
        # These loosen boxes, which is harmless only when a mask then fits them.
        changes |= {"box_margin": 0, "train_cfg.jittered_boxes": 0}

    # Through JSON, so that sections which YAML aliases are copies.
    config: dict[str, Any] = json.loads(json.dumps(read_yaml(Location.of(BASE_CONFIG))["model"]))
    for path, value in changes.items():
        *parents, key = path.split(".")
        section = config
        for parent in parents:
            section = section[parent]
        section[key] = value
    return config
