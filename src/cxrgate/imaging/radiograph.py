"""The one decoder and the one resize that training, evaluation and serving share."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO

import highdicom
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from pydicom import uid

from cxrgate.errors import InputError

type Pixels = NDArray[np.float32]

PICTURE_FORMATS = ("PNG", "JPEG", "TIFF")
MAX_PIXELS = 100_000_000


class UnreadableFilmError(InputError):
    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}.\nExport the film again as DICOM, PNG, JPEG or TIFF.")
        self.reason = reason


def read_radiograph(path: str | PathLike[str]) -> Pixels:
    """Decode a film to float32 (rows, columns) in [0, 1], bone bright and not resized.

    For DICOM the modality, VOI and presentation steps apply in that order (PS3.4 N.2). With
    neither a VOI LUT nor a window, as in any PNG, JPEG or TIFF, the film's own range is stretched.
    """
    with _blaming(path), Path(path).open("rb") as file:
        return _decode(file)


def decode_radiograph(content: bytes, *, name: str) -> Pixels:
    """Do as `read_radiograph` does, for a file in memory. Errors call it `name`."""
    with _blaming(name):
        return _decode(BytesIO(content))


def read_size(path: Path) -> tuple[int, int]:
    """Return (width, height) without decoding the pixels."""
    with _blaming(path), path.open("rb") as file:
        return _size_of(_open(file))


def resize_for_model(film: Pixels, size: int) -> NDArray[np.uint8]:
    """Squash a film to a square of 8-bit pixels, with antialiasing. Nothing is cropped."""
    square = Image.fromarray(film).resize((size, size), Image.Resampling.BILINEAR)
    return np.rint(np.asarray(square) * 255).astype(np.uint8)


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnreadableFilmError(name, "no such file") from error
    # The codecs share no base class, and a damaged file can make them raise nearly anything.
    except Exception as error:
        raise UnreadableFilmError(name, " ".join(str(error).split()).rstrip(".")) from error


def _open(file: IO[bytes]) -> Image.Image | pydicom.Dataset:
    # A DICOM preamble may itself be a TIFF header, so the DICOM prefix is looked for first.
    has_dicom_prefix = file.read(132)[128:] == b"DICM"
    film: Image.Image | pydicom.Dataset
    try:
        film = _open_dicom(file) if has_dicom_prefix else Image.open(file, formats=PICTURE_FORMATS)
    except UnidentifiedImageError:
        film = _open_dicom(file)
    width, height = _size_of(film)
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels")
    return film


def _open_dicom(file: IO[bytes]) -> pydicom.Dataset:
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True)
    if "PixelData" not in dataset:
        raise ValueError("not an image")
    if int(dataset.get("NumberOfFrames") or 1) != 1:
        raise ValueError(f"NumberOfFrames is {dataset.NumberOfFrames}, and a radiograph has one")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset


def _size_of(film: Image.Image | pydicom.Dataset) -> tuple[int, int]:
    return film.size if isinstance(film, Image.Image) else (film.Columns, film.Rows)


def _decode(file: IO[bytes]) -> Pixels:
    film = _open(file)
    if isinstance(film, Image.Image):
        # Mode F keeps all 16 bits, where mode L would clip them.
        return _stretch(np.asarray(film.convert("F")))
    frame = highdicom.Image.from_dataset(film, copy=False).get_frame(1, apply_voi_transform=None)
    if frame.ndim == 3:
        return _stretch(frame.mean(axis=2))
    if film.get("VOILUTSequence") or film.get("WindowCenter") is not None:
        return frame.astype(np.float32)
    return _stretch(frame)


def _stretch(values: NDArray[np.floating]) -> Pixels:
    if not np.isfinite(values).all():
        raise ValueError("some pixels are not finite numbers")
    low, high = values.min(), values.max()
    return ((values - low) / ((high - low) or 1)).astype(np.float32)
