import numpy as np
import pytest

from cxrgate.cohorts.store import PixelStore
from cxrgate.errors import InputError
from cxrgate.files import hash_file
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from tests.support import write_picture


def picture(path):
    write_picture(path)
    return {hash_file(path): path}


def test_a_film_is_decoded_once_and_stored_as_serving_would_see_it(tmp_path):
    first, second = picture(tmp_path / "a.png"), picture(tmp_path / "b.png")
    assert PixelStore(tmp_path).pack(first, [16, 32]) == 1
    store = PixelStore(tmp_path)
    assert store.pack(first | second, [32]) == 1
    served = resize_for_model(read_radiograph(tmp_path / "a.png"), 16)
    assert np.array_equal(store.read(*first, 16), served)


def test_a_film_that_changed_since_ingest_is_refused(tmp_path):
    files = picture(tmp_path / "a.png")
    write_picture(tmp_path / "a.png", width=50)
    with pytest.raises(InputError, match="has changed since it was ingested"):
        PixelStore(tmp_path).pack(files, [16])
