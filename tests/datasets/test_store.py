import shutil

import numpy as np
import pytest

from cxrgate import imaging
from cxrgate.data.files import hash_file
from cxrgate.datasets.pixels import FILMS_WORTH_WORKERS, PAGE_BYTES, PixelStore
from cxrgate.errors import InputError
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from tests.support import PACKAGE, write_picture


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


@pytest.mark.parametrize("damage", ["cut", "no database", "a page", "a pixel"])
def test_a_damaged_store_is_rebuilt(tmp_path, damage):
    files = picture(tmp_path / "a.png") | picture(tmp_path / "b.png")
    first = PixelStore(tmp_path)
    first.pack(files, [128])
    expected = [first.read(digest, 128) for digest in files]
    (path,) = tmp_path.glob("pixels-*.sqlite")
    whole = path.read_bytes()
    spot = whole.index(expected[0][100].tobytes()[:32])
    damaged = {
        "cut": whole[:10_000],
        "no database": b"text" * 100,
        "a page": whole[:PAGE_BYTES] + bytes(PAGE_BYTES) + whole[2 * PAGE_BYTES :],
        "a pixel": whole[:spot] + bytes([whole[spot] ^ 128]) + whole[spot + 1 :],
    }
    path.write_bytes(damaged[damage])

    store = PixelStore(tmp_path)
    store.pack(files, [128])
    assert np.array_equal([store.read(digest, 128) for digest in files], expected)
    assert store.facts(files)["width"].tolist() == [40, 40]
    assert PixelStore(tmp_path).pack(files, [128]).decoded == 0


def test_a_store_that_cannot_grow_is_named_and_kept(tmp_path):
    files = picture(tmp_path / "a.png")
    store = PixelStore(tmp_path)
    store.pack(files, [8])
    store._database.execute("PRAGMA max_page_count = 4")
    with pytest.raises(InputError, match=r"pixels-\w+.sqlite: .*disk is full"):
        store.pack(files, [256])
    assert PixelStore(tmp_path).pack(files, [8]).decoded == 0


def test_a_change_to_any_decoder_module_starts_a_new_store(tmp_path, monkeypatch):
    files = picture(tmp_path / "a.png")
    copy = shutil.copytree(PACKAGE / "imaging", tmp_path / "imaging")
    monkeypatch.setattr(imaging, "__file__", str(copy / "__init__.py"))
    for module in copy.glob("*.py"):
        module.write_text(module.read_text() + "\n")
        assert PixelStore(tmp_path).pack(files, [8]).decoded == 1, module.name
