import numpy as np
import pytest
from PIL import Image

from cxrgate.data.files import hash_file
from cxrgate.datasets.pixels import PixelStore
from cxrgate.imaging.framing import FITS, GREY_VALUES, Framing, as_shares
from cxrgate.imaging.intake import admit_file
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import write_dicom

VALUES = np.random.default_rng(0).integers(500, 3000, size=(32, 48))


def admitted(path, *framing):
    return as_shares(admit_file(path, Framing(*framing))[0].pixels)


def test_the_default_is_the_whole_displayed_film_squashed_to_8_bits(tmp_path):
    film = write_dicom(tmp_path / "a.dcm", VALUES, WindowCenter=1500, WindowWidth=2000)
    squashed = Image.fromarray(read_radiograph(film)).resize((20, 20), Image.Resampling.BILINEAR)
    pixels = admit_file(film, Framing(20))[0].pixels
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels, np.rint(np.asarray(squashed) * 255))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_crop_and_black_padding_are_centred(tmp_path, turn):
    film = write_dicom(tmp_path / "a.dcm", np.ascontiguousarray(turn(VALUES)))
    cropped, padded = VALUES[:, 8:40], np.pad(VALUES, [(8, 8), (0, 0)])
    assert admitted(film, 32, "crop", "stored") == pytest.approx(turn(cropped) / 4095, abs=1e-5)
    assert admitted(film, 48, "pad", "stored") == pytest.approx(turn(padded) / 4095, abs=1e-5)


@pytest.mark.parametrize(
    ("stored", "tags", "shares"),
    [
        (VALUES, {"WindowCenter": 1500, "WindowWidth": 900, "RescaleSlope": 2}, VALUES / 4095),
        (VALUES, {"photometric": "MONOCHROME1"}, 1 - VALUES / 4095),
        (VALUES, {"bits": 16}, VALUES / 65535),
        (VALUES - 2048, {}, VALUES / 4095),
        (VALUES, {"PatientOrientation": ["R", "F"]}, VALUES[:, ::-1] / 4095),
    ],
)
def test_stored_values_are_shares_of_the_bit_depth_with_bone_bright(tmp_path, stored, tags, shares):
    film = write_dicom(tmp_path / "a.dcm", stored, **tags)
    assert admitted(film, 32, "crop", "stored") == pytest.approx(shares[:, 8:40], abs=1e-5)


@pytest.mark.parametrize("values", [VALUES.astype(np.uint16), (VALUES // 16).astype(np.uint8)])
def test_a_pictures_stored_values_are_not_stretched(tmp_path, values):
    Image.fromarray(values).save(film := tmp_path / "a.png")
    shares = values[:, 8:40] / np.iinfo(values.dtype).max
    assert admitted(film, 32, "crop", "stored") == pytest.approx(shares, abs=1e-5)


def test_a_study_and_a_server_get_the_same_pixels_in_every_framing(tmp_path):
    film, store = write_dicom(tmp_path / "a.dcm", VALUES), PixelStore(tmp_path)
    framings = [Framing(16, fit, values) for fit in FITS for values in GREY_VALUES]
    store.pack({(digest := hash_file(film)): film}, framings[:3])
    cached = [store.read(digest, framing) for framing in framings]
    assert len({pixels.tobytes() for pixels in cached}) == len(framings)
    for framing, pixels in zip(framings, cached, strict=True):
        assert np.array_equal(pixels, admit_file(film, framing)[0].pixels)
