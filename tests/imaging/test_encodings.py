"""One picture, in any valid encoding, gives one array."""

import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image
from pydicom import Dataset, FileMetaDataset, uid

from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.orientation import Orientation
from cxrgate.imaging.radiograph import read_radiograph, reading_header, screen_radiograph

FILM = np.outer(np.linspace(0.3, 1, 48), np.linspace(0, 1, 64))
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
BIG_ENDIAN = uid.ExplicitVRBigEndian
SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, BIG_ENDIAN]


def write(path, cells, bits=12, *, signed=False, syntax=uid.ExplicitVRLittleEndian, **tags):
    """Write the 16 bits of each cell as they are given, with no SOP class."""
    film = Dataset()
    film.preamble, film.file_meta = bytes(128), FileMetaDataset()
    film.file_meta.TransferSyntaxUID = syntax
    film.Rows, film.Columns = cells.shape
    film.SamplesPerPixel, film.PhotometricInterpretation = 1, "MONOCHROME2"
    film.BitsAllocated, film.BitsStored, film.HighBit = 16, bits, bits - 1
    film.PixelRepresentation = int(signed)
    film.add_new("PixelData", "OW", words(cells, syntax))
    film.update(tags)
    film.save_as(path)
    return path


def words(values, syntax):
    return (np.rint(values) % 2**16).astype(">u2" if syntax == BIG_ENDIAN else "<u2").tobytes()


def table(entries, depth, first=0, *, syntax=None, packed=False, as_numbers=False, count=None):
    item, entries = Dataset(), np.rint(entries).astype(int)
    item.add_new("LUTDescriptor", "US", [count or len(entries) % 2**16, first % 2**16, depth])
    if packed:
        entries = np.pad(entries, (0, len(entries) % 2)).reshape(-1, 2) @ [1, 256]
    if as_numbers:
        item.add_new("LUTData", "US", entries.tolist())
    else:
        item.add_new("LUTData", "OW", words(entries, syntax))
    return item


def encode_at_random(path, random):
    """Choose each step of the standard's pipeline, and store what they all turn into FILM."""

    def one_of(*options):
        return options[random.integers(len(options))]

    def any_table(entries, depth, first):
        packed = depth == 8 and one_of(True, False)
        as_numbers = len(entries) < 1100 and one_of(True, False)
        return [table(entries, depth, first, syntax=syntax, packed=packed, as_numbers=as_numbers)]

    syntax, bits, signed = one_of(*SYNTAXES), int(random.integers(8, 17)), one_of(True, False)
    tags = one_of(
        {},
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"PresentationLUTShape": "INVERSE"},
    )
    shown = 1 - FILM if tags else FILM
    lowest, span = -(2 ** (bits - 1)) * signed, 2**bits - 1

    low, high = lowest, lowest + span
    modality = one_of("none", "rescale", "table")
    if modality == "rescale":
        slope, intercept = one_of(1, 2, 1.5, -1), one_of(0, -1024, 300)
        tags |= {"RescaleSlope": slope, "RescaleIntercept": intercept}
        low, high = sorted([low * slope + intercept, high * slope + intercept])
        shown = 1 - shown if slope < 0 else shown
    elif modality == "table":
        depth = one_of(8, 12, 16)
        low, high = 0, 2**depth - 1
        tags["ModalityLUTSequence"] = any_table(np.linspace(high, low, span + 1), depth, lowest)
        shown = 1 - shown

    fits_a_table = low >= -(2**15) and high - low < 2**16
    voi = one_of("none", "LINEAR", "LINEAR_EXACT", *["table"] * 2 * fits_a_table)
    if voi == "table":
        depth = int(random.integers(8, 17))
        entries = np.linspace(0, 2**depth - 1, int(high - low) + 1)
        tags["VOILUTSequence"] = any_table(entries, depth, round(low))
    elif voi != "none":
        width = high - low + (voi == "LINEAR")
        tags |= {"WindowCenter": low + width / 2, "WindowWidth": width, "VOILUTFunction": voi}

    cells = np.rint(lowest + shown * span).astype(int)
    unused = one_of("as they come", "zero", "overlay", "below") if bits < 16 else None
    if unused in ("zero", "overlay"):
        cells %= 2**bits
    if unused == "overlay":
        cells[5:9, 5:30] += 2**15
    if unused == "below":
        cells, tags["HighBit"] = cells << (16 - bits), 15
    return write(path, cells, bits, signed=signed, syntax=syntax, **tags)


def test_one_picture_in_any_valid_encoding_gives_one_array(tmp_path):
    for seed in range(300):
        film = read_radiograph(encode_at_random(tmp_path / "film", np.random.default_rng(seed)))
        assert film.dtype == np.float32
        assert 0 <= film.min() <= film.max() <= 1, seed
        assert np.abs(film - FILM).max() < 0.008, seed


def assert_reads_as(path, wanted=FILM, where=...):
    np.testing.assert_allclose(read_radiograph(path)[where], wanted[where], atol=0.003)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_a_window_agrees_with_pydicoms(tmp_path, function):
    tags = {"WindowCenter": 1500, "WindowWidth": 2500, "VOILUTFunction": function}
    path = write(tmp_path / "film", FILM * 4095, **tags)
    film = pydicom.dcmread(path)
    expected = pydicom.pixels.apply_windowing(film.pixel_array, film) / 4095
    np.testing.assert_allclose(read_radiograph(path), expected, atol=1e-6)


def test_a_voi_table_is_followed_and_holds_its_ends_beyond_its_range(tmp_path):
    curve = table(np.linspace(0.5, 1, 2001) ** 2 * 16383, 14, first=1000)
    path = write(tmp_path / "film", FILM * 4000, VOILUTSequence=[curve], **WINDOW)
    assert_reads_as(path, (FILM + 0.25).clip(0.5, 1) ** 2)


@pytest.mark.parametrize(("depth", "top"), [(16, 4095), (12, 65535)])
def test_a_table_that_misstates_its_depth_still_spans_black_to_white(tmp_path, depth, top):
    ramp = table(np.linspace(0, top, 4096), depth)
    assert_reads_as(write(tmp_path / "film", FILM * 4095, VOILUTSequence=[ramp]))


@pytest.mark.parametrize(
    "faulty",
    [
        Dataset(),
        table(np.arange(4096)[::-1], 12, count=4095),
        table(np.zeros(4096), 12),
        table(np.arange(4096), 12, first=20_000),
    ],
)
def test_a_faulty_voi_table_gives_way_to_a_good_window(tmp_path, faulty):
    path = write(tmp_path / "film", FILM * 2047, VOILUTSequence=[faulty], **WINDOW)
    assert_reads_as(path, FILM / 2)


def test_a_faulty_modality_table_is_refused(tmp_path):
    faulty = table(np.arange(100), 16, count=4096)
    with pytest.raises(InputError, match="ModalityLUTSequence: LUTDescriptor counts 4096"):
        read_radiograph(write(tmp_path / "film", FILM * 4095, ModalityLUTSequence=[faulty]))


def test_an_enhanced_image_has_its_window_in_a_functional_group(tmp_path):
    group, window = Dataset(), Dataset()
    window.update(WINDOW)
    group.FrameVOILUTSequence = [window]
    path = write(tmp_path / "film", FILM * 2047, SharedFunctionalGroupsSequence=[group])
    assert_reads_as(path, FILM / 2)


@pytest.mark.parametrize("tags", [{"BitsStored": 12, "HighBit": 11}, {"HighBit": 15}])
def test_a_header_that_misplaces_the_bits_does_not_fold_the_picture(tmp_path, tags):
    assert_reads_as(write(tmp_path / "film", FILM * 16383, 14, **tags))


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("signed", "padding", "stated"),
    [
        (True, -32768, [("SS", -32768)]),
        (True, -2000, [("US", 63536)]),
        (False, 65535, [("US", 65535)]),
        (False, 60_005, [("US", 60_010), ("US", 60_000)]),
    ],
)
def test_padding_is_no_part_of_the_films_range(tmp_path, syntax, signed, padding, stated):
    cells = FILM * 4095
    cells[:2] = padding
    film = pydicom.dcmread(write(tmp_path / "film", cells, 16, signed=signed, syntax=syntax))
    for keyword, value in zip(["Value", "RangeLimit"], stated, strict=False):
        film.add_new(f"PixelPadding{keyword}", *value)
    film.save_as(tmp_path / "film")
    assert_reads_as(tmp_path / "film", where=np.s_[2:])


@pytest.mark.parametrize("tags", [{}, {"SOPClassUID": "2.25.7"}, {"NumberOfFrames": ""}])
def test_a_film_needs_no_known_sop_class(tmp_path, tags):
    film = screen_radiograph(write(tmp_path / "film", FILM * 4095, **tags).read_bytes())
    np.testing.assert_allclose(film.pixels, FILM, atol=0.003)


def test_a_palette_is_looked_up(tmp_path):
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    film = pydicom.dcmread(write(tmp_path / "film", (1 - FILM) * 1023, 10, **tags))
    for colour in ("Red", "Green", "Blue"):
        film.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [1024, 0, 16])
        entries = words(np.linspace(65535, 0, 1024), None)
        film.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries)
    film.save_as(tmp_path / "film")
    assert_reads_as(tmp_path / "film")


@pytest.mark.parametrize("name", ["film.jpg", "film.png", "film.tif"])
def test_a_picture_is_turned_as_its_exif_orientation_says(tmp_path, name):
    upright = np.rint(FILM * 255).astype(np.uint8)
    sideways = upright.T
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [sideways, sideways[::-1], sideways[::-1, ::-1], sideways[:, ::-1]]
    for orientation, pixels in enumerate(stored, start=1):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(pixels).save(tmp_path / name, exif=exif, quality=95)
        np.testing.assert_allclose(read_radiograph(tmp_path / name), FILM, atol=0.02)


@pytest.mark.parametrize(
    ("top", "centre", "width"), [(255, 32768, 65536), (4095, 128, 256), (4095, 2000, 1)]
)
def test_a_window_that_misses_the_pixels_gives_way_to_their_range(tmp_path, top, centre, width):
    path = write(tmp_path / "film", FILM * top, WindowCenter=centre, WindowWidth=width)
    assert_reads_as(path)
    assert screen_radiograph(path.read_bytes()).window_missed


@pytest.mark.parametrize(
    ("cells", "tags", "detail"),
    [
        (FILM * 15, {}, "16 of 256 are used"),
        (FILM * 15, WINDOW, "2 of 256 are used"),
        (np.where(FILM == 1, 65535, FILM * 1023), {}, "6 of 256 are used"),
        (np.pad(FILM * 4095, 100), {}, "16 of 256 hold 9"),
    ],
)
def test_a_film_left_with_few_grey_levels_is_refused(tmp_path, cells, tags, detail):
    fault = screen_radiograph(write(tmp_path / "film", cells, 16, **tags).read_bytes())
    assert isinstance(fault, Fault)
    assert (fault.reason, fault.detail[: len(detail)]) == ("too few grey levels", detail)


@pytest.mark.parametrize("signed", [False, True])
def test_a_film_of_32_bits_is_windowed_like_any_other(tmp_path, signed):
    lowest = -(2**31) * signed
    cells = np.rint(FILM * (2**32 - 1) + lowest).astype("<i4" if signed else "<u4")
    tags = {"BitsAllocated": 32, "PixelData": cells.tobytes()}
    tags |= {"WindowCenter": lowest + 2**31, "WindowWidth": 2**32}
    film = read_radiograph(write(tmp_path / "deep.dcm", FILM, 32, signed=signed, **tags))
    np.testing.assert_allclose(film, FILM, atol=1e-6)


# Each way to store a frontal film, from the upright one.
STORED = {
    "LF": lambda film: film,
    "RF": np.fliplr,
    "LH": np.flipud,
    "RH": lambda film: np.rot90(film, 2),
    "FL": np.transpose,
    "FR": np.rot90,
    "HL": lambda film: np.rot90(film, -1),
    "HR": lambda film: np.rot90(film, 2).T,
}


@pytest.mark.parametrize("code", STORED)
def test_a_film_is_turned_as_its_patient_orientation_says(tmp_path, code):
    path = write(tmp_path / "film", STORED[code](FILM * 4095), PatientOrientation=list(code))
    np.testing.assert_allclose(read_radiograph(path), FILM, atol=0.001)
    np.testing.assert_array_equal(
        screen_radiograph(path.read_bytes()).pixels, read_radiograph(path)
    )


@pytest.mark.parametrize("code", STORED)
def test_a_box_turns_with_its_pixels(code):
    lesion, upright = np.zeros(FILM.shape, bool), np.array([[5.0, 10, 25, 14]])
    lesion[10:14, 5:25] = True
    rows, columns = np.nonzero(turned := STORED[code](lesion))
    stored = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert Orientation(code).boxes_upright(stored, 64, 48).tolist() == upright.tolist()
    assert (
        Orientation(code).boxes_as_stored(upright, *turned.shape[::-1]).tolist() == stored.tolist()
    )


@pytest.mark.parametrize("value", ["", ["R"], ["R", "L"], ["P", "H"], ["R", "F", "A"]])
def test_an_orientation_that_is_no_frontal_films_turns_nothing(tmp_path, value):
    path = write(tmp_path / "film", FILM * 4095, PatientOrientation=value)
    np.testing.assert_allclose(read_radiograph(path), FILM, atol=0.001)


def deep_png(samples, colour_type):
    """Pillow cannot write these. Each row is stored as its difference from the one above."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = samples.astype(">u2").reshape(len(samples), -1).view(np.uint8)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])), 0, 2, axis=1)
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], 16, colour_type, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def deep_tiff(samples, order, *, deflated=False):
    pixels = samples.astype(f"{order}u2").tobytes()
    pixels = zlib.compress(pixels) if deflated else pixels
    tags = {256: 64, 257: 48, 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 128, 277: 3}
    tags |= {278: 48, 279: len(pixels)}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, tags[tag]) for tag in tags)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return (start + entries).ljust(128, b"\0") + pixels


GREY, OPAQUE = np.rint(FILM * 4095), np.full(FILM.shape, 65535)
DEEP_PICTURES = {
    "RGB PNG": deep_png(np.dstack([GREY] * 3), 2),
    "RGBA PNG": deep_png(np.dstack([GREY] * 3 + [OPAQUE]), 6),
    "grey and alpha PNG": deep_png(np.dstack([GREY, OPAQUE]), 4),
    "little-endian TIFF": deep_tiff(np.dstack([GREY] * 3), "<"),
    "big-endian TIFF": deep_tiff(np.dstack([GREY] * 3), ">"),
    "deflated TIFF": deep_tiff(np.dstack([GREY] * 3), ">", deflated=True),
}


@pytest.mark.parametrize("kind", DEEP_PICTURES)
def test_a_12_bit_film_in_a_16_bit_colour_picture_keeps_its_grey_levels(tmp_path, kind):
    (tmp_path / "film").write_bytes(DEEP_PICTURES[kind])
    np.testing.assert_allclose(read_radiograph(tmp_path / "film"), GREY / 4095, atol=1e-5)
    np.testing.assert_allclose(screen_radiograph(DEEP_PICTURES[kind]).pixels, FILM, atol=0.001)


def test_a_deflated_film_past_the_limit_is_refused_without_being_held(tmp_path):
    syntax = uid.DeflatedExplicitVRLittleEndian
    path = write(tmp_path / "film", FILM * 4095, syntax=syntax)
    np.testing.assert_allclose(read_radiograph(path), FILM, atol=0.001)

    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = packer.compress(bytes(10**6)) + packer.flush(zlib.Z_FULL_FLUSH)
    meta = b"".join(path.read_bytes().partition(syntax.encode())[:2])
    path.write_bytes(meta + megabyte * 800 + packer.flush())
    tracemalloc.start()
    fault = screen_radiograph(path.read_bytes())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fault == Fault("too large", "once inflated, it is past the limit of 250,000,000 bytes")
    assert peak < 100 * 10**6
    with pytest.raises(InputError, match="too large"), reading_header(path):
        pass
