import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid

from cxrgate.errors import InputError
from cxrgate.imaging import read_radiograph
from cxrgate.imaging.radiograph import read_size

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)


def dicom(path, stored, photometric="MONOCHROME2", **tags):
    film = Dataset()
    film.SOPClassUID = uid.ComputedRadiographyImageStorage
    film.set_pixel_data(np.rint(stored).astype(np.uint16), photometric, 12)
    film.update(tags)
    film.save_as(path, enforce_file_format=True)
    return path


def test_one_film_reads_alike_however_it_is_stored(tmp_path):
    Image.fromarray(np.rint(RAMP * 65535).astype(np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray(np.rint(RAMP * 255).astype(np.uint8)).convert("RGB").save(tmp_path / "rgb.png")
    window = {"WindowCenter": 2048, "WindowWidth": 4096}
    for path in (
        tmp_path / "deep.png",
        tmp_path / "rgb.png",
        dicom(tmp_path / "plain", 500 + RAMP * 2000),
        dicom(tmp_path / "inverted", (1 - RAMP) * 4095, "MONOCHROME1"),
        dicom(tmp_path / "windowed", (1 - RAMP) * 4095, "MONOCHROME1", **window),
    ):
        film = read_radiograph(path)
        assert film.dtype == np.float32
        assert film == pytest.approx(RAMP, abs=0.003), path.name
        assert read_size(path) == (32, 24)


def test_the_first_window_applies_and_is_not_stretched(tmp_path):
    path = dicom(tmp_path / "f", RAMP * 1000, WindowCenter=[1000, 5], WindowWidth=[2000, 9])
    assert read_radiograph(path) == pytest.approx(RAMP / 2, abs=0.002)


def test_unreadable_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("not a film " * 50)
    whole = dicom(tmp_path / "cut.dcm", RAMP).read_bytes()
    (tmp_path / "cut.dcm").write_bytes(whole[:-200])
    dicom(tmp_path / "huge.dcm", RAMP, Rows=20_000, Columns=20_000)
    dicom(tmp_path / "cine.dcm", RAMP, NumberOfFrames=3)
    for name, cause in {
        "absent.png": "no such file",
        "notes.txt": "not an image",
        "cut.dcm": "",
        "huge.dcm": "past the limit",
        "cine.dcm": "NumberOfFrames is 3",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_radiograph(tmp_path / name)


def test_real_dicom_films_have_a_mediastinum_brighter_than_their_lungs(shared):
    paths = [path for path in (shared / "data/dicom").iterdir() if path.is_file()]
    assert len(paths) == 3
    for path in paths:
        coarse = np.asarray(Image.fromarray(read_radiograph(path)).resize((10, 10)))
        assert coarse[4:7, 5].mean() > coarse[3:5, 3].mean() + 0.1, path.name
