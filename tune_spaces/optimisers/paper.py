"""`hfoa-paper`: the Enhanced HawkFish Optimisation Algorithm as published."""

import math

import numpy as np

from tune_spaces.optimisers import equations as eq
from tune_spaces.optimisers.cube import Array, Generational

ITERATIONS = 40
ENERGY_DECAY = 0.05
TOLERANCE = 1e-3
PATIENCE = 5
"""The paper gives none, and would then stop at the first iteration without a new best."""


class PaperHawkFish(Generational):
    """30 fish in lockstep, for 40 iterations or until the best stops improving."""

    def _first_generation(self, points: Array) -> Array:
        self.school = [eq.Fish(point) for point in points]
        self._best = points[0]
        self._best_values = [math.inf]
        return points

    def _next_generation(self, points: Array, values: Array) -> Array:
        for fish, point, value in zip(self.school, points, values, strict=True):
            fish.remember(point, value)
        if values.min() < self._best_values[-1]:
            self._best = points[values.argmin()]
        self._best_values.append(min(self._best_values[-1], float(values.min())))
        iteration = len(self._best_values) - 1
        gain = self._best_values[max(iteration - PATIENCE, 0)] - self._best_values[-1]
        self.finished = iteration == ITERATIONS or gain < TOLERANCE

        newcomers = eq.replace_worst(self.school, self.rng)
        energy = eq.energy(iteration / ITERATIONS, ENERGY_DECAY)
        moved = [
            fish.position if n in newcomers else self._move(fish, energy)
            for n, fish in enumerate(self.school)
        ]
        return np.clip(moved, 0, 1)

    def _move(self, fish: eq.Fish, energy: float) -> Array:
        # With fixed pulls, beta near 1 would land every fish on the best in one step.
        personal, social = energy * self.rng.random((2, self.cube.size))
        alpha, beta = eq.PERSONAL_PULL * personal, eq.GLOBAL_PULL * social
        drawn = eq.attraction(fish.position, fish.memory(), self._best, alpha, beta)
        steps = eq.levy_steps(drawn.shape, self.rng)
        return eq.levy_flight(drawn, self._best, eq.STEP_SIZE * energy, steps)
