import numpy as np
import pytest

from cxrgate.cohorts.store import FILMS_WORTH_WORKERS, PixelStore
from cxrgate.errors import InputError
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from cxrgate.io.files import hash_file
from tests.support import write_picture


def picture(path):
    write_picture(path)
    return {hash_file(path): path}


def test_a_film_is_decoded_once_and_stored_as_serving_would_see_it(tmp_path):
    first, second = picture(tmp_path / "a.png"), picture(tmp_path / "b.png")
    assert PixelStore(tmp_path).pack(first, [16, 32]).decoded == 1
    store = PixelStore(tmp_path)
    assert store.pack(first | second, [32]).decoded == 1
    served = resize_for_model(read_radiograph(tmp_path / "a.png"), 16)
    assert np.array_equal(store.read(*first, 16), served)


def test_a_film_that_changed_since_ingest_is_refused(tmp_path):
    files = picture(tmp_path / "a.png")
    write_picture(tmp_path / "a.png", width=50)
    with pytest.raises(InputError, match="has changed since it was ingested"):
        PixelStore(tmp_path).pack(files, [16])


def test_workers_store_each_film_under_its_own_hash(tmp_path):
    files = {}
    for number in range(FILMS_WORTH_WORKERS):
        files |= picture(tmp_path / f"{number}.png")
    (tmp_path / "text.png").write_text("no film")
    store = PixelStore(tmp_path)
    packed = store.pack({hash_file(tmp_path / "text.png"): tmp_path / "text.png"} | files, [8])
    assert [fault.reason for fault in packed.faults.values()] == ["not an image"]
    for digest, path in files.items():
        assert np.array_equal(store.read(digest, 8), resize_for_model(read_radiograph(path), 8))
