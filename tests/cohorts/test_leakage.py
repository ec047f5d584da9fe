import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cxrgate.cohorts.leakage import FilmSet
from cxrgate.cohorts.partition import partition, search_study
from cxrgate.config.cohorts import SplitConfig
from cxrgate.errors import InputError
from cxrgate.imaging import read_radiograph
from cxrgate.io.tables import Cohort
from tests.support import cxrgate, ingest_from

EDITS = {
    "same": lambda film: film,
    "resized": lambda film: np.asarray(Image.fromarray(film).resize((400, 380))),
    "cropped": lambda film: film[8:-3, 5:-11],
    "darker": lambda film: film**1.6,
    "windowed": lambda film: ((film - 0.5) * 1.3 + 0.5).clip(0, 1),
}


@pytest.fixture(scope="module")
def pictures(hospital):
    return [read_radiograph(path) for path in sorted(hospital.glob("films/*"))]


def cohort(folder, films, **columns):
    """Ingest pictures, given by file name, as patients 0, 1, 2 and so on."""
    folder.mkdir()
    for name, film in films.items():
        Image.fromarray(np.rint(film * 255).astype(np.uint8)).save(folder / name, quality=92)
    sheet = {"path": list(films), "patient_id": range(len(films)), "nodule": 1} | columns
    pd.DataFrame(sheet).to_csv(folder / "labels.csv", index=False)
    ingest_from(folder).save(folder / "out")
    return folder / "out"


def numbered(pictures):
    return {f"{number}.png": film for number, film in enumerate(pictures)}


def leakage(first, second, *options):
    printed = cxrgate("leakage", first, second, "--out", first / "overlaps.csv", *options)
    return pd.read_csv(first / "overlaps.csv").to_numpy().tolist(), printed


def test_an_edited_copy_is_found_among_lookalikes(pictures, tmp_path):
    copies = {f"{name}.jpg": edit(pictures[n]) for n, (name, edit) in enumerate(EDITS.items())}
    first = cohort(tmp_path / "a", numbered(pictures[:30]))
    second = cohort(tmp_path / "b", copies | numbered(pictures[30:]))
    found, _ = leakage(first, second)
    assert found == [[f"{n}.png", name, "duplicate film"] for n, name in enumerate(copies)]


def test_equal_patient_ids_match_only_within_one_hospital(pictures, tmp_path):
    first = cohort(tmp_path / "a", {"a.png": pictures[0]}, hospital="North")
    unrelated = cohort(tmp_path / "b", {"b.png": pictures[9]}, hospital="South")
    related = cohort(tmp_path / "c", {"b.png": pictures[9]}, hospital="north")
    unnamed = cohort(tmp_path / "d", {"b.png": pictures[9]})
    found, printed = leakage(first, unrelated)
    assert found == []
    assert "--same-hospital" not in printed
    found, printed = leakage(first, unnamed)
    assert found == []
    assert "add --same-hospital" in printed
    match = [["a.png", "b.png", "same patient"]]
    assert leakage(first, related)[0] == leakage(first, unrelated, "--same-hospital")[0] == match


def test_a_folder_that_is_no_cohort_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a finished cohort"):
        leakage(tmp_path, tmp_path)


def test_a_copy_across_splits_leaves_training_and_an_external_one_is_counted(pictures, tmp_path):
    films = numbered([*pictures[:20:4], EDITS["cropped"](pictures[0]), pictures[4]])
    splits = ["train", "train", "train", "validation", "test", "test", "validation"]
    inside = cohort(tmp_path / "a", films, split=splits, hospital="north")
    others = numbered([pictures[8], pictures[30]])
    outside = cohort(tmp_path / "b", others, patient_id=[77, 3], hospital="north")

    config = SplitConfig()
    overlaps = search_study({"a": FilmSet.load(inside)}, {"b": FilmSet.load(outside)}, config)
    parts = partition({"a": Cohort.load(inside)}, {"b": Cohort.load(outside)}, overlaps, config)
    assert parts.internal.in_splits("train").images["image_id"].tolist() == ["2.png"]
    assert parts.flow.removed == {"train": 2, "validation": 0, "test": 0}
    exposure = {"copied_films": 1, "shared_patients": 1, "namesakes": 0, "hospitals": ["north"]}
    assert parts.flow.external["b"].model_dump() == exposure

    only_training = Cohort.load(inside).in_splits("train")
    with pytest.raises(InputError, match="test split is empty"):
        partition({"a": only_training}, {}, overlaps, config)


def test_ids_that_became_floats_match_and_those_that_lost_their_zeros_are_named(
    pictures, tmp_path, caplog
):
    def patients(name, film, patient):
        return cohort(tmp_path / name, {f"{name}.png": pictures[film]}, patient_id=[patient])

    whole, padded = patients("a", 0, "417"), patients("c", 20, "00417")
    found, _ = leakage(whole, patients("b", 9, "417.0"), "--same-hospital")
    assert found == [["a.png", "b.png", "same patient"]]
    with pytest.raises(InputError, match="one set has lost its zeros"):
        leakage(whole, padded, "--same-hospital")
    assert "match but for leading zeros" in leakage(whole, padded)[1] + caplog.text


def test_an_id_on_many_films_lists_each_film_and_not_each_pair(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("cxrgate.cohorts.leakage.MOST_PAIRS_PER_ID", 8)
    first, second = (
        cohort(tmp_path / name, numbered(pictures[start : start + 6]), patient_id=list("ppppqq"))
        for name, start in (("a", 0), ("b", 20))
    )
    found, _ = leakage(first, second, "--same-hospital")
    assert len(found) == (4 + 4 - 1) + 2 * 2
    assert len({pair[0] for pair in found}) == len({pair[1] for pair in found}) == 6
