import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from revl.engines.writing import Rollout
from revl.prompts import Prompt
from revl.rl.experience import Episode, joined, sampled_only, with_gae, with_rloo_advantages
from revl.rl.recipe import PpoRecipe, RlooRecipe


def episode(reward, sampled=(True,)):
    log_probs = tuple(-1.0 - n for n in range(len(sampled)))
    rollout = Rollout(tuple(range(len(sampled))), log_probs, sampled, None, "", True)
    return Episode.of(Prompt((0,)), rollout, 0, reward)


def test_inserted_tokens_have_no_log_probability_and_no_score():
    episodes = [episode(0, (True, False, False, True)), episode(0)]
    assert episodes[0].log_probs.tolist() == [-1, -4]
    assert sampled_only(torch.arange(5), episodes).tolist() == [0, 3, 4]


def test_rloo_compares_answers_to_one_prompt_after_their_kl():
    recipe = RlooRecipe(prompts=2, samples=2, batch_size=4, kl=0.5)
    kl = [tensor([value]) for value in (0.0, 0, 0, 6)]
    scored = with_rloo_advantages([episode(reward) for reward in (1, 0, 9, 9)], kl, recipe)
    assert_close(joined([e.advantages for e in scored]), tensor([1.0, -1, 3, -3]) / 5**0.5)


def test_ppo_returns_are_unnormalised_and_skip_inserted_tokens():
    recipe = PpoRecipe(prompts=1, batch_size=1, kl=0.1)
    (scored,) = with_gae(
        [episode(1, (True, False, True))], [tensor([2.0, 1])], [tensor([0.5, 0])], recipe
    )
    assert scored.returns.tolist() == pytest.approx([0.7, 0.9])
    assert scored.advantages.tolist() == pytest.approx([-1, 1])
