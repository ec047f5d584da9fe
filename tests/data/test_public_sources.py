import pytest

from cxrgate.data.identity import PUBLIC_SOURCES, hospital_key, names_hospital
from cxrgate.datasets.reader import find_reader, reader_names


@pytest.mark.parametrize(
    ("reader", "trained_on"),
    [
        *(("nih", name) for name in ("ChestX-ray14", "chestxray8", "Chest X-ray 14", "NIH-CXR")),
        ("nih_google", "the RSNA pneumonia challenge"),
        ("rsna", "ChestX-ray14"),
        ("siim", "RSNA 2018"),
        ("chexpert", "Stanford Hospital"),
        ("chexpert", "CheXlocalize"),
        ("mimic", "MIMICCXR"),
        ("mimic", "BIDMC"),
        ("padchest", "PadChest-GR"),
        ("vindr", "VinBigData"),
    ],
)
def test_a_public_set_is_known_by_its_other_names_and_its_relatives(reader, trained_on):
    named = [key for key in PUBLIC_SOURCES if names_hospital(trained_on, key)]
    assert named == [find_reader(reader).usual_hospital]


@pytest.mark.parametrize("text", ["Chest X-ray", "Nihon University", "CXR 2014", "Beth Israel"])
def test_a_name_that_only_resembles_a_public_sets_is_none_of_them(text):
    assert not any(names_hospital(text, key) for key in PUBLIC_SOURCES)


def test_a_hospital_that_the_user_names_after_a_public_set_is_that_set():
    assert hospital_key("chestxray14") == hospital_key("RSNA") == hospital_key("NIH")
    assert names_hospital("ChestX-ray14", "nih_boxes")


def test_every_public_readers_hospital_has_its_names_listed():
    hospitals = {find_reader(name).usual_hospital for name in reader_names()}
    assert hospitals - {None} == set(PUBLIC_SOURCES)
