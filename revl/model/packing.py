"""Many sequences in one forward pass, with no padding and each shared prefix computed once.

Every distinct prefix has a slot, which holds the key and value of its last token. Training packs
into fresh slots; an engine keeps its slots between passes, which makes them its prefix cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from revl.prompts import Prompt


@dataclass(frozen=True)
class Span:
    """The last `new` tokens of a sequence, which this pass computes."""

    prompt: Prompt
    tokens: Sequence[int]
    """The whole sequence, from the prompt's first token."""
    slots: NDArray[np.int64]
    """One for each token."""
    new: int

    @property
    def start(self) -> int:
        return len(self.slots) - self.new

    @property
    def new_image_tokens(self) -> range:
        return range(max(self.start, self.prompt.image.start), self.prompt.image.stop)

    def pieces(self, most: int) -> list["Span"]:
        """The same work as the fewest spans of even length, none with more than `most` tokens."""
        count = -(-self.new // most)
        ends = [self.start + self.new * number // count for number in range(count + 1)]
        return [
            Span(self.prompt, self.tokens[:end], self.slots[:end], end - start)
            for start, end in pairwise(ends)
        ]


@dataclass
class PrefixTree:
    """Hands out slots so that sequences which start alike get the same ones."""

    free: list[int]
    children: dict[tuple[int, int | str], int] = field(default_factory=dict)

    @classmethod
    def with_slots(cls, count: int) -> "PrefixTree":
        return cls(list(reversed(range(count))))

    def extend(self, slots: list[int], prompt: Prompt, tokens: Sequence[int]) -> int:
        """Grow `slots` until it covers `tokens`. Returns how many of them are newly taken."""
        spare = len(self.free)
        for index in range(len(slots), len(tokens)):
            token = prompt.digest if index in prompt.image else tokens[index]
            edge = (slots[-1] if slots else -1, token)
            if edge not in self.children:
                self.children[edge] = self.free.pop()
            slots.append(self.children[edge])
        return spare - len(self.free)

    def release(self, slots: set[int]) -> None:
        """`slots` must include all that descend from them."""
        self.free += slots.intersection(self.children.values())
        self.children = {edge: slot for edge, slot in self.children.items() if slot not in slots}


def pack(sequences: Sequence[tuple[Prompt, Sequence[int]]]) -> list[Span]:
    """Prompts with their continuations. A slot is then its token's place in the packed pass."""
    tree = PrefixTree.with_slots(sum(len(prompt.ids) + len(more) for prompt, more in sequences))
    spans = []
    for prompt, more in sequences:
        tokens, slots = (*prompt.ids, *more), list[int]()
        new = tree.extend(slots, prompt, tokens)
        spans.append(Span(prompt, tokens, np.array(slots), new))
    return spans
