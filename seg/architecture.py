"""The network's typed settings, and the MMDetection config that they stand for."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field, JsonValue, PositiveFloat

from pvdx.domain import Method, Modality
from pvdx.schema import Strict, read_yaml
from pvdx.storage import Location
from seg.anchors import USUAL_ANCHORS

BASE_CONFIG = Path(__file__).parent / "model" / "fusion-mask-rcnn.yaml"
STRIDES = (4, 8, 16, 32, 64)
BOX_MARGIN = 4
"""With masks, both stages see boxes grown by this many pixels, so that a hairline has a box."""

Network = Literal[
    "mobilenetv3_large_100", "resnet18", "resnet34", "resnet50", "resnet101", "convnext_tiny"
]
PRETRAINED: dict[Network, str] = {
    "mobilenetv3_large_100": "timm/mobilenetv3_large_100.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet101": "timm/resnet101.a1_in1k",
    "convnext_tiny": "timm/convnext_tiny.in12k_ft_in1k",
}

Channels = Annotated[int, Field(ge=8, multiple_of=8)]
Share = Annotated[float, Field(gt=0, lt=1)]


class LossWeights(Strict):
    classes: float = Field(1, ge=0)
    boxes: float = Field(1, ge=0)
    masks: float = Field(1, ge=0)


class Architecture(Strict):
    backbone: Network = "resnet50"
    """The network that each modality has, unless `backbones` names another for it."""
    depth: Literal[18, 34, 50, 101] | None = None
    """A ResNet of this depth takes the place of `backbone`."""
    backbones: dict[Modality, Network] = Field(default_factory=dict)
    pretrained: bool | str = True
    """True is timm's ImageNet weights. A hub name or a folder replaces those of `backbone`."""
    stages: int = Field(4, ge=2, le=4)
    frozen_stages: int = Field(1, ge=0, le=4)
    norm: Literal["frozen", "batch"] = "frozen"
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
    anchor_scales: tuple[PositiveFloat, ...] | None = Field(None, min_length=1)
    anchor_ratios: tuple[PositiveFloat, ...] | None = Field(None, min_length=1)
    """Anchors that are not given are fitted to the training boxes."""
    roi_size: int = Field(7, ge=1, le=28)
    proposals: int = Field(512, ge=1)
    rois: int = Field(256, ge=4)
    """Sampled from each training image."""
    loss_weights: LossWeights = LossWeights()
    nms_iou: Share = 0.5
    mask_threshold: Share = 0.5

    @property
    def usual_network(self) -> Network:
        return cast(Network, f"resnet{self.depth}") if self.depth else self.backbone

    def network(self, modality: Modality) -> Network:
        return self.backbones.get(modality, self.usual_network)

    def weights(self, network: Network) -> str | None:
        if isinstance(self.pretrained, str) and network == self.usual_network:
            return self.pretrained
        return PRETRAINED[network] if self.pretrained else None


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
        "box_margin": BOX_MARGIN,
        "backbone.modalities": list(modalities),
        "backbone.networks": [model.network(modality) for modality in modalities],
        "backbone.norm": model.norm,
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
        "rpn_head.classes": classes,
        "image_head.in_channels": model.width,
        "image_head.num_classes": classes,
        "rpn_head.anchor_generator.scales": list(model.anchor_scales or USUAL_ANCHORS.scales),
        "rpn_head.anchor_generator.ratios": list(model.anchor_ratios or USUAL_ANCHORS.ratios),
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
            "image_head": None,
            "rpn_head.type": "BatchedRPNHead",
            "rpn_head.feat_channels": model.width,
            "rpn_head.loss_bbox": {"type": "SmoothL1Loss", "beta": 0.11},
            "test_cfg.rcnn.first_stage_share": 0,
            "test_cfg.rcnn.image_share": 0,
            "test_cfg.rcnn.box_voting": False,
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
    if method == "paper":
        del config["rpn_head"]["classes"]
    return config
