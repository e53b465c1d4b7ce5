"""A head start for the connector, in closed form, for runs too short to learn it by descent."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from revl.families import PackedFamily
from revl.model.policy import Policy
from revl.sft.examples import Example

_RIDGE = 2.0
_AT_ONCE = 32


def ridge(inputs: Tensor, targets: Tensor, penalty: float = _RIDGE) -> Tensor:
    """Weights that predict `targets` less their mean. The mean input stands in for a bias."""
    mean = inputs.mean(0)
    centred = inputs - mean
    gram = centred @ centred.T
    gram.diagonal().add_(penalty * gram.diagonal().mean() + 1e-12)
    weights = torch.linalg.solve(gram, targets - targets.mean(0)).T @ centred
    return weights - torch.outer(weights @ mean, mean) / mean.square().sum()


@torch.no_grad()
def align_connector(policy: Policy, examples: Sequence[Example]) -> None:
    """Make each image token lean towards the name of the class that it is evidence for.

    `examples` carry their features, and the policy is not yet sharded.
    """
    family, codec = policy.family, policy.codec
    if not (policy.packs and isinstance(family, PackedFamily)):
        return
    connector = policy.network.get_submodule(policy.parts.connectors[0])
    layers = [module for name, module in connector.named_modules() if "lora" not in name]
    last = [layer for layer in layers if isinstance(layer, nn.Linear)][-1]
    pooled, sizes = [], []

    def record(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        by_image = inputs[0].reshape(-1, len(examples[0].prompt.image), last.in_features)
        pooled.append(by_image.float().mean(1))
        sizes.append(output.float().norm(dim=-1).mean())

    with last.register_forward_hook(record), policy.autocast():
        for start in range(0, len(examples), _AT_ONCE):
            features = [e.prompt.features for e in examples[start : start + _AT_ONCE]]
            stacked = torch.stack([f for f in features if f is not None]).to(policy.device)
            family.connect(policy.network, stacked)

    names, words = codec.card.taxonomy.names, policy.language.embed_tokens
    targets = torch.stack([words.weight[list(codec.encode(f" {n}"))].mean(0) for n in names])
    inputs = torch.cat(pooled)
    lean = ridge(inputs, targets.float()[[example.label for example in examples]])
    # As loud as all that the token said before, so that the language model cannot miss it.
    loudness = (inputs @ lean.T).norm(dim=-1).mean().clamp(min=1e-6)
    last.weight += lean * torch.stack(sizes).mean() / loudness
