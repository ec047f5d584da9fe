"""Known counts of the public data sets, and the films that two of them are known to share."""

import pandas as pd
import pytest

from cxrgate.data.cohort import Cohort
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.pixels import PixelStore
from cxrgate.datasets.reader import find_reader
from cxrgate.study.config import StudyConfig
from tests.support import ROOT, cxrgate, labels_of


@pytest.fixture(scope="module")
def cohorts(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    for name, reader in {"nih": "nih", "rsna": "rsna", "kermany": "folders"}.items():
        cxrgate("ingest", shared / "data" / name, "--format", reader, "--out", folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "films", "pneumonia", "boxes", "boxed"),
    [("nih", 1989, 160, 984, 880), ("rsna", 865, 267, 403, 267), ("kermany", 624, 390, 0, 0)],
)
def test_a_real_cohort_gives_its_known_counts(cohorts, name, films, pneumonia, boxes, boxed):
    cohort = Cohort.load(cohorts / name)
    assert (len(cohort.images), sum(labels_of(cohort, "pneumonia"))) == (films, pneumonia)
    assert (len(cohort.boxes), cohort.boxes["image_id"].nunique()) == (boxes, boxed)


def test_the_nih_studys_mapping_reads_the_covid_collection(shared, tmp_path):
    study = StudyConfig.load(ROOT / "pipelines/nih/params.yaml")
    config = study.cohorts["covid_cc"].model_copy(update={"source": shared / "data/covid_cc"})
    cohort = read_cohort(config, study.findings, PixelStore(tmp_path))
    assert (labels_of(cohort, "pneumonia"), len(cohort.boxes)) == ([1] * 44, 109)


@pytest.mark.parametrize(
    ("folder", "reader", "films", "boxes"),
    [
        ("nih", "nih", 112_120, 984),
        ("nih_google", "nih_google", 4376, 0),
        ("rsna", "rsna", 26_684, 9555),
        ("tbx11k", "coco", 8400, 1211),
    ],
)
def test_a_complete_label_table_is_read_whole(shared, folder, reader, films, boxes):
    config = find_reader(reader)(
        reader=reader, source=shared / "data/labels" / folder, role="external"
    )
    listing = config.read([])
    assert (len(listing.films), len(listing.boxes)) == (films, boxes)


def overlaps(cohorts, first, second):
    cxrgate("leakage", cohorts / first, cohorts / second, "--out", cohorts / "overlaps.csv")
    table = pd.read_csv(cohorts / "overlaps.csv")
    return set(zip(table["image_id_a"], table["image_id_b"], strict=True))


def test_the_films_that_rsna_took_from_nih_are_found_from_pixels_alone(shared, cohorts):
    key = pd.read_csv(shared / "data/rsna/rsna_to_nih.csv").query("also_in_nih_folder == 1")
    known = set(zip(key["nih_image"].str.replace(".png", ".jpg"), key["patientId"], strict=True))
    found = overlaps(cohorts, "nih", "rsna")
    assert len(known) == 616
    assert len(found & known) >= 0.99 * len(known)
    assert len(found - known) <= 3


@pytest.mark.parametrize(("name", "repeats"), [("nih", 1), ("rsna", 0), ("kermany", 6)])
def test_a_real_cohort_repeats_only_the_films_that_it_is_known_to(cohorts, name, repeats):
    cxrgate("leakage", cohorts / name, "--out", cohorts / "own.csv")
    assert pd.read_csv(cohorts / "own.csv")["reason"].tolist() == ["duplicate file"] * repeats


def test_nothing_is_found_between_unrelated_hospitals(cohorts):
    assert overlaps(cohorts, "nih", "kermany") == set()
