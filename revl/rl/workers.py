"""One worker of each role. In a group, every worker makes each call with its own share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pvdx.model_card import ModelCard
from pvdx.runs.checkpoints import Checkpoints
from pvdx.runs.session import Session
from revl.engines.choice import open_engine
from revl.engines.writing import Rollout, Sampling, Writer
from revl.export import AddedParts, export
from revl.grounding import screen_of
from revl.model.head import TokenScores
from revl.model.learner import make_learner, micro_batches
from revl.model.policy import Policy, Row
from revl.model.weights import Weights, engine_weights
from revl.prompts import Prompt
from revl.rl import objectives
from revl.rl.experience import Episode, by_episode, joined, sampled_only
from revl.rl.metrics import Metrics
from revl.rl.recipe import PpoRecipe, RlRecipe
from revl.rl.roles import Draw, Roles
from train_core.precision import training_dtype
from train_core.ranks import summed


class SamplerWorker:
    def __init__(self, folder: Path, card: ModelCard, recipe: RlRecipe, session: Session) -> None:
        device = session.device
        self.engine = open_engine(folder, card, device, recipe.engine, recipe.gpu_share, recipe)
        self._writer, self._recipe = Writer(self.engine.codec), recipe

    def sample(self, draws: Sequence[Draw]) -> list[Rollout]:
        temperature, limit = self._recipe.temperature, self._recipe.max_tokens
        scripts = [
            self._writer.roll_out(prompt, Sampling(temperature, seed=seed), limit)
            for prompt, seed in draws
        ]
        return self.engine.run(scripts)

    def load_weights(self, weights: Weights) -> None:
        self.engine.load_weights(weights)

    def close(self) -> None:
        self.engine.close()


class ReferenceWorker:
    def __init__(self, folder: Path, card: ModelCard, recipe: RlRecipe, session: Session) -> None:
        dtype = training_dtype(recipe.precision, session.device)
        self._policy, self._recipe = Policy.load(folder, card, session.device, dtype), recipe

    def score(self, episodes: Sequence[Episode]) -> list[Tensor]:
        def log_probs(part: Sequence[Episode]) -> Tensor:
            scores = self._policy(_rows(part), self._recipe.temperature)
            return sampled_log_probs(scores, part, self._policy, self._recipe.temperature)

        return _scored(log_probs, episodes, self._recipe)

    def close(self) -> None:
        self._policy.release()


class _TrainingWorker:
    def __init__(
        self, role: str, module: nn.Module, lr: float, recipe: RlRecipe, session: Session
    ) -> None:
        self._learner = make_learner(module, recipe, lr)
        self.writers = (f"{role}{session.rank}",)

    def save(self, checkpoints: Checkpoints, step: int) -> None:
        with checkpoints.saving(step, self.writers[0]) as folder:
            self._learner.save(folder)

    def load(self, checkpoints: Checkpoints, step: int) -> None:
        with checkpoints.loading(step, self.writers[0]) as folder:
            self._learner.load(folder)


class ActorWorker(_TrainingWorker):
    def __init__(self, folder: Path, card: ModelCard, recipe: RlRecipe, session: Session) -> None:
        self.policy = Policy.for_training(folder, card, recipe, session.device, recipe.seed)
        self._card, self._recipe, self._session = card, recipe, session
        super().__init__("actor", self.policy, recipe.lr, recipe, session)

    def encode(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        return self.policy.encode(prompts)

    def update(self, episodes: Sequence[Episode]) -> Metrics:
        recipe, device = self._recipe, self.policy.device
        tokens, answers = summed([sum(len(e.log_probs) for e in episodes), len(episodes)])
        sums = []
        for part in _micro_batches(episodes, recipe):
            scores = self._learner(_rows(part), recipe.temperature)
            log_probs = sampled_log_probs(scores, part, self.policy, recipe.temperature)
            old = joined([episode.log_probs for episode in part], device)
            advantages = joined([episode.advantages for episode in part], device)
            surrogate = (log_probs, old, advantages, recipe.clip)
            per_token = {
                "policy_loss": objectives.clipped_policy_loss(*surrogate),
                "entropy": sampled_only(scores.entropy, part),
                "clip_fraction": objectives.is_clipped(*surrogate),
                "probability_gap": (log_probs.exp() - old.exp()).abs(),
            }
            means = {name: values.sum() / max(1, tokens) for name, values in per_token.items()}
            loss = means["policy_loss"]
            if self.policy.codec.settings.first_look:
                labels = torch.tensor([episode.label for episode in part]).to(device, torch.long)
                looks = scores.class_logits[_starts(part)]
                means["look_loss"] = cross_entropy(looks, labels, reduction="sum") / answers
                loss = loss + recipe.look_weight * means["look_loss"]
            self._learner.backward(loss)
            sums.append(torch.stack(list(means.values())).detach())
        totals = summed(torch.stack(sums).sum(0).tolist())
        return dict(zip(means, totals, strict=True), grad_norm=self._learner.step())

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        return engine_weights(self.policy)

    def export(self, scores: Mapping[str, float]) -> None:
        card = self._card.updated(scores=dict(scores))
        screen = screen_of(self._session.start_from) if self._session.start_from else None
        images, added = self._recipe.val_images, AddedParts(screen)
        export(self.policy, self._learner, self._session, card, images, added=added)


class ValueModel(nn.Module):
    """The policy's own network, with a value in place of each next token's logits."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, width = policy, policy.family.config.get_text_config().hidden_size
        self.value = nn.Linear(width, 1, device=policy.device)
        for weight in self.value.parameters():
            nn.init.zeros_(weight)
        if policy.head.weight is not policy.network.get_input_embeddings().weight:
            policy.head.requires_grad_(False)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        return self.value(self.policy.hidden(rows).to(self.value.weight.dtype))[:, 0].float()


class CriticWorker(_TrainingWorker):
    def __init__(self, folder: Path, card: ModelCard, recipe: PpoRecipe, session: Session) -> None:
        policy = Policy.for_training(folder, card, recipe, session.device, recipe.seed)
        self._recipe = recipe
        super().__init__("critic", ValueModel(policy), recipe.critic_lr, recipe, session)

    def score(self, episodes: Sequence[Episode]) -> list[Tensor]:
        return _scored(self._values, episodes, self._recipe)

    def update(self, episodes: Sequence[Episode]) -> Metrics:
        (tokens,), total = summed([sum(len(e.log_probs) for e in episodes)]), 0.0
        for part in _micro_batches(episodes, self._recipe):
            values = self._values(part)
            old = joined([episode.values for episode in part], values.device)
            returns = joined([episode.returns for episode in part], values.device)
            losses = objectives.clipped_value_loss(values, old, returns, self._recipe.value_clip)
            self._learner.backward(losses.sum() / tokens)
            total += losses.sum().item() / tokens
        norm = self._learner.step()
        return {"value_loss": summed([total])[0], "critic_grad_norm": norm}

    def close(self) -> None:
        self._learner.close()

    def _values(self, part: Sequence[Episode]) -> Tensor:
        return sampled_only(self._learner(_rows(part)), part)


@contextmanager
def local_roles(
    folder: Path, card: ModelCard, recipe: RlRecipe, session: Session
) -> Iterator[Roles]:
    """Every role in this process, for a machine with no Ray."""
    actor = ActorWorker(folder, card, recipe, session)
    sampler = SamplerWorker(folder, card, recipe, session)
    yield Roles(
        actor,
        ReferenceWorker(folder, card, recipe, session),
        sampler,
        lambda: sampler.load_weights(actor.weights()),
        CriticWorker(folder, card, recipe, session) if isinstance(recipe, PpoRecipe) else None,
    )


def sampled_log_probs(
    scores: TokenScores, episodes: Sequence[Episode], policy: Policy, temperature: float
) -> Tensor:
    """Of each sampled token, under the distribution that the engine drew it from."""
    log_probs, codec = scores.log_probs, policy.codec
    if codec.settings.first_look:  # drawn among the classes alone
        starts = _starts(episodes)
        drawn = [codec.looks.index(episode.row.response[0]) for episode in episodes]
        looks = (scores.class_logits[starts] / temperature).log_softmax(-1)
        log_probs = log_probs.clone()
        log_probs[starts] = looks[list(range(len(drawn))), drawn]
    return sampled_only(log_probs, episodes)


@torch.no_grad()
def _scored(
    score: Callable[[Sequence[Episode]], Tensor], episodes: Sequence[Episode], recipe: RlRecipe
) -> list[Tensor]:
    return by_episode(
        torch.cat([score(part) for part in _micro_batches(episodes, recipe)]), episodes
    )


def _micro_batches(episodes: Sequence[Episode], recipe: RlRecipe) -> list[list[Episode]]:
    return micro_batches(episodes, Episode.tokens, recipe.micro_tokens)


def _rows(episodes: Sequence[Episode]) -> list[Row]:
    return [episode.row for episode in episodes]


def _starts(episodes: Sequence[Episode]) -> list[int]:
    """Where each response begins among all their tokens."""
    return list(accumulate((len(episode.sampled) for episode in episodes), initial=0))[:-1]
