"""The equations of RLOO and PPO. A tensor holds one value per sampled token unless it says not."""

import torch
from torch import Tensor


def kl_k1(log_probs: Tensor, reference: Tensor) -> Tensor:
    """log(pi / pi_ref), whose mean over the policy's own samples is the KL divergence."""
    return log_probs - reference


def token_rewards(reward: float, kl: Tensor, beta: float) -> Tensor:
    """R - beta * log(pi / pi_ref): each token pays its own KL, and the last one earns R."""
    rewards = -beta * kl
    rewards[-1] += reward
    return rewards


def rloo_advantages(rewards: Tensor) -> Tensor:
    """Each of one prompt's K rewards, less the mean of the other K - 1."""
    return rewards - (rewards.sum() - rewards) / (len(rewards) - 1)


def gae(rewards: Tensor, values: Tensor, gamma: float, lam: float) -> Tensor:
    """Generalised advantage estimates along one response, after which the value is zero."""
    following = torch.cat([values[1:], values.new_zeros(1)])
    advantages = (rewards + gamma * following - values).tolist()
    for token in reversed(range(len(advantages) - 1)):
        advantages[token] += gamma * lam * advantages[token + 1]
    return values.new_tensor(advantages)


def normalised(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)


def clipped_policy_loss(log_probs: Tensor, old: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's surrogate. At a ratio of one, its gradient is REINFORCE's.

    `old` comes from the weights that drew the tokens, so the ratio is also the importance
    weight that corrects for a rollout which is one update stale.
    """
    ratio = (log_probs - old).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def is_clipped(log_probs: Tensor, old: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Where the surrogate has no gradient."""
    return ((log_probs - old).exp() - 1) * advantages.sign() > clip


def clipped_value_loss(values: Tensor, old: Tensor, returns: Tensor, clip: float) -> Tensor:
    near_old = old + (values - old).clamp(-clip, clip)
    return 0.5 * torch.maximum((values - returns) ** 2, (near_old - returns) ** 2)


def explained_variance(values: Tensor, returns: Tensor) -> float:
    """One for a perfect critic, zero for one no better than a constant."""
    spread = float(returns.var(correction=0))
    return 1 - float((returns - values).var(correction=0)) / spread if spread > 1e-4 else 0.0
