"""The screen's network: a backbone, and heads for the class and for where its evidence lies."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from pvdx.errors import PvdxError
from pvdx.model_card import ModelCard
from revl.screen.backbones import make_backbone
from revl.screen.heads import AttentionHead, LinearHead, ScreenOutput
from revl.screen.settings import WEIGHTS, ScreenSettings


class TorchNetwork(nn.Module):
    """Its forward pass gives a `ScreenOutput`."""

    @property
    def device_type(self) -> str:
        return next(self.parameters()).device.type

    @torch.inference_mode()
    def infer(self, planes: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        device = next(self.parameters()).device
        batch = torch.from_numpy(planes).to(device, memory_format=torch.channels_last)
        return [output.cpu().numpy() for output in self(batch)]


class ScreenNetwork(TorchNetwork):
    def __init__(
        self, settings: ScreenSettings, classes: int, pretrained: Path | None = None
    ) -> None:
        super().__init__()
        self.backbone = make_backbone(settings, pretrained).eval()
        with torch.no_grad():
            blank = torch.zeros(1, 3, settings.height, settings.width)
            self.channels = self.backbone(blank).shape[1]
        kind = AttentionHead if settings.head == "attention" else LinearHead
        self.head: AttentionHead | LinearHead = kind(self.channels, classes)

    def forward(self, planes: Tensor) -> ScreenOutput:
        return self.head(self.backbone(planes))


class Format1Network(TorchNetwork):
    """A screen of version 0.1: a timm classifier, which gives logits alone."""

    def __init__(self, settings: ScreenSettings, classes: int) -> None:
        super().__init__()
        name, pooling = settings.architecture.rpartition(":")[2], "catavgmax"
        model: Any = timm.create_model(name, num_classes=classes, global_pool=pooling)
        if settings.shallow:
            model.layer4 = nn.Identity()
            model.num_features = model.feature_info[-2]["num_chs"]
            model.reset_classifier(classes, pooling)
        self.model = model

    def forward(self, planes: Tensor) -> ScreenOutput:
        logits = self.model(planes)
        return ScreenOutput(logits, logits, logits[..., None, None][..., :0], logits[:, :0])


def load_network(folder: Path, card: ModelCard, device: str) -> TorchNetwork:
    settings = ScreenSettings.parse(card.settings, folder)
    is_format_1 = settings.head == "timm"
    kind = Format1Network if is_format_1 else ScreenNetwork
    network = kind(settings, len(card.taxonomy.names))
    try:
        stored = network.get_submodule("model") if is_format_1 else network
        stored.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError):
        raise PvdxError(f"{folder / WEIGHTS} is missing or damaged. Copy it again.") from None
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval()
