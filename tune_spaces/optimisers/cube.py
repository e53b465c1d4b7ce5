"""The unit cube that every optimiser searches, and the contract that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Axis:
    edges: tuple[float, ...] | None = None
    """From 0 to 1, around each of a discrete axis's values. None is continuous."""
    ordered: bool = True

    @classmethod
    def of_categories(cls, count: int) -> "Axis":
        return cls(tuple(np.linspace(0, 1, count + 1).tolist()), ordered=False)


class Cube:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, self.size = tuple(axes), len(axes)
        self.ordered = np.array([axis.ordered for axis in axes], dtype=bool)
        self._edges = {n: np.array(axis.edges) for n, axis in enumerate(axes) if axis.edges}

    def snap(self, points: Array) -> Array:
        """Into the cube, and to the middle of each discrete value, so that equals are equal."""
        snapped = points.clip(0, 1)
        for n, edges in self._edges.items():
            above = np.searchsorted(edges[1:-1], snapped[..., n], "right") + 1
            snapped[..., n] = (edges[above - 1] + edges[above]) / 2
        return snapped

    def latin_hypercube(self, count: int, rng: np.random.Generator) -> Array:
        strata = rng.random((count, self.size)).argsort(axis=0)
        return (strata + rng.random(strata.shape)) / count


@dataclass(frozen=True, eq=False)
class Ticket:
    """A point to evaluate. Tickets are numbered from 0 in the order that they were asked for."""

    number: int
    point: Array


class Optimiser(ABC):
    """`starts` are asked for first. `budget` sets the pace; it is the caller who stops."""

    finished = False
    """Whether the algorithm's own rule has ended the search."""

    def __init__(
        self, cube: Cube, budget: int, seed: int | None = None, starts: Sequence[Array] = ()
    ) -> None:
        self.cube, self.budget, self.starts = cube, budget, list(starts)
        self.rng = np.random.default_rng(seed)
        self.asked = 0
        self._begin()

    def ask(self) -> Ticket | None:
        """None if the search has finished, or must first be told more results."""
        if self.finished or (point := self._propose()) is None:
            return None
        self.asked += 1
        return Ticket(self.asked - 1, self.cube.snap(point))

    def tell(self, ticket: Ticket, value: float) -> None:
        """In any order. A value that is not finite is a failure."""
        self._learn(ticket, value if math.isfinite(value) else math.inf)

    def _first_points(self, count: int) -> Array:
        spread = self.cube.latin_hypercube(max(count - len(self.starts), 0), self.rng)
        return np.array([*self.starts, *spread])

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _propose(self) -> Array | None: ...

    @abstractmethod
    def _learn(self, ticket: Ticket, value: float) -> None: ...


class Generational(Optimiser):
    """Hands out one generation, and breeds the next when it has all its values."""

    POPULATION = 30

    def _begin(self) -> None:
        self._generation = self._first_generation(self._first_points(self.POPULATION))
        self._first_number = 0
        self._values: dict[int, float] = {}

    def _propose(self) -> Array | None:
        member = self.asked - self._first_number
        return self._generation[member] if member < len(self._generation) else None

    def _learn(self, ticket: Ticket, value: float) -> None:
        self._values[ticket.number] = value
        if len(self._values) == len(self._generation):
            values = np.array([self._values[number] for number in sorted(self._values)])
            self._generation = self._next_generation(self._generation, values)
            self._first_number, self._values = self.asked, {}

    @abstractmethod
    def _first_generation(self, points: Array) -> Array: ...

    @abstractmethod
    def _next_generation(self, points: Array, values: Array) -> Array: ...
