"""Choosing tokens, and guessing the next few so that one pass can confirm them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pvdx.errors import PvdxError
from revl.engines.engine import Request

_CONTEXTS = (4, 2, 1)
_MAX_PHRASES = 200_000


def choose(logits: Tensor, request: Request, position: int) -> tuple[int, Tensor]:
    """A token, and the log-probabilities that it was drawn from.

    The draw depends on the seed and position alone, so batching and guessing change no text.
    """
    if request.choices:
        allowed = list(request.choices)
        logits, kept = torch.full_like(logits, -torch.inf), logits[allowed]
        logits[allowed] = kept
    log_probs = (logits / (request.temperature or 1)).log_softmax(-1)
    if log_probs[0].isnan():
        raise PvdxError(
            "The reasoning model's output is not a number. Its weights are damaged, or it was "
            "trained at too high a learning rate."
        )
    if not request.temperature:
        return int(log_probs.argmax()), log_probs
    if request.top_p < 1:
        log_probs = nucleus(log_probs, request.top_p)
    cumulative = log_probs.exp().cumsum(-1, dtype=torch.float64)
    draw = np.random.default_rng([request.seed, position]).random()
    return int(torch.searchsorted(cumulative, draw * cumulative[-1], right=True)), log_probs


def nucleus(log_probs: Tensor, top_p: float) -> Tensor:
    """Keep the fewest likeliest tokens whose probabilities reach `top_p`."""
    best = log_probs.topk(min(256, len(log_probs))).values  # nearly always enough, and no sort
    if best.exp().sum() < top_p:
        best = log_probs.sort(descending=True).values
    last = int((best.exp().cumsum(-1) < top_p).sum().clamp(max=len(best) - 1))
    return log_probs.masked_fill(log_probs < best[last], -torch.inf).log_softmax(-1)


class Phrases:
    """What last followed each short run of tokens. Rationales repeat their phrases."""

    def __init__(self) -> None:
        self._next: dict[tuple[int, ...], int] = {}

    def learn(self, tokens: Sequence[int], start: int) -> None:
        """Remember how `tokens` went on from `start`."""
        if len(self._next) > _MAX_PHRASES:
            self._next.clear()
        for index in range(start, len(tokens)):
            for length in _CONTEXTS:
                self._next[tuple(tokens[max(0, index - length) : index])] = tokens[index]

    def guess(self, tokens: Sequence[int], count: int, stop: frozenset[int]) -> list[int]:
        recent, guesses = list(tokens[-_CONTEXTS[0] :]), list[int]()
        while len(guesses) < count:
            known = (self._next.get(tuple(recent[-length:])) for length in _CONTEXTS)
            token = next((token for token in known if token is not None), None)
            if token is None or token in stop:
                break
            guesses.append(token)
            recent.append(token)
        return guesses
