"""The first look's output weights, fitted in closed form to the screen's logits.

A short run teaches the language model to write, but it learns only roughly to read the class
from the image's tokens. The class is still in its last hidden state, where a regression finds it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import torch
from torch import Tensor

from revl.model.policy import Policy, Row
from revl.sft.alignment import ridge
from revl.sft.examples import Example
from revl.sft.features import FeatureCache
from revl.sft.tower import Channels

_PENALTY, _AT_ONCE = 0.005, 32
_DOUBT_SPREAD = 2.0
"""Of the logits that are drawn for a doubtful image."""


@torch.no_grad()
def fit_readout(policy: Policy, features: FeatureCache, examples: Sequence[Example]) -> Tensor:
    """For each class, how its letter's output weights differ from the letters' mean.

    The policy's tower is a screen. Every rank calls this with the same `examples`.
    """
    channels, generator = Channels(len(policy.codec.looks)), torch.Generator().manual_seed(0)
    states, logits = [], []
    for part in map(features.attach, batched(examples, _AT_ONCE)):
        maps = torch.stack([e.prompt.features for e in part if e.prompt.features is not None])
        for each in (maps, _made_doubtful(maps, channels, generator)):
            pairs = zip(part, each, strict=True)
            rows = [Row(replace(e.prompt, features=own), e.response[:1]) for e, own in pairs]
            states.append(policy.hidden(rows))
            logits.append(each[..., channels.logits].float().mean((1, 2)))
    hidden, targets = (torch.cat(each).cpu().double() for each in (states, logits))
    targets = targets - targets.mean(1, keepdim=True)
    # The states' mean is long and nearly the same in all of them, so it can carry the bias.
    mean = hidden.mean(0)
    bias = torch.outer(targets.mean(0), mean) / mean.square().sum()
    across = hidden - torch.outer(hidden @ mean, mean) / mean.square().sum()
    return ridge(across + mean, targets - hidden @ bias.T, _PENALTY).add(bias).float()


def _made_doubtful(maps: Tensor, channels: Channels, generator: torch.Generator) -> Tensor:
    """The tower's outputs with logits near a tie.

    The screen is sure of nearly all its training images, so they do not show where classes meet.
    """
    drawn = _DOUBT_SPREAD * torch.randn(len(maps), 1, 1, channels.classes, generator=generator)
    doubtful = maps.clone()
    doubtful[..., channels.logits] = (drawn - drawn.mean(-1, keepdim=True)).to(maps)
    return doubtful
