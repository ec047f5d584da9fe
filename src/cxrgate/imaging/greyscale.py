"""From a DICOM film's stored values to what a viewer shows (PS3.3 C.7.6.3 and C.11).

pydicom decodes the pixels. Its own `apply_modality_lut` and `apply_voi` are not used: they refuse
or overflow at several depths of table, and don't say what range their results lie in.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

type Pixels = NDArray[np.float32]

# Of the 256 that a model sees.
FEWEST_LEVELS = 32
# A window that misses the anatomy still finds many levels in the background, on few pixels.
COMMONEST_LEVELS, THEIR_LARGEST_SHARE = 16, 0.85
SIDE_SAMPLED = 512


def stretch(values: NDArray[np.floating]) -> Pixels:
    if not np.isfinite(values).all():
        raise ValueError("some pixels are not finite numbers")
    low, high = values.min(), values.max()
    return ((values - low) / ((high - low) or 1)).astype(np.float32)


def lack_of_levels(film: Pixels) -> str:
    """Say how a film falls short of a readable grey scale, or nothing if it doesn't.

    >>> ramp = np.linspace(0, 1, 4096, dtype=np.float32).reshape(64, 64)
    >>> lack_of_levels(ramp), lack_of_levels(ramp / 16)
    ('', '17 of 256 are used')
    """
    step = max(1, min(film.shape) // SIDE_SAMPLED)
    counts = np.bincount(np.rint(film[::step, ::step] * 255).astype(np.uint8).ravel())
    if (used := np.count_nonzero(counts)) < FEWEST_LEVELS:
        return f"{used} of 256 are used"
    if (share := np.sort(counts)[-COMMONEST_LEVELS:].sum() / counts.sum()) > THEIR_LARGEST_SHARE:
        return f"{COMMONEST_LEVELS} of 256 hold {share:.0%} of the pixels"
    return ""


type Values = NDArray[np.float64]
type Integers = NDArray[np.integer]

WORD = 2**16


def colours_of(film: Dataset) -> NDArray[Any] | None:
    """Give (rows, columns, 3) in RGB, or None if the film is stored as grey."""
    if film.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixel_array(film), film)[..., :3]
    return pixel_array(film) if film.SamplesPerPixel > 1 else None


@dataclass(frozen=True)
class _Picture:
    """Each value once, and every pixel's place among them, so that a step costs next to nothing."""

    values: Values
    places: NDArray[np.intp]

    @classmethod
    def of(cls, stored: Integers) -> Self:
        lowest, highest = int(stored.min()), int(stored.max())
        if highest - lowest < WORD:
            return cls(np.arange(lowest, highest + 1.0), np.subtract(stored, lowest, dtype=np.intp))
        values, places = np.unique(stored, return_inverse=True)
        return cls(values.astype(np.float64), places)

    def pixels(self, step: int = 1) -> Values:
        return self.values.take(self.places[::step, ::step])


def displayed(film: Dataset) -> tuple[Pixels, bool]:
    """Apply the modality, VOI and presentation steps to a grey film, in that order (PS3.4 N.2).

    Say too whether its tables and windows all missed the picture, and were passed over for that.
    """
    cells = pixel_array(film, correct_unused_bits=False)
    stored = _stored_values(cells, film)
    picture = _Picture.of(stored)
    picture = replace(picture, values=_modality_values(picture, film))
    inverse = _is_inverse(film)

    first = None
    for shown in _each_voi(picture, film):
        # Invert after windowing: the window is defined on the values as they are (C.11.2).
        pixels = (1 - shown if inverse else shown).astype(np.float32).take(picture.places)
        if not lack_of_levels(pixels):
            return pixels, False
        first = pixels if first is None else first

    values = picture.pixels()
    if (padding := _padding(cells, stored, film)).any() and not padding.all():
        values = values.clip(values[~padding].min(), values[~padding].max())
    stretched = stretch(-values if inverse else values)
    if first is not None and lack_of_levels(stretched):
        return first, False
    return stretched, first is not None


def as_stored(film: Dataset) -> Pixels:
    """Give the stored values as shares of their bit depth's range, with no modality or VOI step.

    Bone is still bright, so a MONOCHROME1 film is inverted. This is how torchxrayvision reads.
    """
    if (colours := colours_of(film)) is not None:
        is_palette = film.PhotometricInterpretation == "PALETTE COLOR"
        white = np.iinfo(colours.dtype).max if is_palette else 2 ** int(film.BitsStored) - 1
        return np.asarray(colours.mean(axis=2) / white, np.float32)
    stored = _stored_values(pixel_array(film, correct_unused_bits=False), film)
    bits = int(film.BitsStored)
    lowest = min(-(2 ** (bits - 1)) if film.PixelRepresentation else 0, int(stored.min()))
    # Where BitsStored understates the picture's depth, nothing is clipped.
    white = 2 ** max(bits, (int(stored.max()) - lowest).bit_length()) - 1
    shares = (stored.astype(np.float32) - lowest) / white
    return np.asarray(1 - shares if _is_inverse(film) else shares, np.float32)


def _is_inverse(film: Dataset) -> bool:
    # MONOCHROME1 means that the lowest value is white, even beside a stray IDENTITY.
    shape = str(film.get("PresentationLUTShape")).upper()
    return film.PhotometricInterpretation == "MONOCHROME1" or shape == "INVERSE"


def _stored_values(cells: Integers, film: Dataset) -> Integers:
    """Take the BitsStored bits that end at HighBit. The others may hold anything (PS3.5 8.1.1)."""
    bits = int(film.BitsStored)
    lowest = -(2 ** (bits - 1)) if film.PixelRepresentation else 0
    if lowest <= int(cells.min()) and int(cells.max()) < lowest + 2**bits:
        return cells
    unused_low_bits = max(0, int(film.get("HighBit") or 0) + 1 - bits)
    shifted = cells.astype(np.int64) >> unused_low_bits
    masked = ((shifted - lowest) & (2**bits - 1)) + lowest
    # Masking an overlay takes edges away. If it adds some, BitsStored understates the picture's
    # depth, and the mask would fold the picture into bands.
    return masked if _roughness(masked) <= _roughness(shifted) else shifted


def _roughness(values: Integers) -> int:
    return sum(int(np.abs(np.diff(values, axis=axis)).sum()) for axis in (0, 1))


def _padding(cells: Integers, stored: Integers, film: Dataset) -> NDArray[np.bool_]:
    """Find the pixels that only fill the film out to a rectangle (C.7.5.1.1.2)."""
    ends = _numbers(film, "PixelPaddingValue") + _numbers(film, "PixelPaddingRangeLimit")
    if not ends:
        return np.zeros(cells.shape, bool)
    # Writers mix up US and SS. It is the pixels' representation that counts.
    lowest = -WORD // 2 if film.PixelRepresentation else 0
    ends = [(end - lowest) % WORD + lowest for end in ends]
    low, high = min(ends), max(ends)
    return (low <= stored) & (stored <= high) | (low <= cells) & (cells <= high)


def _modality_values(stored: _Picture, film: Dataset) -> Values:
    """Apply the table, or else the slope and intercept (C.11.1)."""
    for item in film.get("ModalityLUTSequence") or ():
        if item.get("LUTDescriptor") or "LUTData" in item:
            try:
                return _Table.of(item, film).look_up(stored)
            except ValueError as error:
                raise ValueError(f"ModalityLUTSequence: {error}") from None
    rescale = _holder(film, "PixelValueTransformationSequence")
    # Anonymisers leave these empty, or zero.
    slope = next(iter(_numbers(rescale, "RescaleSlope")), 1) or 1
    intercept = next(iter(_numbers(rescale, "RescaleIntercept")), 0)
    return stored.values * slope + intercept


def _each_voi(picture: _Picture, film: Dataset) -> Iterator[Values]:
    """Show the values in [0, 1] through each well-formed table, and then each window (C.11.2)."""
    voi = _holder(film, "FrameVOILUTSequence")
    for item in voi.get("VOILUTSequence") or ():
        with suppress(ValueError):
            table = _Table.of(item, film)
            yield table.look_up(replace(picture, values=np.rint(picture.values))) / table.white
    function = str(voi.get("VOILUTFunction")).upper()
    windows = zip(_numbers(voi, "WindowCenter"), _numbers(voi, "WindowWidth"), strict=False)
    for centre, width in windows:
        if width > 0:
            yield _windowed(picture.values, centre, width, function)


def _windowed(values: Values, centre: float, width: float, function: str) -> Values:
    if function == "SIGMOID":
        # The logistic function of C.11.2.1.3.1, in a form that cannot overflow.
        return (1 + np.tanh(2 * (values - centre) / width)) / 2
    span = width if function == "LINEAR_EXACT" else width - 1
    above_black = values - (centre - width / 2)
    if span <= 0:
        return (above_black > 0).astype(np.float64)
    return (above_black * (1 / span)).clip(0, 1)


@dataclass(frozen=True)
class _Table:
    """A modality or VOI lookup table (C.11.1.1.1 and C.11.2.1.1)."""

    entries: NDArray[np.integer]
    first: int
    """The value that the first entry maps, as 16 bits with no sign."""

    @classmethod
    def of(cls, item: Dataset, film: Dataset) -> Self:
        descriptor = _numbers(item, "LUTDescriptor")
        if len(descriptor) != 3 or not item.get("LUTData"):
            raise ValueError("its LUTDescriptor or LUTData is missing")
        count, first, depth = (int(number) % WORD for number in descriptor)
        count = count or WORD
        if isinstance(data := item.LUTData, bytes):
            order = "<" if film.file_meta.TransferSyntaxUID.is_little_endian else ">"
            entries = np.frombuffer(data, f"{order}u2").astype("<u2")
        else:
            entries = np.ravel(data).astype("<u2")
        # Entries of 8 bits come two to a word or, from some writers, one.
        if depth <= 8 and len(entries) == (count + 1) // 2:
            return cls(entries.view(np.uint8)[:count], first)
        if len(entries) != count:
            raise ValueError(f"LUTDescriptor counts {count} entries, LUTData {len(entries)}")
        return cls(entries, first)

    @property
    def white(self) -> int:
        """The top of the depth that the entries fill, which the descriptor often misstates."""
        return 2 ** max(1, int(self.entries.max()).bit_length()) - 1

    def look_up(self, picture: _Picture) -> Values:
        # An implicit VR doesn't say whether `first` has a sign. Only one reading is near the film.
        centred = np.median(picture.pixels(step=4)) - len(self.entries) / 2
        signed = self.first - WORD if self.first >= WORD // 2 else self.first
        first = min(self.first, signed, key=lambda start: abs(start - centred))
        rows = picture.values.astype(np.int64) - first
        return self.entries.astype(np.float64).take(rows, mode="clip")


def _holder(film: Dataset, macro: str) -> Dataset:
    """Find where a step's tags are: an enhanced image has them in a functional group (C.7.6.16)."""
    for keyword in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in film.get(keyword) or ():
            if group.get(macro):
                return group[macro][0]
    return film


def _numbers(holder: Dataset, keyword: str) -> list[float]:
    """Give a tag's values, or none if it is absent, empty or not made of finite numbers."""
    with suppress(ValueError):
        numbers = np.ravel(holder.get(keyword, ())).astype(np.float64)
        if np.isfinite(numbers).all():
            return numbers.tolist()
    return []
