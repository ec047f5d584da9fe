"""An exponential moving average of a network's weights, which is what gets validated and kept."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

# The average reaches back over a tenth of the steps at most, so the random start drops out.
WARM_UP_STEPS = 10


class WeightAverage:
    """With a decay of 0 there is no average, and the network's own weights stand."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._decay = decay
        # The parameters themselves, since an LSTM on a GPU later moves them to new memory.
        tensors = network.state_dict(keep_vars=True).values() if decay else ()
        self._live = [tensor for tensor in tensors if tensor.is_floating_point()]
        self.weights = [tensor.detach().clone() for tensor in self._live]

    @torch.no_grad()
    def update(self, step: int) -> None:
        share_of_new = 1 - min(self._decay, step / (step + WARM_UP_STEPS))
        if self.weights:
            torch._foreach_lerp_(self.weights, self._live, share_of_new)

    def state_dict(self) -> list[Tensor]:
        return self.weights

    def load_state_dict(self, weights: list[Tensor]) -> None:
        for own, saved in zip(self.weights, weights, strict=True):
            own.copy_(saved)

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for live, average in zip(self._live, self.weights, strict=True):
            held = live.clone()
            live.copy_(average)
            average.copy_(held)
