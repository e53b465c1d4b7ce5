import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import tensor
from torch.testing import assert_close

from revl.rl import objectives


def test_rloo_baseline_is_the_mean_of_the_other_five():
    advantages = objectives.rloo_advantages(tensor([1.0, 0, 0, 1, 0, 0]))
    assert_close(advantages, tensor([0.8, -0.4, -0.4, 0.8, -0.4, -0.4]))


def test_each_token_pays_its_kl_and_the_last_earns_the_reward():
    kl = objectives.kl_k1(tensor([-1.0, -2.0, -0.5]), tensor([-1.5, -1.0, -0.5]))
    assert_close(objectives.token_rewards(2.0, kl, beta=0.1), tensor([-0.05, 0.1, 2.0]))


def test_gae_by_hand():
    # Deltas: 0 + 0.9 * 0.2 - 0.5 = -0.32; 0 + 0.9 * 0.6 - 0.2 = 0.34; 1 - 0.6 = 0.4.
    advantages = objectives.gae(tensor([0.0, 0, 1]), tensor([0.5, 0.2, 0.6]), gamma=0.9, lam=0.5)
    assert_close(advantages, tensor([-0.32 + 0.45 * 0.52, 0.34 + 0.45 * 0.4, 0.4]))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(-2, 2)), min_size=1, max_size=20))
def test_undiscounted_gae_is_the_return_less_the_value(tokens):
    rewards, values = tensor(tokens, dtype=torch.float64).T
    assert_close(objectives.gae(rewards, values, 1, 1), rewards.flip(0).cumsum(0).flip(0) - values)


def test_policy_loss_by_hand():
    log_probs = tensor([1.5, 0.5, 1.5, 0.5, 1.1]).log().requires_grad_()
    arguments = (log_probs, torch.zeros(5), tensor([2.0, 2, -2, -2, 1]), 0.2)
    loss = objectives.clipped_policy_loss(*arguments)
    loss.sum().backward()
    assert_close(loss, tensor([-2.4, -1.0, 3.0, 1.6, -1.1]))
    assert_close(log_probs.grad, tensor([0, -1.0, 3.0, 0, -1.1]))
    assert objectives.is_clipped(*arguments).tolist() == [True, False, False, True, False]


def test_the_ratio_makes_a_stale_sample_estimate_the_current_policys_gradient():
    logits = tensor([0.1, 0.0, -0.1], requires_grad=True)
    stale, rewards = tensor([0.0, 0.05, 0.0]).log_softmax(0), tensor([1.0, -2.0, 0.5])
    (exact,) = torch.autograd.grad(-(logits.softmax(0) * rewards).sum(), logits)
    losses = objectives.clipped_policy_loss(logits.log_softmax(0), stale, rewards, 0.2)
    assert_close(torch.autograd.grad((stale.exp() * losses).sum(), logits)[0], exact)


def test_value_loss_by_hand():
    values, old, returns = tensor([1.0, 0.1, -1.0]), torch.zeros(3), torch.ones(3)
    loss = objectives.clipped_value_loss(values, old, returns, 0.2)
    assert_close(loss, tensor([0.5 * 0.8**2, 0.5 * 0.9**2, 0.5 * 2**2]))


def test_normalised_advantages():
    assert_close(objectives.normalised(tensor([1.0, 2, 3])), tensor([-1, 0, 1]) * math.sqrt(1.5))
    assert objectives.normalised(tensor([4.0])).tolist() == [0]


@pytest.mark.parametrize(("values", "expected"), [([1, -1], 1), ([3, 3], 0), ([0.5, -0.5], 0.75)])
def test_explained_variance(values, expected):
    assert objectives.explained_variance(tensor(values).float(), tensor([1.0, -1.0])) == expected
