"""The one decoder and the one resize that training, evaluation and serving share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO

import highdicom
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

from cxrgate.errors import InputError
from cxrgate.imaging.tags import kept_tags

type Pixels = NDArray[np.float32]

PICTURE_FORMATS = ("PNG", "JPEG", "TIFF")
MAX_PIXELS = 100_000_000
DISPLAY_TAGS = (
    *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "WindowCenter", "WindowWidth"),
    *("VOILUTFunction", "VOILUTSequence", "PresentationLUTShape", "NumberOfFrames"),
)


@dataclass(frozen=True)
class Fault:
    """Why a file gives no film. `reason` is one of a few phrases, and may be counted in public."""

    reason: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class UnreadableFilmError(InputError):
    def __init__(self, name: object, fault: Fault) -> None:
        super().__init__(name, fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.fault}.\nExport the film again as DICOM, PNG, JPEG or TIFF."


class _RefusedError(Exception):
    """Carries a fault's reason and detail to where the file's name is known."""


def read_radiograph(path: str | PathLike[str]) -> Pixels:
    """Decode a film to float32 (rows, columns) in [0, 1], bone bright and not resized.

    For DICOM the modality, VOI and presentation steps apply in that order (PS3.4 N.2). With
    neither a VOI LUT nor a window, as in any PNG, JPEG or TIFF, the film's own range is stretched.
    """
    with blaming(path), Path(path).open("rb") as file:
        return _decode(_open(file))


def decode_radiograph(content: bytes, *, name: object) -> tuple[Pixels, dict[str, str]]:
    """Do as `read_radiograph` does for a file in memory, and give its kept tags too."""
    with blaming(name):
        film = _open(BytesIO(content))
        tags = {} if isinstance(film, Image.Image) else kept_tags(film)
        return _decode(film), tags


def read_header(path: Path) -> pydicom.Dataset:
    with blaming(path):
        return pydicom.dcmread(path, force=True, stop_before_pixels=True)


def resize_for_model(film: Pixels, size: int) -> NDArray[np.uint8]:
    """Squash a film to a square of 8-bit pixels, with antialiasing. Nothing is cropped."""
    square = Image.fromarray(film).resize((size, size), Image.Resampling.BILINEAR)
    return np.rint(np.asarray(square) * 255).astype(np.uint8)


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Turn whatever goes wrong with a film's file into an error that names it."""
    try:
        yield
    except _RefusedError as error:
        raise UnreadableFilmError(name, Fault(*error.args)) from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise UnreadableFilmError(name, Fault("no such file")) from error
    except PermissionError as error:
        raise UnreadableFilmError(name, Fault("no permission to read")) from error
    # The codecs share no base class, and a damaged file can make them raise nearly anything.
    except Exception as error:
        detail = " ".join(str(error).split()).rstrip(".")
        raise UnreadableFilmError(name, Fault("truncated or damaged", detail)) from error


def _open(file: IO[bytes]) -> Image.Image | pydicom.Dataset:
    # A DICOM preamble may itself be a TIFF header, so the DICOM prefix is looked for first.
    if file.read(132)[128:] == b"DICM":
        return _open_dicom(file)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(file, formats=PICTURE_FORMATS)
    except UnidentifiedImageError:
        return _open_dicom(file)
    except Image.DecompressionBombError:
        raise _RefusedError("too large", f"past the limit of {MAX_PIXELS:,} pixels") from None
    if picture.format == "TIFF" and (pages := _count_pages(picture)) > 1:
        raise _RefusedError("not a single film", f"the TIFF has {pages} pages")
    _check_size(*picture.size)
    return picture


def _count_pages(tiff: Image.Image) -> int:
    """Leave out thumbnails, which the lowest bit of NewSubfileType marks."""
    pages = ImageSequence.Iterator(tiff)
    count = sum(not page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1 for page in pages)
    tiff.seek(0)
    return count


def _open_dicom(file: IO[bytes]) -> pydicom.Dataset:
    file.seek(0)
    # pydicom only warns of a file that ends early, and its warnings quote tags' values.
    with warnings.catch_warnings(record=True, action="always") as complaints:
        film = pydicom.dcmread(file, force=True)
    if "PixelData" not in film:
        was_cut = film.preamble and any("End of file" in str(one.message) for one in complaints)
        if was_cut or "Rows" in film:
            raise EOFError("the file ends before its pixels do")
        raise _RefusedError("not an image")
    if int(film.get("NumberOfFrames") or 1) != 1:
        raise _RefusedError("not a single film", f"NumberOfFrames is {film.NumberOfFrames}")
    _check_size(film.Columns, film.Rows)
    if "TransferSyntaxUID" not in film.file_meta:
        implicit, _ = film.original_encoding
        film.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    _check_codec(film.file_meta.TransferSyntaxUID, film.BitsStored)
    return film


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        detail = f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels"
        raise _RefusedError("too large", detail)


def _check_codec(syntax: uid.UID, bits: int) -> None:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise _RefusedError("missing codec", f"pydicom cannot decode {syntax.name}") from None
    # The only decoder for these is under the GPL, so we don't install it for the user.
    if syntax == uid.JPEGExtended12Bit and bits > 8:
        if "pylibjpeg" not in decoder.available_plugins:
            raise _RefusedError("missing codec", "12-bit JPEG Extended needs pylibjpeg-libjpeg")
    elif not decoder.is_available:
        needs = "; ".join(decoder.missing_dependencies)
        raise _RefusedError("missing codec", f"{syntax.name} needs one of: {needs}")


def _decode(film: Image.Image | pydicom.Dataset) -> Pixels:
    if isinstance(film, Image.Image):
        # Mode F keeps all 16 bits, where mode L would clip them.
        values = np.asarray(film.convert("F"))
        # Pillow turns a TIFF whose zero is white the right way round only up to 8 bits.
        photometric = getattr(film, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
        return _stretch(-values if photometric == 0 and film.mode.startswith("I") else values)
    _drop_unusable_display_tags(film)
    frame = highdicom.Image.from_dataset(film, copy=False).get_frame(1, apply_voi_transform=None)
    if frame.ndim == 3:
        return _stretch(frame.mean(axis=2))
    if "VOILUTSequence" in film or "WindowCenter" in film:
        return frame.astype(np.float32)
    return _stretch(frame)


def _drop_unusable_display_tags(film: pydicom.Dataset) -> None:
    """Remove what anonymisers leave empty or zero, which highdicom would take at its word."""
    for keyword in DISPLAY_TAGS:
        if keyword in film and film[keyword].is_empty:
            delattr(film, keyword)
    if "WindowCenter" not in film or np.ravel(film.get("WindowWidth", 0))[0] <= 0:
        film.pop("WindowCenter", None)
        film.pop("WindowWidth", None)
    # MONOCHROME1 means that the lowest value is white, even beside a stray IDENTITY.
    if film.PhotometricInterpretation == "MONOCHROME1":
        film.pop("PresentationLUTShape", None)


def _stretch(values: NDArray[np.floating]) -> Pixels:
    if not np.isfinite(values).all():
        raise ValueError("some pixels are not finite numbers")
    low, high = values.min(), values.max()
    return ((values - low) / ((high - low) or 1)).astype(np.float32)
