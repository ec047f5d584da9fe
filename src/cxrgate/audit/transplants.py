"""Give a film another film's surround, foreign objects, fine detail or grey levels.

The patient's anatomy stays, and so do any boxed lesions. No boxed lesion of the donor's comes over,
though a tube or device that lies over a large one does.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from cxrgate.audit.figures import DETAIL, GREY_LEVELS, OBJECTS, PARTS, SURROUND
from cxrgate.audit.saliency import box_mask, lesions_by_row
from cxrgate.data.cohort import Cohort
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import WHOLE_FILM, Region, Squares, as_shares, quantised
from cxrgate.imaging.surround import Mask, chest_mask
from cxrgate.stats.geometry import BoxArray

type Pixels = NDArray[np.float32]

# Widths are shares of the film, and contrasts shares of the grey scale. An opacity is a share of
# the way to white, since a wire that is plain over a lung adds little over the heart.
SEAM = 0.03
# Tubes, wires and letters are thinner and more opaque than ribs and vessels.
THIN, THIN_OPACITY = 0.04, 0.16
ABOVE_TEXTURE, LEVEL, FOLLOWED = 4, 0.6, 0.5
# A wider thing could be a mass, unless it is among the brightest on the film, as metal is, or has a
# steep edge on every side.
WIDE, WIDE_CONTRAST, METAL_QUANTILE = 0.14, 0.3, 0.9
EDGE, EDGE_OPACITY = 0.02, 0.2
MASSES = ("nodule", "mass", "nodule_or_mass", "lung_lesion")
# What is thin or steep in a box this large is not its lesion, but a drain or device over it.
LARGE = 0.2
# In cycles across the film. Coarser structure is anatomy.
DETAIL_BEGINS, DETAIL_IS_WHOLE = 8, 16
SPECTRUM_SMOOTHING, GREATEST_GAIN = 2.5, 2
# So few that they describe the exposure, and cannot redraw a lesion as a whole histogram could.
QUANTILES = (0.1, 0.5, 0.9)
CELLS, BANDS, BINS = 12, 6, 32
PIXELS_KEPT = 2**23
# Added to each box, since a lesion fades out past it.
MARGIN = np.array([-0.03, -0.03, 0.03, 0.03])


def capped(
    films: ImageDataset, findings: Sequence[str], positives: int, negatives: int
) -> ImageDataset:
    """Keep at most so many films of each finding and class, chosen by the films' hashes."""
    images = films.cohort.images.sort_values(["sha256", "image_id"], ignore_index=True)
    joined = TestSet.join(replace(films.cohort, images=images), {}, findings)
    kept = np.zeros(len(images), dtype=bool)
    for finding in findings:
        sample = joined[finding].labelled
        kept[sample.rows[sample.labels][:positives]] = True
        kept[sample.rows[~sample.labels][:negatives]] = True
    return replace(films, cohort=replace(films.cohort, images=images[kept].reset_index(drop=True)))


@dataclass(frozen=True)
class Dissection:
    """A film, split into the parts that a transplant can move."""

    pixels: Pixels
    lesions: Mask
    region: Region = WHOLE_FILM
    """The part of its film that `pixels` show."""
    masses: Mask | bool = False
    """Where a nodule or mass may lie, whose edges can be as steep as a device's."""

    @property
    def chest(self) -> Mask:
        return _chest(len(self.pixels), self.region)[0]

    @property
    def fading_chest(self) -> Pixels:
        """The chest's mask, fading out towards its edge."""
        return _chest(len(self.pixels), self.region)[1]

    @cached_property
    def bare(self) -> Pixels:
        """The film without the foreign objects over its chest."""
        film, size = self.pixels, len(self.pixels)
        thin, rim = _opened(film, THIN), 2 * max(1, round(size / 200)) + 1
        small_lesions = self.lesions & ~ndimage.grey_opening(self.lesions, round(LARGE * size) | 1)
        tubes = ndimage.maximum_filter(_thin_things(film, thin, self.chest), rim) & ~small_lesions

        is_brightest = film >= np.quantile(film, METAL_QUANTILE)
        metal = is_brightest & (film - _opened(film, WIDE) > WIDE_CONTRAST)
        devices = ndimage.maximum_filter(metal, rim + 2) & ~self.lesions
        steep = ndimage.maximum_filter(_enclosure(thin) > EDGE_OPACITY, rim + 2)
        devices |= steep & ~(small_lesions | self.masses)
        return np.where(self.chest, _filled_in(np.where(tubes, thin, film), devices), film)

    @cached_property
    def opacity(self) -> Pixels:
        """How much of the way to white the foreign objects take each pixel."""
        return (self.pixels - self.bare) / np.maximum(1 - self.bare, 1 / 255)

    @property
    def views(self) -> tuple[Pixels, Pixels]:
        """The film's brightness, and its thin bright things, which brightness alone would drown."""
        return self.pixels, self.pixels - _opened(self.pixels, THIN)

    @cached_property
    def stripes(self) -> Pixels:
        """Fine lines that run across the whole film, as a grid's do and no anatomy does."""
        stripes = np.zeros_like(self.bare)
        for axis in (0, 1):
            fine = self.bare - ndimage.gaussian_filter1d(self.bare, len(stripes) / 64, 1 - axis)
            # Lines that miss the chest are borders, which belong to the surround.
            crossing = (2 * self.fading_chest.mean(axis, keepdims=True)).clip(max=1)
            stripes += crossing * np.median(fine, axis, keepdims=True)
        return stripes

    @cached_property
    def detail(self) -> Pixels:
        return _detail(self.bare - self.stripes)

    @cached_property
    def spectrum(self) -> Pixels:
        return _amplitudes(_cosines(self.detail * self.fading_chest))

    def sketch(self, part: str) -> Pixels:
        """Describe a part in a few numbers. Those of the surround and objects are maps."""
        if part == SURROUND:
            return np.array([pooled(view * ~self.chest, CELLS) for view in self.views])
        if part == OBJECTS:
            return pooled(self.opacity, CELLS)
        if part == DETAIL:
            return pooled(np.log(self.spectrum), BANDS)
        return (np.histogram(self.pixels, BINS, (0, 1))[0] / self.pixels.size).astype(np.float32)


def dissector(films: ImageDataset) -> Callable[[int], Dissection]:
    """Return a function from a film's row to its dissection. It caches the latest."""
    lesions, masses = lesions_by_row(films.cohort), _masses_by_row(films.cohort)

    @lru_cache(max(2 * len(PARTS), PIXELS_KEPT // films.size**2))
    def dissect(row: int) -> Dissection:
        region = films.region(row)

        def mask(boxes: Mapping[int, BoxArray]) -> Mask:
            own = boxes.get(row, np.empty((0, 4))) + MARGIN
            return box_mask((own - region[:2] * 2) / (region[2:] * 2), films.size)

        return Dissection(as_shares(films.pixels([row])[0]), mask(lesions), region, mask(masses))

    return dissect


def _masses_by_row(cohort: Cohort) -> dict[int, BoxArray]:
    """Give each film's boxes of nodules and masses, or the whole film if it has only the label."""
    truth, boxes = (own[own["finding"].isin(MASSES)] for own in (cohort.truth, cohort.boxes))
    labelled = cohort.images["image_id"].isin(truth.loc[truth["label"] == 1, "image_id"])
    anywhere = dict.fromkeys(np.flatnonzero(labelled).tolist(), np.array([[0.0, 0, 1, 1]]))
    return anywhere | lesions_by_row(replace(cohort, boxes=boxes))


def transplanted(
    own: Dissection, donors: Mapping[str, Dissection], dtype: type[np.uint8 | np.uint16] = np.uint8
) -> Squares:
    """Return a film's pixels, with each part that `donors` names taken from its donor."""
    film = _with_look(own, donors)
    film = film + donors.get(OBJECTS, own).opacity * (1 - film)
    if donor := donors.get(SURROUND):
        # The surround takes the same look, or it would carry its own film's grain and exposure.
        surround = _with_look(donor, donors, adding=False)
        spared = _softened(own.lesions | donor.lesions)
        kept = np.maximum.reduce([own.fading_chest, donor.fading_chest, spared])
        film = kept * film + (1 - kept) * (surround + donor.opacity * (1 - surround))
    return quantised(film.clip(0, 1), dtype)


def _with_look(own: Dissection, donors: Mapping[str, Dissection], *, adding: bool = True) -> Pixels:
    """Give a bare film the grey levels and the detail of any donors of those.

    Without `adding`, none of the donor's own detail is laid on, which near the edge is its border.
    """
    film = own.bare - own.stripes
    if (donor := donors.get(GREY_LEVELS, own)) is not own:
        film = _exposed_like(film, own, donor)
    if (donor := donors.get(DETAIL, own)) is own:
        return film + own.stripes
    detail, band = _detail(film), _band(len(film))
    wanted = donor.spectrum / _amplitudes(_cosines(detail * own.fading_chest))
    gain = np.minimum(wanted, GREATEST_GAIN)
    film = film + _picture((gain**band - 1) * _cosines(detail))
    if not adding:
        return film
    # Gain cannot make grain of a smooth film. What is still lacking is the donor's own.
    lacking = band * np.sqrt((1 - (gain / wanted) ** 2).clip(0))
    grain = _picture(lacking * _cosines(donor.detail))
    return film + grain * (1 - _softened(donor.lesions)) + donor.stripes


def _opened(film: Pixels, width: float) -> Pixels:
    """Take out whatever is bright and narrower than this."""
    return np.asarray(ndimage.grey_opening(film, max(3, round(width * len(film)))))


def _opacity(bright: Pixels, dark: Pixels) -> Pixels:
    # The margin keeps noise near white from counting.
    return (bright - dark) / (1.1 - dark)


def _thin_things(film: Pixels, opened: Pixels, chest: Mask) -> Mask:
    """Mark what stands out from the film's own texture, and follow it for as long as it shows."""
    opacity = _opacity(film, opened)
    # Otherwise the ribs of a sharpened film, or the specks of a grainy one, would count.
    least = max(THIN_OPACITY, ABOVE_TEXTURE * float(np.quantile(opacity[chest], 0.75)))
    # A bone's ridge goes on falling to either side, where an object stands on level ground.
    opacity *= film - opened > LEVEL * (film - _opened(film, 2 * THIN))
    seeds, paths = opacity > least, opacity > FOLLOWED * least
    return np.asarray(ndimage.binary_propagation(seeds, np.ones((3, 3)), paths))


def _enclosure(film: Pixels) -> Pixels:
    """Give each pixel the least of the steepest falls to its left, its right, above and below."""
    size = len(film)
    step, reach = max(2, round(EDGE * size)), round(WIDE * size) | 1
    falls = []
    for axis, side in product((0, 1), (-1, 1)):
        beyond = film.take(np.arange(size) + side * step, axis, mode="clip")
        # On a small film a step is longer, and a soft edge would fall as far.
        fall = _opacity(film, beyond) * np.float32(EDGE * size / step)
        falls.append(ndimage.maximum_filter1d(fall, reach, axis, origin=-side * (reach // 2)))
    return np.asarray(np.minimum.reduce(falls))


def _filled_in(film: Pixels, hole: Mask) -> Pixels:
    """Replace what is bright within a hole by the mean of the film around it."""
    if not hole.any():
        return film
    around = partial(ndimage.gaussian_filter, sigma=WIDE * len(film) / 6)
    weight = around(np.float32(~hole))
    filled = np.where(weight > 1e-3, around(film * ~hole) / weight.clip(1e-3), film)
    return np.where(hole, np.minimum(film, filled), film)


def _softened(mask: Mask) -> Pixels:
    return np.asarray(ndimage.uniform_filter(np.float32(mask), _seam(len(mask))))


def _detail(film: Pixels) -> Pixels:
    return film - ndimage.gaussian_filter(film, len(film) / 32)


def _cosines(picture: Pixels) -> Pixels:
    """Transform a picture into cosines, by frequency and direction."""
    return np.asarray(fft.dctn(picture, norm="ortho"))


def _picture(cosines: Pixels) -> Pixels:
    return np.asarray(fft.idctn(cosines, norm="ortho"))


def _amplitudes(detail: Pixels) -> Pixels:
    # Rounding to 8 bits leaves about this much power everywhere.
    return np.asarray(np.sqrt(ndimage.gaussian_filter(detail**2, SPECTRUM_SMOOTHING) + 5e-7))


def _exposed_like(film: Pixels, own: Dissection, donor: Dissection) -> Pixels:
    """Match a film's grey levels to the donor's, measured where neither has a lesion."""
    healthy = own.chest & donor.chest & ~own.lesions & ~donor.lesions
    if not healthy.any():
        return film
    old, new = (np.quantile(side.bare[healthy], QUANTILES) for side in (own, donor))
    return np.interp(film, [0, *old, 1], [0, *new, 1]).astype(np.float32)


def pooled(values: Pixels, side: int) -> Pixels:
    """Shrink a picture to a square of this side, by averaging."""
    return np.asarray(Image.fromarray(values).resize((side, side), Image.Resampling.BOX))


def _seam(size: int) -> int:
    return 2 * round(SEAM * size / 2) + 1


@lru_cache(4 * len(PARTS))
def _chest(size: int, region: Region) -> tuple[Mask, Pixels]:
    """Return the chest's mask, and a copy that fades out towards its edge."""
    chest = chest_mask(size, region)
    blurred = ndimage.gaussian_filter(np.float32(chest), SEAM * size / 1.5)
    return chest, (2 * blurred - 1).clip(0, 1)


@cache
def _band(size: int) -> Pixels:
    cycles = np.hypot(*np.indices((size, size))) / 2
    return np.interp(cycles, [DETAIL_BEGINS, DETAIL_IS_WHOLE], [0, 1]).astype(np.float32)
