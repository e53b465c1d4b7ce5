import math

import numpy as np
import pytest

from tune_spaces.optimisers import equations as eq


def test_eq5_pulls_towards_memory_and_best():
    moved = eq.attraction(np.array([1.0, 0]), np.array([3.0, 0]), np.array([1.0, 4]), 0.5, 0.25)
    assert moved.tolist() == [2, 1]


def test_eq6_keeps_the_k_best_and_no_failure():
    fish = eq.Fish(np.zeros(1))
    for value in [7, 3, 9, math.inf, 1, 5, 8, 2]:
        fish.remember(np.array([value]), value)
    assert [value for value, _ in fish.bank] == [1, 2, 3, 5, 7]


def test_eq7_scales_the_step_by_the_way_to_the_best():
    moved = eq.levy_flight(np.array([1.0, 2]), np.array([3.0, 2]), 0.5, np.array([-4.0, 9]))
    assert moved.tolist() == [-3, 2]


def test_levy_steps_have_mantegnas_sigma_and_a_power_tail():
    assert eq.levy_sigma(1.5) == pytest.approx(0.6966, abs=1e-4)
    steps = np.abs(eq.levy_steps((400_000,), np.random.default_rng(0)))
    assert (steps > 5).sum() / (steps > 20).sum() == pytest.approx(4**1.5, rel=0.1)


def test_the_papers_energy_ends_at_95_percent():
    assert (eq.energy(0, 0.05), eq.energy(1, 0.05)) == pytest.approx((1, 0.951229))


def test_the_least_crowded_memory_attracts():
    places = np.array([[0.0], [0.1], [0.2], [1.0]])
    assert eq.crowding_distance(places) == pytest.approx([0.2, 0.2, 0.9, 1.6])
    assert eq.Fish(places[0], list(enumerate(places))).memory().tolist() == [1]


def test_the_worst_15_percent_are_replaced():
    school = [eq.Fish(np.zeros(2), [(-n, np.zeros(2))]) for n in range(20)]
    assert sorted(eq.replace_worst(school, np.random.default_rng(0))) == [0, 1, 2]
    assert [not fish.bank for fish in school] == [True] * 3 + [False] * 17
