from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cxrgate.data.cohort import Cohort, CohortFacts, Exposure, Omission, Shared
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.folder import save_cohort
from cxrgate.datasets.leakage import FilmSet
from cxrgate.datasets.settings import SplitConfig
from cxrgate.datasets.split import partition, refuse_calibration_leak, search_study
from cxrgate.errors import InputError
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import cxrgate, ingest_from, labels_of, store_of

EDITS = {
    "same": lambda film: film,
    "resized": lambda film: np.asarray(Image.fromarray(film).resize((400, 380))),
    "cropped": lambda film: film[8:-3, 5:-11],
    "darker": lambda film: film**1.6,
    "windowed": lambda film: ((film - 0.5) * 1.3 + 0.5).clip(0, 1),
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "inverted": lambda film: 1 - film,
    "turned": np.rot90,
    "padded": lambda film: np.pad(film, ((0, 0), (60, 20))),
    "framed twice": lambda film: np.pad(np.pad(film, ((20, 9), (0, 0))), 15, constant_values=1),
    "all four": lambda film: 1 - np.pad(film.T, 30, constant_values=0.5),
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
    save_cohort(ingest_from(folder), store_of(folder), folder / "out")
    return folder / "out"


def numbered(pictures):
    return {f"{number}.png": film for number, film in enumerate(pictures)}


def leakage(first, second, *options):
    printed = cxrgate("leakage", first, second, "--out", first / "overlaps.csv", *options)
    return pd.read_csv(first / "overlaps.csv").to_numpy().tolist(), printed


def test_an_edited_copy_is_found_among_lookalikes(pictures, tmp_path):
    copies = {f"{name}.jpg": edit(pictures[n]) for n, (name, edit) in enumerate(EDITS.items())}
    first = cohort(tmp_path / "a", numbered(pictures[:30]), hospital="north")
    second = cohort(tmp_path / "b", copies | numbered(pictures[30:]), hospital="south")
    found, _ = leakage(first, second)
    assert found == [[f"{n}.png", name, "duplicate film"] for n, name in enumerate(copies)]


def test_a_whole_set_that_is_inverted_and_turned_is_found(pictures, tmp_path):
    first = cohort(tmp_path / "a", numbered(pictures[:5]))
    second = cohort(tmp_path / "b", numbered(np.rot90(1 - film) for film in pictures[:20]))
    assert leakage(first, second)[0] == [[f"{n}.png"] * 2 + ["duplicate film"] for n in range(5)]


def test_one_cohort_is_searched_for_its_own_copies_and_blank_films_are_none(pictures, tmp_path):
    corner = np.pad(np.ones((9, 9)), (0, 200))
    films = [*pictures, pictures[3], 1 - pictures[5], corner, corner * 0.5]
    folder = cohort(tmp_path / "a", numbered(films))
    cxrgate("leakage", folder, "--out", tmp_path / "own.csv")
    assert pd.read_csv(tmp_path / "own.csv").to_numpy().tolist() == [
        ["3.png", f"{len(pictures)}.png", "duplicate file"],
        ["5.png", f"{len(pictures) + 1}.png", "duplicate film"],
    ]


def test_equal_patient_ids_match_unless_the_hospitals_differ(pictures, tmp_path):
    first = cohort(tmp_path / "a", {"a.png": pictures[0]}, hospital="North")
    unrelated = cohort(tmp_path / "b", {"b.png": pictures[9]}, hospital="South")
    related = cohort(tmp_path / "c", {"b.png": pictures[9]}, hospital="north")
    unnamed = cohort(tmp_path / "d", {"b.png": pictures[9]})
    assert leakage(first, unrelated)[0] == []
    match = [["a.png", "b.png", "same patient"]]
    for sides in ((first, unnamed), (unnamed, first)):
        found, printed = leakage(*sides)
        assert [reason for *_, reason in found] == ["same patient"]
        assert "give each cohort its `hospital`" in printed
    assert leakage(first, related)[0] == leakage(first, unrelated, "--same-hospital")[0] == match


def parts_of(internal, external):
    sets, cohorts = (
        [{folder.parent.name: load(folder) for folder in side} for side in (internal, external)]
        for load in (FilmSet.load, Cohort.load)
    )
    return partition(*cohorts, search_study(*sets, SplitConfig()), SplitConfig())


@pytest.fixture(scope="module")
def home(pictures, tmp_path_factory):
    splits = ["train", "validation", "test", "test"]
    folder = tmp_path_factory.mktemp("study") / "home"
    return cohort(folder, numbered(pictures[:4]), split=splits, hospital="north")


def test_a_hospital_is_known_however_it_is_spelled(pictures, tmp_path):
    own = {"split": ["train", "test"], "hospital": "St. Mary"}
    first = cohort(tmp_path / "a", numbered(pictures[:2]), **own)
    second = cohort(tmp_path / "b", numbered(pictures[9:11]), hospital="st_mary")
    exposure = parts_of([first], [second]).flow.external["b"]
    patients = sum(exposure.splits[split].patients for split in ("train", "validation"))
    assert (patients, exposure.same_hospital) == (1, {"a": ["st_mary"]})


@pytest.mark.parametrize("place", [{"hospital": "Unknown"}, {"site": "ICU"}])
def test_a_placeholder_or_a_ward_does_not_make_equal_ids_strangers(home, pictures, tmp_path, place):
    other = cohort(tmp_path / "b", numbered(pictures[9:11]), **place)
    splits = parts_of([home], [other]).flow.external["b"].splits
    assert sum(shared.patients for shared in splits.values()) == 2


def test_film_ids_that_stand_in_for_patients_match_nobodys(home, pictures, tmp_path):
    folder = cohort(tmp_path / "b", numbered(pictures[9:11]))
    replace(Cohort.load(folder), facts=CohortFacts(names_patients=False)).save(folder)
    assert not any(parts_of([home], [folder]).flow.external["b"].splits.values())


def test_a_patient_who_is_tested_under_another_id_leaves_training_whole(pictures, tmp_path):
    films = numbered([pictures[0], pictures[1], pictures[2], pictures[0]])
    own = {"patient_id": [1, 1, 2, 3], "split": ["train", "train", "train", "test"]}
    parts = parts_of([cohort(tmp_path / "a", films, **own)], [])
    assert parts.development.images["image_id"].tolist() == ["2.png"]
    assert parts.flow.removed["train"] == 2


def test_test_patients_ids_leave_another_cohorts_training(home, pictures, tmp_path, caplog):
    parts = parts_of([home, cohort(tmp_path / "b", numbered(pictures[9:13]), split="train")], [])
    assert parts.development.in_cohorts(["b"]).images["image_id"].tolist() == ["b/0.png"]
    assert "b and home have patient ids in common" in caplog.text


def test_calibration_films_cannot_be_tested_on_in_another_cohort(pictures, tmp_path):
    folders = {
        name: cohort(tmp_path / name, numbered(pictures[n : n + 2]), hospital=name)
        for n, name in enumerate("bc")
    }
    sets = {name: FilmSet.load(folder) for name, folder in folders.items()}
    overlaps, films = search_study({}, sets, SplitConfig()), Cohort.load(folders["c"])
    refuse_calibration_leak("c", films.subset(["1.png"]), overlaps)
    with pytest.raises(InputError, match="are also in b"):
        refuse_calibration_leak("c", films.subset(["0.png"]), overlaps)


def test_an_external_cohort_is_compared_with_the_test_split_and_thins_nothing(
    home, pictures, tmp_path
):
    films = numbered([np.fliplr(pictures[2]), pictures[9]])
    parts = parts_of([home], [cohort(tmp_path / "b", films, patient_id=[8, 3], hospital="North")])
    assert parts.flow.external["b"].splits["test"] == Shared(films=1, patients=1)
    assert [len(one.images) for one in (parts.development, *parts.held_out.values())] == [2, 2, 2]


def test_a_new_external_cohort_leaves_the_development_files_as_they_were(home, pictures, tmp_path):
    leaky = cohort(tmp_path / "b", numbered([pictures[0], 1 - pictures[1], pictures[0]]))
    written = []
    for name, external in {"before": [], "after": [leaky]}.items():
        parts = parts_of([home], external)
        parts.development.save(tmp_path / name)
        written.append({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()})
    assert written[0] == written[1] != {}
    exposure = parts.flow.external["b"]
    copies = sum(exposure.splits[split].films for split in ("train", "validation"))
    assert (copies, exposure.without_hospital) == (3, ["b"])
    left_out = [parts.held_out[name].facts.left_out for name in ("b", "internal")]
    assert left_out == [{Omission.COPY: 1}, {}]


def test_external_cohorts_that_overlap_name_each_other_and_stay_whole(home, pictures, tmp_path):
    first = cohort(tmp_path / "b", numbered(pictures[10:13]), hospital="south")
    films = numbered([1 - pictures[10], 1 - pictures[11], pictures[20]])
    second = cohort(tmp_path / "c", films, patient_id=["07", "08", "02"], hospital="south")
    parts = parts_of([home], [first, second])
    assert parts.flow.external["b"].external == {"c": Shared(films=2)}
    assert parts.flow.external["c"].external == {"b": Shared(films=2)}
    assert parts.flow.external["b"].same_hospital == {}
    assert len(parts.held_out["b"].images) == len(parts.held_out["c"].images) == 3


def test_a_cohort_pasted_in_five_times_under_new_ids_is_the_cohort_once(home, pictures, tmp_path):
    own = pictures[10:16]
    # Two edits of an edit are nearer each other than the original.
    darker = [EDITS["cropped"](film) ** 1.5 for film in own]
    pasted = [*own, *own, *map(np.fliplr, own), *darker, *(1 - film for film in darker)]
    once, often = (
        parts_of([home], [cohort(tmp_path / name, numbered(films))])
        for name, films in (("once", own), ("often", pasted))
    )
    assert often.held_out["often"].facts.left_out == {Omission.COPY: 24}
    assert often.flow.external["often"].external == {}
    for kept, wanted in zip(
        often.held_out["often"].tables, once.held_out["once"].tables, strict=True
    ):
        pd.testing.assert_frame_equal(
            *(t.drop(columns="cohort", errors="ignore") for t in (kept, wanted))
        )


def test_patients_who_share_a_film_are_one_and_a_disputed_label_is_unknown(
    home, pictures, tmp_path
):
    a, b, c, d = pictures[10:14]
    films = numbered([a, b, np.fliplr(a), c, d, 1 - d])
    labels = {"nodule": [1, 1, 0, 1, "", 0], "patient_id": list("ppqqrs")}
    folder = cohort(tmp_path / "b", films, **labels)
    boxed = Cohort.load(folder)
    boxes = [(film, "nodule", 1, 1, 9, 9) for film in ("0.png", "1.png")]
    replace(boxed, boxes=conform(boxes, BOXES)).save(folder)

    kept = parts_of([home], [folder]).held_out["b"]
    assert kept.images["image_id"].tolist() == ["0.png", "1.png", "3.png", "5.png"]
    assert kept.images["patient_id"].tolist() == list("pppr")
    assert labels_of(kept, "nodule") == [-1, 1, 1, 0]
    assert kept.boxes["image_id"].tolist() == ["1.png"]


def test_copies_count_once_in_a_pooled_test_split_and_stay_in_training(home, pictures, tmp_path):
    films = [pictures[9], 1 - pictures[9], 1 - pictures[2], pictures[8], np.rot90(pictures[8])]
    splits = ["train", "train", "test", "test", "test"]
    parts = parts_of(
        [home, cohort(tmp_path / "b", numbered(films), split=splits, hospital="south")], []
    )
    kept = parts.held_out["internal"].images["image_id"].tolist()
    assert kept == ["home/2.png", "home/3.png", "b/3.png"]
    assert parts.flow.removed == {"train": 0, "validation": 0, "test": 2}
    assert (parts.flow.splits["train"].films, parts.flow.splits["test"].films) == (3, 3)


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
    assert parts.development.in_splits("train").images["image_id"].tolist() == ["2.png"]
    assert parts.flow.removed == {"train": 2, "validation": 0, "test": 0}
    assert parts.flow.external["b"] == Exposure(
        hospitals=["north"],
        splits={"train": Shared(films=1), "validation": Shared(patients=1), "test": Shared()},
        same_hospital={"a": ["north"]},
    )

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
    monkeypatch.setattr("cxrgate.datasets.leakage.MOST_PAIRS_PER_ID", 8)
    first, second = (
        cohort(tmp_path / name, numbered(pictures[start : start + 6]), patient_id=list("ppppqq"))
        for name, start in (("a", 0), ("b", 20))
    )
    found, _ = leakage(first, second, "--same-hospital")
    assert len(found) == (4 + 4 - 1) + 2 * 2
    assert len({pair[0] for pair in found}) == len({pair[1] for pair in found}) == 6
