import struct
from io import BytesIO

import gdcm
import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from cxrgate.errors import InputError
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import write_dicom

# Not square, and different from its mirror images.
FILM = np.outer(np.linspace(0.3, 1, 48), np.linspace(0, 1, 64))
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
INVERSE = {"PresentationLUTShape": "INVERSE"}


def ramp_lut():
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [1024, 100, 16])
    table.add_new("LUTData", "OW", np.linspace(0, 65535, 1024).astype("<u2").tobytes())
    return {"VOILUTSequence": [table]}


def rescaled(slope, intercept):
    return {"RescaleSlope": slope, "RescaleIntercept": intercept}


@pytest.mark.parametrize(
    ("stored", "photometric", "bits", "tags"),
    [
        (500 + FILM * 2000, "MONOCHROME2", 12, {}),
        (FILM * 255, "MONOCHROME2", 8, {}),
        (FILM * 65535, "MONOCHROME2", 16, {}),
        (FILM * 4000 - 2000, "MONOCHROME2", 12, {}),
        (FILM * 4095 - 2048, "MONOCHROME2", 16, {"WindowCenter": 0, "WindowWidth": 4096}),
        ((1 - FILM) * 1023, "MONOCHROME1", 10, {}),
        ((1 - FILM) * 4095, "MONOCHROME1", 12, WINDOW),
        ((1 - FILM) * 4095, "MONOCHROME1", 12, INVERSE),
        ((1 - FILM) * 4095, "MONOCHROME1", 12, INVERSE | WINDOW),
        ((1 - FILM) * 4095, "MONOCHROME2", 12, INVERSE | WINDOW),
        (500 + FILM * 2047, "MONOCHROME2", 12, rescaled(2, -1000) | WINDOW),
        ((1 - FILM) * 4095, "MONOCHROME2", 12, rescaled(-1, 4095)),
        ((1 - FILM) * 2047, "MONOCHROME1", 12, rescaled(2, -1000)),
        (100 + FILM * 1023, "MONOCHROME2", 12, ramp_lut()),
        (100 + (1 - FILM) * 1023, "MONOCHROME1", 12, ramp_lut()),
        (FILM * 4095, "MONOCHROME2", 12, {"WindowCenter": "", "WindowWidth": ""}),
        (FILM * 4095, "MONOCHROME2", 12, {"WindowCenter": 0, "WindowWidth": 0}),
        (FILM * 4095, "MONOCHROME2", 12, {"PresentationLUTShape": ""}),
        ((1 - FILM) * 4095, "MONOCHROME1", 12, {"PresentationLUTShape": ""}),
        ((1 - FILM) * 4095, "MONOCHROME1", 12, {"PresentationLUTShape": "IDENTITY"}),
        (np.dstack([FILM * 255] * 3), "RGB", 8, {}),
    ],
)
def test_one_film_reads_alike_however_dicom_stores_it(tmp_path, stored, photometric, bits, tags):
    film = read_radiograph(write_dicom(tmp_path / "film", stored, photometric, bits, **tags))
    assert film.dtype == np.float32
    assert film == pytest.approx(FILM, abs=0.003)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("film.png", mode) for mode in ("L", "LA", "P", "RGB", "RGBA", "I;16")),
        *(("film.tif", mode) for mode in ("L", "RGB", "RGBA", "I;16")),
        *(("film.jpg", mode) for mode in ("L", "RGB")),
    ],
)
def test_one_film_reads_alike_as_any_picture(tmp_path, name, mode):
    deep = Image.fromarray(np.rint(FILM * 65535).astype(np.uint16))
    shallow = Image.fromarray(np.rint(FILM * 255).astype(np.uint8))
    (deep if mode == "I;16" else shallow.convert(mode)).save(tmp_path / name, quality=95)
    tolerance = 0.02 if name.endswith("jpg") else 0.003
    assert read_radiograph(tmp_path / name) == pytest.approx(FILM, abs=tolerance)


def compress(path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_a_lossless_codec_changes_nothing_and_a_cut_file_is_refused(tmp_path, syntax):
    path = write_dicom(tmp_path / "film", (1 - FILM) * 4095, "MONOCHROME1", **WINDOW)
    plain = read_radiograph(path)
    compress(path, syntax)
    assert np.array_equal(read_radiograph(path), plain)
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match="truncated"):
        read_radiograph(path)


def with_jpeg(path, syntax):
    film, jpeg = pydicom.dcmread(path), BytesIO()
    Image.fromarray(np.rint(FILM * 255).astype(np.uint8)).save(jpeg, "JPEG", quality=95)
    film.file_meta.TransferSyntaxUID, film.PixelData = syntax, encapsulate([jpeg.getvalue()])
    film["PixelData"].VR = "OB"
    film.save_as(path)
    return path


def test_lossy_jpeg_matches_closely(tmp_path):
    path = with_jpeg(write_dicom(tmp_path / "film", FILM, bits=8), uid.JPEGBaseline8Bit)
    assert read_radiograph(path) == pytest.approx(FILM, abs=0.02)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_needs_no_preamble(tmp_path, implicit):
    film = Dataset(pydicom.dcmread(write_dicom(tmp_path / "film", FILM * 4095)))
    bare = Dataset({tag: element for tag, element in film.items()})  # noqa: C416
    bare.save_as(tmp_path / "bare", implicit_vr=implicit, little_endian=True)
    assert b"DICM" not in (tmp_path / "bare").read_bytes()
    assert read_radiograph(tmp_path / "bare") == pytest.approx(FILM, abs=0.003)


def test_the_first_window_applies_and_is_not_stretched(tmp_path):
    path = write_dicom(tmp_path / "f", FILM * 1000, WindowCenter=[1000, 5], WindowWidth=[2000, 9])
    assert read_radiograph(path) == pytest.approx(FILM / 2, abs=0.002)


def test_unreadable_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("not a film " * 50)
    (tmp_path / "empty.dcm").touch()
    Image.effect_noise((99, 99), 50).save(tmp_path / "cut.png")
    for cut in (write_dicom(tmp_path / "cut.dcm"), tmp_path / "cut.png"):
        cut.write_bytes(cut.read_bytes()[:-200])
    write_dicom(tmp_path / "huge.dcm", Rows=20_000, Columns=20_000)
    Image.new("1", (10_001, 10_001)).save(tmp_path / "huge.png")
    write_dicom(tmp_path / "cine.dcm", NumberOfFrames=3)
    with_jpeg(write_dicom(tmp_path / "deep.dcm"), uid.JPEGExtended12Bit)
    with_jpeg(write_dicom(tmp_path / "video.dcm"), uid.MPEG2MPML)
    for name, cause in {
        "absent.png": "no such file",
        "notes.txt": "not an image",
        "empty.dcm": "not an image",
        "cut.dcm": "truncated",
        "cut.png": "truncated",
        "huge.dcm": "past the limit",
        "huge.png": "past the limit",
        "cine.dcm": "NumberOfFrames is 3",
        "deep.dcm": "missing codec.*pylibjpeg-libjpeg",
        "video.dcm": "missing codec.*MPEG2",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_radiograph(tmp_path / name)


def test_real_dicom_films_have_a_mediastinum_brighter_than_their_lungs(shared):
    paths = [path for path in (shared / "data/dicom").iterdir() if path.is_file()]
    assert len(paths) == 3
    for path in paths:
        coarse = np.asarray(Image.fromarray(read_radiograph(path)).resize((10, 10)))
        assert coarse[4:7, 5].mean() > coarse[3:5, 3].mean() + 0.1, path.name


@pytest.mark.parametrize("kind", ["uint8", "uint16"])
def test_a_tiff_whose_zero_is_white_has_bright_bone(tmp_path, kind):
    path = tmp_path / "film.tif"
    Image.fromarray(np.array([[0, 200]], kind)).save(path)
    # Photometric interpretation is tag 262, one short: 1 for black at zero, and 0 for white.
    tag = struct.pack("<HHI", 262, 3, 1)
    path.write_bytes(path.read_bytes().replace(tag + b"\x01", tag + b"\x00"))
    assert read_radiograph(path).tolist() == [[1, 0]]


def test_a_tiff_may_hold_a_thumbnail_but_no_second_film(tmp_path):
    path, values = tmp_path / "film.tif", np.arange(256, dtype=np.uint8).reshape(16, 16)
    film, second = Image.fromarray(values), Image.new("L", (4, 4))
    film.save(path, save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"not a single film \(the TIFF has 2 pages"):
        read_radiograph(path)
    second.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    film.save(path, save_all=True, append_images=[second])
    np.testing.assert_allclose(read_radiograph(path), values / 255, atol=1e-6)
