"""The screen's heads, which read a class and the place of its evidence from a feature map."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_RARE = -4.0
_HIDDEN_WIDTH = 64


class ScreenOutput(NamedTuple):
    logits: Tensor
    """Of the most severe class in each image."""
    presence: Tensor
    """A logit for each class on its own, which can name second defects."""
    evidence: Tensor
    """A logit for each class at each place: batch x classes x rows x columns."""
    means: Tensor
    """Of each of the backbone's features, which the out-of-distribution test compares."""


class LinearHead(nn.Module):
    """For a CNN that learns. The maximum keeps a hairline that the mean would dilute."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(2 * channels, classes)
        self.presence = nn.Linear(2 * channels, classes)
        self.evidence = nn.Conv2d(channels, classes, 1)
        with torch.no_grad():
            for layer in (self.classifier, self.presence, self.evidence):
                layer.weight.mul_(0.1)
            self.evidence.get_parameter("bias").fill_(_RARE)

    def forward(self, features: Tensor) -> ScreenOutput:
        means = features.mean((2, 3))
        pooled = torch.cat([means, features.amax((2, 3))], 1)
        outputs = self.classifier(pooled), self.presence(pooled), self.evidence(features), means
        return ScreenOutput(*(output.float() for output in outputs))


class AttentionHead(nn.Module):
    """A hidden layer judges each place on its own, and attention picks the places that decide.

    This is attention-based multiple-instance learning (Ilse et al., 2018). Unlike a maximum, it
    can be written as a transformer's layers, so a vision tower can take it over.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        width = min(_HIDDEN_WIDTH, channels)
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.hidden = nn.Linear(channels, width)
        self.attention = nn.Linear(width, 1, bias=False)
        self.classifier = nn.Linear(2 * width, classes)
        self.presence = nn.Linear(2 * width, classes)
        self.evidence = nn.Linear(width, classes)
        nn.init.constant_(self.evidence.bias, _RARE)

    def standardise(self, features: Tensor) -> None:
        """Take each channel's mean and spread from some training images."""
        spread, self.centre = torch.std_mean(features.float(), (0, 2, 3))
        self.spread = spread + 0.1 * spread.mean() + 1e-6

    def hidden_layer(self) -> tuple[Tensor, Tensor]:
        """Its weight and bias, with the standardisation folded in."""
        weight = self.hidden.weight / self.spread
        return weight, self.hidden.bias - (weight * self.centre).sum(1)

    def forward(self, features: Tensor) -> ScreenOutput:
        places = features.permute(0, 2, 3, 1)
        hidden = F.gelu(F.linear(places, *self.hidden_layer()))
        flat = hidden.flatten(1, 2)
        attended = (self.attention(flat).transpose(1, 2).softmax(2) @ flat)[:, 0]
        pooled = torch.cat([flat.mean(1), attended], 1)
        evidence = self.evidence(hidden).permute(0, 3, 1, 2)
        outputs = self.classifier(pooled), self.presence(pooled), evidence, places.mean((1, 2))
        return ScreenOutput(*(output.float() for output in outputs))
