"""The one decoder and the one resize that training, evaluation and serving share."""

import re
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.decoders.base import get_decoder

from cxrgate.data.files import hash_text
from cxrgate.imaging.faults import (
    NOT_A_RADIOGRAPH,
    OUR_OWN_OUTPUT,
    Fault,
    RefusedError,
    UnreadableFilmError,
    blaming,
)
from cxrgate.imaging.framing import Framing, Squares, quantised
from cxrgate.imaging.greyscale import (
    Pixels,
    as_stored,
    colours_of,
    displayed,
    lack_of_levels,
    stretch,
)
from cxrgate.imaging.orientation import Orientation
from cxrgate.imaging.tags import kept_tags, text_of
from cxrgate.imaging.triage import (
    OUR_NAME,
    is_coloured,
    why_set_aside,
)

PICTURE_FORMATS = ("PNG", "JPEG", "TIFF")
MAX_PIXELS = 100_000_000
# Room for the largest film at 16 bits.
MAX_INFLATED_BYTES = 250_000_000
# How Pillow names the layouts of which it keeps only each sample's high byte.
DEEP_COLOUR = re.compile(r"(RGB[AaX]?|LA);16([BLN])")
ENDS_EARLY = "the file ends before its pixels do"


@dataclass(frozen=True)
class Radiograph:
    """A film that is fit to be scored."""

    pixels: Pixels
    tags: dict[str, str] = field(default_factory=dict)
    study: str = ""
    """A hash that the films of one DICOM study share, or nothing."""
    window_missed: bool = False
    """Whether it was stretched, since its own windows left too few grey levels."""
    orientation: Orientation = field(default_factory=Orientation)
    """How the file stores it. `pixels` are upright."""
    stored: Pixels | None = None
    """Its stored values as shares of their range, upright and with bone bright, if asked for."""

    def framed(self, framing: Framing) -> Squares:
        """Give the film as a model takes it."""
        pixels = self.stored if framing.values == "stored" else self.pixels
        assert pixels is not None, "It was screened without `keep_stored`."
        return resize_for_model(pixels, framing)


def read_radiograph(path: str | PathLike[str]) -> Pixels:
    """Decode a film to float32 (rows, columns) in [0, 1], bone bright and not resized.

    For DICOM the modality, VOI and presentation steps apply in that order (PS3.4 N.2). With
    no usable VOI LUT or window, as in any PNG, JPEG or TIFF, the film's own range is stretched.
    The film is turned upright, as its PatientOrientation or its EXIF orientation says.
    """
    with blaming(path), without_warnings(), Path(path).open("rb") as file:
        film = _open(file)
        if isinstance(film, Image.Image):
            return _decode_picture(film).pixels
        _check_dicom(film)
        colours = colours_of(film)
        pixels = displayed(film)[0] if colours is None else stretch(colours.mean(axis=2))
        return orientation_of(film).upright(pixels)


def orientation_of(header: pydicom.Dataset) -> Orientation:
    return Orientation.of(header.get("PatientOrientation"))


def screen_radiograph(content: bytes, *, keep_stored: bool = False) -> Radiograph | Fault:
    """Decode a file as `read_radiograph` does, or say why no model should see it.

    Ingest, `predict` and serving all ask this, so that they refuse the same files.
    """
    try:
        with blaming(""), without_warnings():
            film = _screen(_open(BytesIO(content)), keep_stored=keep_stored)
    except UnreadableFilmError as error:
        return error.fault
    if film.pixels.min() == film.pixels.max():
        return Fault("blank")
    if lack := lack_of_levels(film.pixels):
        return Fault("too few grey levels", f"{lack}; check its bit depth")
    return film


@contextmanager
def reading_header(path: Path) -> Iterator[pydicom.Dataset]:
    """Read a DICOM header. Use it inside the block: pydicom parses a tag only when it is asked."""
    with blaming(path), without_warnings(), path.open("rb") as file:
        _check_inflated_size(file)
        yield pydicom.dcmread(file, force=True, stop_before_pixels=True)


def from_header[T](content: bytes, read: Callable[[pydicom.Dataset], T]) -> T:
    """Read what a file's tags say. A picture, or a header that is damaged, says nothing."""
    with suppress(UnreadableFilmError), blaming(""), without_warnings():
        if isinstance(film := _open(BytesIO(content)), pydicom.Dataset):
            return read(film)
    return read(pydicom.Dataset())


def resize_for_model(film: Pixels, size: Framing | int) -> Squares:
    """Fit a film to a square, with antialiasing. Given only a size, squash it to 8-bit pixels."""
    framing, picture = Framing.of(size), Image.fromarray(film)
    if framing.fit != "squash":
        left, top, width, height = framing.covered(*picture.size)
        # Past the film's edge, Pillow fills in black.
        picture = picture.crop((left, top, left + width, top + height))
    square = picture.resize((framing.size, framing.size), Image.Resampling.BILINEAR)
    return quantised(np.asarray(square), framing.dtype)


def without_warnings() -> "warnings.catch_warnings[None]":
    # pydicom's warnings quote tags' values, and those may identify a patient.
    return warnings.catch_warnings(action="ignore")


def _screen(film: ImageFile.ImageFile | pydicom.Dataset, *, keep_stored: bool) -> Radiograph:
    if isinstance(film, Image.Image):
        if film.info.get("Software") == OUR_NAME:
            raise RefusedError(OUR_OWN_OUTPUT)
        return _decode_picture(film, keep_stored=keep_stored)
    # The header comes first: that a cine loop or a report cannot be decoded is no fault.
    if refusal := why_set_aside(film):
        raise RefusedError(*refusal)
    _check_dicom(film)
    if (colours := colours_of(film)) is None:
        pixels, window_missed = displayed(film)
    elif is_coloured(colours):
        raise RefusedError(NOT_A_RADIOGRAPH, "it is in colour")
    else:
        pixels, window_missed = stretch(colours.mean(axis=2)), False
    study = text_of(film, "StudyInstanceUID") or text_of(film, "AccessionNumber")
    orientation = orientation_of(film)
    return Radiograph(
        orientation.upright(pixels),
        kept_tags(film),
        study and hash_text(study),
        window_missed,
        orientation,
        orientation.upright(as_stored(film)) if keep_stored else None,
    )


def _open(file: BinaryIO) -> ImageFile.ImageFile | pydicom.Dataset:
    # A DICOM preamble may itself be a TIFF header, so the DICOM prefix is looked for first.
    if file.read(132)[128:] == b"DICM":
        return _open_dicom(file)
    try:
        picture = Image.open(file, formats=PICTURE_FORMATS)
    except UnidentifiedImageError:
        return _open_dicom(file)
    except Image.DecompressionBombError:
        raise RefusedError("too large", f"past the limit of {MAX_PIXELS:,} pixels") from None
    if picture.format == "TIFF" and (pages := _count_pages(picture)) > 1:
        raise RefusedError("not a single film", f"the TIFF has {pages} pages")
    _check_size(*picture.size)
    return picture


def _count_pages(tiff: Image.Image) -> int:
    """Count a TIFF's pages but for thumbnails, which the lowest bit of NewSubfileType marks."""
    pages = ImageSequence.Iterator(tiff)
    count = sum(not page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1 for page in pages)
    tiff.seek(0)
    return count


def _open_dicom(file: BinaryIO) -> pydicom.Dataset:
    _check_inflated_size(file)
    # pydicom only warns of a file that ends early.
    with warnings.catch_warnings(record=True, action="always") as complaints:
        film = pydicom.dcmread(file, force=True)
    was_cut = film.preamble and any("End of file" in str(note.message) for note in complaints)
    if was_cut and "PixelData" not in film:
        raise EOFError(ENDS_EARLY)
    return film


def _check_inflated_size(file: BinaryIO) -> None:
    """Measure a deflated file piece by piece, and rewind it. pydicom inflates it all at once."""
    file.seek(0)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        # pydicom reads any command set before it inflates the rest.
        read_dataset(file, True, True, stop_when=lambda tag, *_: tag.group != 0)
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        # Deflate shrinks by 1,032 times at most, so a piece gives under 20 MB.
        while not inflater.eof and (piece := file.read(2**14)):
            if (size := size + len(inflater.decompress(piece))) > MAX_INFLATED_BYTES:
                detail = f"once inflated, it is past the limit of {MAX_INFLATED_BYTES:,} bytes"
                raise RefusedError("too large", detail)
    file.seek(0)


def _check_dicom(film: pydicom.Dataset) -> None:
    if "PixelData" not in film:
        if "Rows" in film:
            raise EOFError(ENDS_EARLY)
        raise RefusedError("not an image")
    if int(film.get("NumberOfFrames") or 1) != 1:
        raise RefusedError("not a single film", f"NumberOfFrames is {film.NumberOfFrames}")
    # Anonymisers leave it empty or zero.
    film.NumberOfFrames = 1
    _check_size(film.Columns, film.Rows)
    if not film.file_meta.get("TransferSyntaxUID"):
        implicit, little_endian = film.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        film.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    _check_codec(film.file_meta.TransferSyntaxUID, film.BitsStored)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        detail = f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels"
        raise RefusedError("too large", detail)


def _check_codec(syntax: uid.UID, bits: int) -> None:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise RefusedError("missing codec", f"pydicom cannot decode {syntax.name}") from None
    # The only decoder for these is under the GPL, so we don't install it for the user.
    if syntax == uid.JPEGExtended12Bit and bits > 8:
        if "pylibjpeg" not in decoder.available_plugins:
            raise RefusedError("missing codec", "12-bit JPEG Extended needs pylibjpeg-libjpeg")
    elif not decoder.is_available:
        needs = "; ".join(decoder.missing_dependencies)
        raise RefusedError("missing codec", f"{syntax.name} needs one of: {needs}")


def _decode_picture(picture: ImageFile.ImageFile, *, keep_stored: bool = False) -> Radiograph:
    # Pillow turns a TIFF whose zero is white the right way round only up to 8 bits.
    photometric = getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
    inverse = photometric == 0 and picture.mode.startswith(("I", "F"))
    low_bytes = _low_bytes(picture)
    values = _grey_values(picture)
    if low_bytes is not None:
        values = 256 * values + low_bytes
    pixels = stretch(-values if inverse else values)
    if not keep_stored:
        return Radiograph(pixels)
    # Floats and 32-bit integers state no white of their own.
    if picture.mode in ("I", "F"):
        return Radiograph(pixels, stored=pixels)
    is_deep = low_bytes is not None or picture.mode.startswith("I;16")
    shares = values / np.float32(2**16 - 1 if is_deep else 2**8 - 1)
    return Radiograph(pixels, stored=1 - shares if inverse else shares)


def _grey_values(picture: Image.Image) -> Pixels:
    ImageOps.exif_transpose(picture, in_place=True)
    # Mode F keeps all 16 bits, where mode L would clip them.
    return np.asarray(picture.convert("F"))


def _low_bytes(picture: ImageFile.ImageFile) -> Pixels | None:
    """Give the low bytes of a picture with several 16-bit channels, or None for any other.

    Pillow drops them, which would leave a 12-bit film 16 grey levels. Told that the bytes are in
    the opposite order, it keeps those instead.
    """
    # A PNG's decoder takes just the layout, and a TIFF's takes more after it.
    arguments = [
        tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in picture.tile
    ]
    if not (picture.fp and arguments and (deep := DEEP_COLOUR.fullmatch(str(arguments[0][0])))):
        return None
    channels, order = deep.groups()
    is_big_endian = order == "B" or (order == "N" and sys.byteorder == "big")
    # Grey with alpha has no opposite layout. Read as 8-bit RGBA, its low byte is the green one.
    layout = "RGBA" if channels == "LA" else f"{channels};16{'L' if is_big_endian else 'B'}"
    twin = Image.open(picture.fp, formats=PICTURE_FORMATS)
    twin.tile = [
        tile._replace(args=(layout, *others))
        for tile, (_, *others) in zip(twin.tile, arguments, strict=True)
    ]
    if channels == "LA":
        return np.asarray(ImageOps.exif_transpose(twin).getchannel("G"), np.float32)
    return _grey_values(twin)
