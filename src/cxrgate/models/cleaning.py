"""Take a film's nuisances off it, so that a network has no shortcut to read.

A network that was trained on cleaned films is only ever given cleaned films. To change the films
in training alone would leave it unready for real ones, which a short run does not recover from.

The audit's transplants and the benchmarks' planted shortcuts have code of their own, on purpose: a
repair that was judged by its own generators would prove nothing.

Lengths are shares of the film's side, and grey levels run from 0 to 1.
"""

import math
from collections.abc import Callable, Collection
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cxrgate.models.recipe import Nuisance

type Step = tuple[Nuisance, Callable[[Tensor], Tensor]]

SURROUND_DEPTH, SEAM, SURROUND_BLUR = 0.09, 0.015, 0.04
# Markers lie over the shoulders. The lower corners hold the costophrenic angles.
UPPER_ROUNDING, LOWER_ROUNDING = 0.25, 0.05

# Changes of gain that are wider than this are left. The mediastinum's edges run down half the film,
# and would be taken for stripes, so the columns' limit is narrower than the rows'.
ROW_BLUR, COLUMN_BLUR = 0.06, 0.012
# Added before taking logarithms, which noise would otherwise rule near black.
PEDESTAL = 0.02

# Letters, wires and tubes are thinner than this, and brighter by this than what lies around them.
THIN, THIN_CONTRAST = 0.045, 0.15
# Over the spine or the liver there is little room to be brighter, so a share of it is enough.
THIN_OPACITY = 0.35
# On a sharp film the ribs are that bright too, so an object must also outshine them so many times.
TIMES_THE_RIBS, RIB_QUANTILE = 4, 0.8
# A wider thing could be a mass, unless it is as opaque as metal.
WIDE, WIDE_CONTRAST, WIDE_OPACITY = 0.15, 0.08, 0.6
OBJECT_BLUR = 0.015

# Brightness and contrast are measured over this reach, which is wider than any one lesion.
SHADING_BLUR = 0.25
BRIGHTNESS, CONTRAST, LEAST_CONTRAST = 0.55, 0.18, 0.02

# A typical chest's grey levels at these quantiles. So few cannot redraw a lesion.
TONES = {0.02: 0.22, 0.15: 0.35, 0.4: 0.52, 0.65: 0.66, 0.85: 0.77, 0.98: 0.85}
STEEPEST_TONE = 8

# In cycles across the film. Coarser detail is the patient's, so its strength is never measured.
COARSEST_TEXTURE = 10
# A cosine of c cycles gets an amplitude of TEXTURE / c ** FALL_OFF, as on a typical chest film.
TEXTURE, FALL_OFF = 0.17, 2
SPECTRUM_BLUR, GREATEST_GAIN = 2.5, 4


class Cleaner(nn.Module):
    """Cleans uint8 films of shape (films, 1, size, size). Nothing moves, and so no box does.

    Saved weights depend on every constant here. A change needs a new kind of nuisance.
    """

    def __init__(self, kinds: Collection[Nuisance], size: int) -> None:
        super().__init__()
        self._kinds = kinds
        for name, constant in _constants(size).items() if kinds else ():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, films: Tensor) -> Tensor:
        if not self._kinds:
            return films
        # In bfloat16 there would be fewer grey levels than the film has.
        with torch.autocast(films.device.type, enabled=False):
            return (255 * self._cleaned(films / 255)).round().byte()

    def _cleaned(self, grey: Tensor) -> Tensor:
        # In this order, since each nuisance would sway the measures of those after it. Shading,
        # tone and texture all sway each other, so the last two come twice.
        look: list[Step] = [("tone", _with_standard_tone), ("texture", self._with_standard_texture)]
        steps: list[Step] = [
            ("surround", self._without_surround),
            ("stripes", self._without_stripes),
            ("objects", self._without_objects),
            *look,
            ("shading", self._without_shading),
            *look,
        ]
        for kind, step in steps:
            grey = step(grey) if kind in self._kinds else grey
        return grey.clamp(0, 1)

    def _without_surround(self, grey: Tensor) -> Tensor:
        chest = self.get_buffer("chest")
        return _mean_nearby(grey, chest, self.get_buffer("surround_blur")).lerp(grey, chest)

    def _without_stripes(self, grey: Tensor) -> Tensor:
        """Even out the gains of the rows, and then those of the columns."""
        logs = (grey + PEDESTAL).log()
        for blur in map(self.get_buffer, ("row_blur", "column_blur")):
            gains = _gains_of_rows(logs)
            logs = (logs - gains + blur @ gains).mT
        even = logs.exp() - PEDESTAL
        # A surround that was painted over has no stripes, and would be given their negatives.
        return grey.lerp(even, self.get_buffer("chest")) if "surround" in self._kinds else even

    def _without_shading(self, grey: Tensor) -> Tensor:
        """Weaken slow changes of brightness and contrast, from one side of the film to another."""
        chest, blur = self.get_buffer("chest"), self.get_buffer("shading_blur")
        excess = grey - _mean_nearby(grey, chest, blur)
        contrast = _mean_nearby(excess.square(), chest, blur).sqrt().clamp(min=LEAST_CONTRAST)
        return BRIGHTNESS + CONTRAST * excess / contrast

    def _without_objects(self, grey: Tensor) -> Tensor:
        bare = _is_bare(grey).float()
        return _mean_nearby(grey, bare, self.get_buffer("object_blur")).lerp(grey, bare)

    def _with_standard_texture(self, grey: Tensor) -> Tensor:
        """Give fine detail a standard strength at each frequency and in each direction."""
        cosines, cycles = self.get_buffer("cosines"), self.get_buffer("cycles")
        spectrum = cosines @ grey @ cosines.mT
        relative = spectrum * cycles**FALL_OFF / (TEXTURE * grey.shape[-1])
        is_fine = (cycles > COARSEST_TEXTURE).float()
        power = _mean_nearby(relative.square(), is_fine, self.get_buffer("spectrum_blur"))
        gain = power.rsqrt().clamp(max=GREATEST_GAIN)
        # Sharpening and blur reach coarser detail too, by the square of its frequency.
        reach = (cycles / COARSEST_TEXTURE).clamp(max=1).square()
        return cosines.mT @ (spectrum * gain**reach) @ cosines


def _gains_of_rows(logs: Tensor) -> Tensor:
    """Add up the typical step from each row to the next. No anatomy steps right across a film."""
    margin = logs.shape[-1] // 10
    steps = logs.diff(dim=2, prepend=logs[:, :, :1])[..., margin:-margin].sort(dim=3).values
    third = steps.shape[3] // 3
    return steps[..., third:-third].mean(dim=3, keepdim=True).cumsum(dim=2)


def _with_standard_tone(grey: Tensor) -> Tensor:
    """Bend the grey scale, by straight pieces, until the chest's quantiles are the standard's."""
    ordered = _centre(grey).flatten(2).sort(dim=2).values[..., None]
    own = [ordered[:, :, None, int(quantile * ordered.shape[2])] for quantile in TONES]
    wanted = list(TONES.values())
    toned = torch.full_like(grey, wanted[0])
    pieces = list(zip(pairwise(own), pairwise(wanted), strict=True))
    for piece, ((start, end), (low, high)) in enumerate(pieces):
        along = (grey - start) / (end - start).clamp(min=(high - low) / STEEPEST_TONE)
        # The first piece and the last go on past their ends.
        ends = -math.inf if piece == 0 else 0, math.inf if piece == len(pieces) - 1 else 1
        toned += (high - low) * along.clamp(*ends)
    return toned


def _is_bare(grey: Tensor) -> Tensor:
    """Mark the pixels that no foreign object covers, by morphological openings."""
    size = grey.shape[-1]
    thin, wide = (max(round(width * size / 2), 1) for width in (THIN, WIDE))
    under = _opened(grey, thin, (-1, -2))
    # Not `quantile`, which would make the host wait for a GPU.
    bright = _centre(grey - under).flatten(2)
    ribs = bright.kthvalue(round(RIB_QUANTILE * bright.shape[2]), dim=2).values[..., None, None]
    least = (THIN_OPACITY * (1 - under)).clamp(0.03, THIN_CONTRAST).maximum(TIMES_THE_RIBS * ribs)
    excess = grey - under - least
    # The mediastinum is as narrow as a pacemaker, but it is long.
    under = _opened(grey, wide, (-1,)).maximum(_opened(grey, wide, (-2,)))
    excess = excess.maximum(grey - under - (WIDE_OPACITY * (1 - under)).clamp(min=WIDE_CONTRAST))
    # An object's soft rim goes with it.
    return _dilated(excess, max(size // 128, 1), (-1, -2)) <= 0


def _centre(values: Tensor) -> Tensor:
    margin = values.shape[-1] // 6
    return values[..., margin:-margin, margin:-margin]


def _mean_nearby(values: Tensor, weights: Tensor, blur: Tensor) -> Tensor:
    """Average the values around each place, counting only those that have weight."""
    return (blur @ (values * weights) @ blur.mT) / (blur @ weights @ blur.mT).clamp(min=1e-30)


def _opened(grey: Tensor, reach: int, dims: tuple[int, ...]) -> Tensor:
    """Take out whatever is bright and narrower than twice this reach."""
    return _dilated(-_dilated(-grey, reach, dims), reach, dims)


def _dilated(grey: Tensor, reach: int, dims: tuple[int, ...]) -> Tensor:
    """Take the greatest value within reach, in steps that double. Pooling is far slower."""
    for dim in dims:
        padding = (reach, reach, 0, 0) if dim == -1 else (0, 0, reach, reach)
        grey, covered = functional.pad(grey, padding, "replicate"), 1
        while (step := min(covered, 2 * reach + 1 - covered)) > 0:
            length = grey.shape[dim] - step
            grey = grey.narrow(dim, 0, length).maximum(grey.narrow(dim, step, length))
            covered += step
    return grey


def _constants(size: int) -> dict[str, Tensor]:
    steps = torch.arange(size, dtype=torch.float32)
    cosines = torch.cos(math.pi / size * (steps + 0.5) * steps[:, None])
    return {
        "chest": _chest(size),
        "surround_blur": _blur(size, SURROUND_BLUR * size),
        "row_blur": _blur(size, ROW_BLUR * size),
        "column_blur": _blur(size, COLUMN_BLUR * size),
        "shading_blur": _blur(size, SHADING_BLUR * size),
        "object_blur": _blur(size, OBJECT_BLUR * size),
        "spectrum_blur": _blur(size, SPECTRUM_BLUR),
        # The orthonormal discrete cosine transform, and each of its terms' frequency.
        "cosines": functional.normalize(cosines, dim=1),
        "cycles": torch.hypot(steps, steps[:, None]) / 2,
    }


def _blur(size: int, width: float) -> Tensor:
    """Give the matrix that blurs columns by a Gaussian of this many pixels."""
    pixels = torch.arange(size)
    # Cut off, since a processor is slow with numbers that are nearly zero.
    return (-(((pixels - pixels[:, None]) / width) ** 2) / 2).clamp(min=-25).softmax(dim=-1)


def _chest(size: int) -> Tensor:
    """Give 1 within a rounded rectangle, fading to 0 in the surround."""
    centres = (torch.arange(size) + 0.5) / size - 0.5
    rounding = torch.where(centres[:, None] < 0, UPPER_ROUNDING, LOWER_ROUNDING)
    straight = 0.5 - SURROUND_DEPTH - rounding
    beyond = ((axis.abs() - straight).clamp(min=0) for axis in (centres, centres[:, None]))
    return ((rounding - torch.hypot(*beyond)) / SEAM).clamp(0, 1)
