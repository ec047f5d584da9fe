"""Repair a shortcut: train on films that have other films' nuisances, with a consistency loss.

To add made-up nuisances is not enough: the hospital's own stay on the film, and still go with the
label. After an exchange they are as common as ever, and go with nothing.

The audit's transplants and the benchmarks' planted shortcuts have code of their own, on purpose: a
repair that was judged by its own generators would prove nothing.

Lengths are shares of the film's side, and grey levels run from 0 to 1.
"""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxrgate.datasets.pixels import ImageDataset
from cxrgate.models.network import Network, Target
from cxrgate.models.recipe import Nuisance, Repair

SURROUND_DEPTH, SEAM = 0.1, 0.03
# Markers lie over the shoulders. The lower corners hold the costophrenic angles.
UPPER_ROUNDING, LOWER_ROUNDING = 0.25, 0.05
# What is thinner than this, and brighter by this than what lies around it, is no anatomy.
OBJECT_WIDTH, OBJECT_CONTRAST = 0.045, 0.1
# Over the spine or the liver there is little room to be brighter, so a share of it is enough.
OBJECT_OPACITY = 0.35
FINEST_DETAIL_PIXELS, COARSEST_DETAIL = 0.7, 0.035
GREATEST_GAIN = 4
FILMS_AT_ONCE = 16


class Nuisances:
    """Exchanges a film's nuisances for a donor's. No anatomy moves, and so no box does.

    Films are uint8, of shape (films, 1, size, size).
    """

    def __init__(self, donors: Tensor, kinds: Collection[Nuisance]) -> None:
        """`donors` are training films, on the device that the batches will be on."""
        self._donors, self._kinds, size = donors, kinds, donors.shape[-1]
        self._chest = _chest(size).to(donors.device)
        octaves = 1 + int(math.log2(COARSEST_DETAIL * size / FINEST_DETAIL_PIXELS))
        widths = (FINEST_DETAIL_PIXELS * 2**octave for octave in range(octaves))
        self._smoothings = [_smoothing(size, width).to(donors.device) for width in widths]
        measured = zip(*map(self._measure_donors, donors.split(FILMS_AT_ONCE)), strict=True)
        self._objects, self._level, self._contrast, self._detail = map(torch.cat, measured)

    def __call__(self, films: Tensor, seeds: Sequence[int]) -> Tensor:
        """Give each film the nuisances of the donor that its seed picks."""
        chosen = (
            torch.tensor(seeds).remainder(len(self._donors)).to(films.device, non_blocking=True)
        )
        # In bfloat16 there would be fewer grey levels than the film has.
        with torch.autocast(films.device.type, enabled=False):
            return (255 * self._exchanged(films / 255, chosen)).round().byte()

    def _exchanged(self, grey: Tensor, chosen: Tensor) -> Tensor:
        donors = self._donors[chosen] / 255
        # First too, or the film's own border would leave an echo in its detail.
        grey = self._in_surround_of(donors, grey)
        if "tone" in self._kinds:
            grey = self._level[chosen] + _scaled(grey - _middle(grey), self._contrast[chosen])
        grey = self._with_detail(grey, chosen)
        if "objects" in self._kinds:
            # Sharp ribs pass for objects, and objects for sharpness. So detail is set twice.
            grey = self._with_detail(_without_objects(grey), chosen)
            grey = grey + self._objects[chosen] / 255 * (1 - grey)
        return self._in_surround_of(donors, grey).clamp(0, 1)

    def _measure_donors(self, films: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the opacity of their objects, and the level, contrast and detail of the rest."""
        grey = films / 255
        bare = _without_objects(grey) if "objects" in self._kinds else grey
        opacity = (grey - bare) / (1 - bare).clamp(min=1 / 255)
        level = _middle(bare)
        contrast, detail = (_middle(values.abs()) for values in (bare - level, self._bands(bare)))
        return (255 * opacity).round().byte(), level, contrast, detail

    def _with_detail(self, grey: Tensor, chosen: Tensor) -> Tensor:
        if "texture" not in self._kinds:
            return grey
        bands = self._bands(grey)
        return grey + (_scaled(bands, self._detail[chosen]) - bands).sum(dim=1, keepdim=True)

    def _in_surround_of(self, donors: Tensor, grey: Tensor) -> Tensor:
        return donors.lerp(grey, self._chest) if "surround" in self._kinds else grey

    def _bands(self, grey: Tensor) -> Tensor:
        """Split the detail into a channel for each octave, finest first."""
        smoothed = [grey, *(blur @ grey @ blur.mT for blur in self._smoothings)]
        return -torch.cat(smoothed, dim=1).diff(dim=1)


def _scaled(values: Tensor, wanted: Tensor) -> Tensor:
    """Scale values so that their median magnitude is `wanted`, within `GREATEST_GAIN`."""
    gain = wanted / _middle(values.abs()).clamp(min=1e-6)
    return values * gain.clamp(1 / GREATEST_GAIN, GREATEST_GAIN)


def _middle(values: Tensor) -> Tensor:
    """Give each channel's median over a grid on the chest. A few bright letters barely move it."""
    size = values.shape[-1]
    grid = slice(size // 6, -size // 6, max(size // 48, 1))
    return values[..., grid, grid].flatten(2).median(dim=2).values[..., None, None]


def _without_objects(grey: Tensor) -> Tensor:
    """Paint over letters, wires and tubes with what lies around them: a morphological opening."""
    size = grey.shape[-1]
    reach = max(round(OBJECT_WIDTH * size / 2), 1)
    opened = _dilated(-_dilated(-grey, reach), reach)
    excess = grey - opened - (OBJECT_OPACITY * (1 - opened)).clamp(0.03, OBJECT_CONTRAST)
    # An object's soft rim goes with it.
    is_object = _dilated(excess, max(size // 128, 1)) > 0
    return torch.where(is_object, opened, grey)


def _smoothing(size: int, width: float) -> Tensor:
    """Give the matrix that blurs columns by a Gaussian of this many pixels."""
    pixels = torch.arange(size)
    return (-(((pixels - pixels[:, None]) / width) ** 2) / 2).clamp(min=-40).softmax(dim=-1)


def _dilated(grey: Tensor, reach: int) -> Tensor:
    """Take the greatest value within reach, in steps that double. Pooling is far slower."""
    for dim, padding in (-1, (reach, reach, 0, 0)), (-2, (0, 0, reach, reach)):
        grey, covered = functional.pad(grey, padding, "replicate"), 1
        while (step := min(covered, 2 * reach + 1 - covered)) > 0:
            length = grey.shape[dim] - step
            grey = grey.narrow(dim, 0, length).maximum(grey.narrow(dim, step, length))
            covered += step
    return grey


def _chest(size: int) -> Tensor:
    """Give 1 within a rounded rectangle, fading to 0 in the surround."""
    centres = (torch.arange(size) + 0.5) / size - 0.5
    rounding = torch.where(centres[:, None] < 0, UPPER_ROUNDING, LOWER_ROUNDING)
    straight = 0.5 - SURROUND_DEPTH - rounding
    beyond = ((axis.abs() - straight).clamp(min=0) for axis in (centres, centres[:, None]))
    return ((rounding - torch.hypot(*beyond)) / SEAM).clamp(0, 1)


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
        """Return the losses on the exchanged films, and their inconsistency with the originals.

        The originals meet no label, so nothing is gained by reading their nuisances.
        Nuisances come before `augment`, which would move a border out of the surround.
        """
        if self._nuisances is None:
            return network.losses(augment(films), targets)
        taught = self._nuisances(films, [target.seed for target in targets])
        losses, gaps = network.paired_losses(torch.cat([augment(taught), augment(films)]), targets)
        return losses | {"consistency": self._consistency * inconsistency(gaps)}


def inconsistency(gaps: Tensor) -> Tensor:
    """Return the mean squared gap. Ranks have equal shares, so their mean is the whole batch's."""
    return gaps.float().square().mean()
