from dataclasses import replace
from itertools import pairwise

import pandas as pd
import pytest

from cxrgate.datasets.settings import SplitConfig
from cxrgate.datasets.split import check_trainable, pool, split_of_each, with_training_fraction
from cxrgate.errors import InputError
from tests.support import fixed_cohort


def split(patients=500, **columns):
    cohort, _ = fixed_cohort(auc=0.8, positives=100, negatives=patients - 100, films_each=2)
    images = cohort.images.assign(**columns)
    return replace(cohort, images=images.assign(split=split_of_each("a", images, SplitConfig())))


def shares_of(cohort):
    assert cohort.images.groupby("patient_id")["split"].nunique().max() == 1
    return cohort.images["split"].value_counts(normalize=True).to_dict()


def test_patients_stay_whole_in_about_the_shares_asked_for():
    expected = {"train": 0.6, "validation": 0.15, "test": 0.25}
    assert shares_of(split(4000)) == pytest.approx(expected, abs=0.02)


def test_an_official_development_list_gives_no_film_to_the_test_set():
    expected = {"train": 0.8, "validation": 0.2}
    assert shares_of(split(4000, split="train_val")) == pytest.approx(expected, abs=0.02)


def test_adding_patients_moves_nobody():
    pd.testing.assert_frame_equal(split(500).images, split(600).images.head(1000))


def test_training_fractions_are_nested_and_leave_validation_whole():
    development = split(4000).in_splits("train", "validation")
    subsets = [with_training_fraction(development, fifths / 5) for fifths in range(1, 6)]
    films = [set(subset.in_splits("train").images["image_id"]) for subset in subsets]
    assert all(smaller < larger for smaller, larger in pairwise(films))
    shares = [len(some) / len(development.in_splits("train").images) for some in films]
    assert shares == pytest.approx([0.2, 0.4, 0.6, 0.8, 1], abs=0.03)
    assert len({len(subset.in_splits("validation").images) for subset in subsets}) == 1


def test_a_given_split_that_divides_a_patient_is_refused():
    with pytest.raises(InputError, match='patient "p0" is in more than one split'):
        split(split=["test"] + ["train"] * 999)


def test_equal_ids_stay_apart_unless_one_hospital_issued_them():
    pooled = pool({"a": split(), "b": split()})
    assert pooled.images["patient_id"].nunique() == 1000
    assert set(pooled.boxes["image_id"]) < set(pooled.images["image_id"])
    related = pool({"a": split(hospital="north"), "b": split(hospital="north")})
    assert related.images["patient_id"].nunique() == 500


def test_splits_that_cannot_train_a_model_are_refused():
    cohort = split()
    with pytest.raises(InputError, match="0 positive and 0 negative films for nodule"):
        check_trainable(cohort, ["nodule"], needs_boxes=False)
    with pytest.raises(InputError, match="no boxes"):
        check_trainable(replace(cohort, boxes=cohort.boxes[:0]), ["mass"], needs_boxes=True)
