"""Attention over packed spans, as an attention function of transformers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from revl.model.packing import Span

PACKED = "pvdx_packed"

# A long span attends piece by piece, so that the masked half of its square is mostly skipped.
_PIECE_TOKENS = {"cpu": 127, "cuda": 1023}


@dataclass(frozen=True)
class Bucket:
    """Pieces of spans, of like length and place, padded for the attention product alone."""

    queries: Tensor
    """Pieces x new tokens: places in the pass."""
    keys: Tensor
    """Pieces x all tokens: slots."""
    mask: Tensor


@dataclass(frozen=True)
class Layout:
    """Who attends to whom in one pass. All layers share it."""

    buckets: list[Bucket]
    order: Tensor
    """Where each token of the pass is among the buckets' outputs."""
    slots: Tensor
    """The slot of each token of the pass."""
    cache: Tensor | None
    """Layers x (key, value) x slots x heads x width, kept between passes."""

    @classmethod
    def of(
        cls, spans: Sequence[Span], heads_per_key: int, like: Tensor, cache: Tensor | None
    ) -> "Layout":
        pieces, alike = list[Span](), defaultdict(list)
        for span in spans:
            for place, piece in enumerate(span.pieces(_PIECE_TOKENS[like.device.type])):
                alike[place, piece.new.bit_length()].append(len(pieces))
                pieces.append(piece)
        new = np.array([piece.new for piece in pieces])
        total = np.array([len(piece.slots) for piece in pieces])
        first = np.cumsum(new) - new

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(like.device)

        buckets, order, filled = [], np.empty(new.sum(), np.int64), 0
        for members in alike.values():
            # Padding repeats a piece's last token, so that no row is wholly masked.
            steps = np.minimum(np.arange(new[members].max()), new[members, None] - 1)
            queries = first[members, None] + steps
            order[queries] = filled + np.arange(queries.size).reshape(queries.shape)
            filled += queries.size
            keys = np.stack([np.resize(pieces[i].slots, total[members].max()) for i in members])
            last_seen = tensor((total - new)[members, None] + steps).repeat(1, heads_per_key)
            hidden = torch.arange(keys.shape[1], device=like.device) > last_seen[:, None, :, None]
            mask = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
            buckets.append(Bucket(tensor(queries), tensor(keys), mask))
        slots = np.concatenate([span.slots[span.start :] for span in spans])
        return cls(buckets, tensor(order), tensor(slots), cache)


def _rows(source: Tensor, index: Tensor) -> Tensor:
    return source.index_select(0, index.flatten()).unflatten(0, index.shape)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    # There the fused kernel takes about twice as long.
    if query.is_cpu and value.dtype == torch.bfloat16:
        return (query * scale @ key.mT + mask).softmax(-1) @ value
    return scaled_dot_product_attention(query, key, value, mask, scale=scale)


def packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    query, key, value = (x[0].transpose(0, 1) for x in (query, key, value))
    if layout.cache is not None:
        keys, values = layout.cache[module.layer_idx]
        key, value = (
            keys.index_copy_(0, layout.slots, key),
            values.index_copy_(0, layout.slots, value),
        )
    outputs = []
    for bucket in layout.buckets:
        # Heads that share a key become extra queries of one head, so keys are never repeated.
        grouped = (
            _rows(query, bucket.queries).unflatten(2, (key.shape[1], -1)).permute(0, 2, 3, 1, 4)
        )
        attended = _attend(
            grouped.flatten(2, 3),
            _rows(key, bucket.keys).transpose(1, 2),
            _rows(value, bucket.keys).transpose(1, 2),
            bucket.mask,
            scaling,
        )
        by_token = attended.unflatten(2, grouped.shape[2:4]).permute(0, 3, 1, 2, 4)
        outputs.append(by_token.reshape(-1, *query.shape[1:]))
    return torch.cat(outputs).index_select(0, layout.order)[None], None


AttentionInterface.register(PACKED, packed_attention)
