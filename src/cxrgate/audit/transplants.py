"""Give a film another film's surround, foreign objects, fine detail or grey levels.

The patient's anatomy stays, and so do any boxed lesions. No boxed lesion of the donor's comes over.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from cxrgate.audit.figures import DETAIL, GREY_LEVELS, OBJECTS, PARTS, SURROUND
from cxrgate.audit.saliency import box_mask, lesions_by_row
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import WHOLE_FILM, Region, Squares, as_shares, quantised
from cxrgate.imaging.surround import Mask, chest_mask

type Pixels = NDArray[np.float32]

# Widths are shares of the film, and contrasts shares of the grey scale.
SEAM = 0.03
# Tubes, wires and letters are thinner and brighter than ribs and vessels.
THIN, THIN_CONTRAST = 0.04, 0.12
# A wider thing could be a mass, unless it is also among the brightest on the film, as metal is.
WIDE, WIDE_CONTRAST, METAL_QUANTILE = 0.14, 0.3, 0.9
# What is thin and bright in a box this large is not its lesion, but a drain that crosses it.
LARGE = 0.2
# In cycles across the film. Coarser structure is anatomy.
DETAIL_BEGINS, DETAIL_IS_WHOLE = 8, 16
SPECTRUM_SMOOTHING, GREATEST_GAIN = 2.5, 4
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
        thin, wide = _opened(film, THIN), _opened(film, WIDE)
        is_metal = (film - wide > WIDE_CONTRAST) & (film >= np.quantile(film, METAL_QUANTILE))
        is_thin = film - thin > THIN_CONTRAST
        rim = 2 * max(1, round(size / 200)) + 1
        small_lesions = self.lesions & ~ndimage.grey_opening(self.lesions, round(LARGE * size) | 1)
        bare = np.where(ndimage.maximum_filter(is_thin, rim) & ~small_lesions, thin, film)
        bare = np.where(ndimage.maximum_filter(is_metal, rim) & ~self.lesions, wide, bare)
        return np.where(self.chest, bare, film)

    @property
    def opacity(self) -> Pixels:
        """How much of the way to white the foreign objects take each pixel."""
        return (self.pixels - self.bare) / np.maximum(1 - self.bare, 1 / 255)

    @property
    def views(self) -> tuple[Pixels, Pixels]:
        """The film's brightness, and its thin bright things, which brightness alone would drown."""
        return self.pixels, self.pixels - _opened(self.pixels, THIN)

    @cached_property
    def spectrum(self) -> Pixels:
        return _amplitudes(_detail(self.bare, self.fading_chest))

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
    lesions = lesions_by_row(films.cohort)

    @lru_cache(max(2 * len(PARTS), PIXELS_KEPT // films.size**2))
    def dissect(row: int) -> Dissection:
        region = films.region(row)
        boxes = (lesions.get(row, np.empty((0, 4))) + MARGIN - region[:2] * 2) / (region[2:] * 2)
        return Dissection(as_shares(films.pixels([row])[0]), box_mask(boxes, films.size), region)

    return dissect


def transplanted(
    own: Dissection, donors: Mapping[str, Dissection], dtype: type[np.uint8 | np.uint16] = np.uint8
) -> Squares:
    """Return a film's pixels, with each part that `donors` names taken from its donor."""
    size, film = len(own.pixels), own.bare
    if donor := donors.get(GREY_LEVELS):
        film = _exposed_like(film, own, donor)
    if donor := donors.get(DETAIL):
        detail = _detail(film, own.fading_chest)
        gain = np.minimum(donor.spectrum / _amplitudes(detail), GREATEST_GAIN) ** _band(size)
        film = film + fft.idctn((gain - 1) * detail, norm="ortho")
    film = film + donors.get(OBJECTS, own).opacity * (1 - film)
    if donor := donors.get(SURROUND):
        spared = ndimage.uniform_filter(np.float32(own.lesions | donor.lesions), _seam(size))
        kept = np.maximum.reduce([own.fading_chest, donor.fading_chest, spared])
        film = kept * film + (1 - kept) * donor.pixels
    return quantised(film.clip(0, 1), dtype)


def _opened(film: Pixels, width: float) -> Pixels:
    """Take out whatever is bright and narrower than this."""
    return np.asarray(ndimage.grey_opening(film, max(3, round(width * len(film)))))


def _detail(film: Pixels, chest: Pixels) -> Pixels:
    """Transform the chest's detail into cosines, by frequency and direction."""
    detail = film - ndimage.gaussian_filter(film, len(film) / 32)
    return np.asarray(fft.dctn(detail * chest, norm="ortho"))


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
