"""Teach a network on films with random nuisances, and hold it to one answer without them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.config.recipe import Repair
from cxrgate.models.network import Network, Target
from cxrgate.training.nuisances import Nuisances

# Enough that a marker on one film in fifty is among them. At 768 px they take 300 MB.
DONORS = 256


class RepairedLosses:
    """A network's losses on a batch, under a recipe's `repair`."""

    def __init__(
        self, repair: Repair, training: ImageDataset, seed: int, device: torch.device
    ) -> None:
        self._consistency, self._nuisances = repair.consistency, None
        if repair.kinds:
            rows = np.random.default_rng(seed).permutation(len(training))[:DONORS]
            donors = torch.from_numpy(training.pixels(rows))[:, None].to(device)
            self._nuisances = Nuisances(donors, repair.kinds)

    def __call__(
        self,
        network: Network,
        films: Tensor,
        targets: list[Target],
        augment: Callable[[Tensor], Tensor],
    ) -> dict[str, Tensor]:
        """The films as they are meet no label, so nothing is gained by reading their nuisances.

        Nuisances come before `augment`, which would move a border out of the surround.
        """
        if self._nuisances is None:
            return network.losses(augment(films), targets)
        taught = self._nuisances(films, [target.seed for target in targets])
        losses, gaps = network.paired_losses(torch.cat([augment(taught), augment(films)]), targets)
        return losses | {"consistency": self._consistency * inconsistency(gaps)}


def inconsistency(gaps: Tensor) -> Tensor:
    """Every rank has as many films, so the mean of their means is the whole batch's."""
    return gaps.float().square().mean()
