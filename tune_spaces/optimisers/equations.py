"""Section 2.4 of the fusion Mask R-CNN paper, with its settings."""

import math
from dataclasses import dataclass, field

import numpy as np

from tune_spaces.optimisers.cube import Array

LEVY_EXPONENT = 1.5
STEP_SIZE = 0.7
PERSONAL_PULL, GLOBAL_PULL = 0.6, 1.0
REPLACED_SHARE = 0.15
MEMORY_SIZE = 5
"""K, which the paper does not give."""


def attraction(
    position: Array, memory: Array, best: Array, alpha: Array | float, beta: Array | float
) -> Array:
    """Eq. 5."""
    return position + alpha * (memory - position) + beta * (best - position)


def levy_sigma(exponent: float) -> float:
    """The sigma of Eq. 7, by Mantegna's rule."""
    above = math.gamma(1 + exponent) * math.sin(math.pi * exponent / 2)
    below = math.gamma((1 + exponent) / 2) * exponent * 2 ** ((exponent - 1) / 2)
    return float((above / below) ** (1 / exponent))


def levy_steps(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """L of Eq. 7."""
    spread = np.abs(rng.standard_normal(shape)) ** (1 / LEVY_EXPONENT)
    return rng.normal(0, levy_sigma(LEVY_EXPONENT), shape) / spread


def levy_flight(position: Array, best: Array, alpha: Array | float, steps: Array) -> Array:
    """Eq. 7."""
    return position + alpha * steps * (best - position)


def energy(progress: float, decay: float) -> float:
    """E = E0 exp(-kappa t / T), with E0 = 1."""
    return math.exp(-decay * progress)


def crowding_distance(points: Array) -> Array:
    """The gaps between each point's two neighbours, as shares of each axis's range, summed.

    An outermost point counts its one gap twice. NSGA-II gives it infinity, but a few points in
    many dimensions are all outermost somewhere.
    """
    order = points.argsort(axis=0, kind="stable")
    ranked = np.take_along_axis(points, order, axis=0)
    padded = np.pad(ranked, ((1, 1), (0, 0)), "reflect", reflect_type="odd")
    gaps = np.empty_like(points)
    np.put_along_axis(gaps, order, padded[2:] - padded[:-2], axis=0)
    return (gaps / np.maximum(np.ptp(points, axis=0), 1e-12)).sum(axis=1)


@dataclass
class Fish:
    position: Array
    bank: list[tuple[float, Array]] = field(default_factory=list)
    """Its K best values and where it found them, best first."""

    @property
    def fitness(self) -> float:
        return self.bank[0][0] if self.bank else math.inf

    def remember(self, position: Array, value: float) -> None:
        """Eq. 6, for a bank of K."""
        self.position = position
        if math.isfinite(value):
            self.bank = sorted([*self.bank, (value, position)], key=lambda m: m[0])[:MEMORY_SIZE]

    def memory(self) -> Array:
        """The least crowded of the bank; of equals, the best."""
        if not self.bank:
            return self.position
        places = np.array([place for _, place in self.bank])
        return places[crowding_distance(places).round(9).argmax()]


def replace_worst(school: list[Fish], rng: np.random.Generator) -> list[int]:
    """Put new fish, at random places, in the stead of the worst 15%. Returns their indices."""
    ranked = sorted(range(len(school)), key=lambda n: school[n].fitness)
    worst = ranked[len(school) - int(REPLACED_SHARE * len(school)) :]
    for n in worst:
        school[n] = Fish(rng.random(len(school[n].position)))
    return worst
