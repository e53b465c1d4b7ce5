"""The screen's loss: the class, and where the drawn cracks lie.

One label for a whole cell says little about a hairline, and may say more about its module.
A drawn crack can fall on any module, and its place is known.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

_CRACK_WEIGHT, _COARSEST_STRIDE, _RARE = 10, 16, -4.0


class ScreenLoss(nn.Module):
    """Holds the network, and a head on its middle layer that only training uses."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        layer = [f for f in network.feature_info if f["reduction"] <= _COARSEST_STRIDE][-1]
        self.network, self._layer = network, layer["module"]
        self.cracks = nn.Conv2d(layer["num_chs"], 1, 1)
        nn.init.constant_(self.cracks.get_parameter("bias"), _RARE)

    def forward(self, planes: Tensor, labels: Tensor, cracks: Tensor) -> Tensor:
        seen: list[Tensor] = []
        layer = self.network.get_submodule(self._layer)
        with layer.register_forward_hook(lambda _, inputs, output: seen.append(output)):
            logits = self.network(planes).float()
        places = self.cracks(seen[0]).float()[:, 0]
        truth = F.adaptive_max_pool2d(cracks, places.shape[1:])
        located = F.binary_cross_entropy_with_logits(places, truth.nan_to_num(), ~truth.isnan())
        return F.cross_entropy(logits, labels) + _CRACK_WEIGHT * located
