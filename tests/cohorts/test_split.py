from dataclasses import replace

import pandas as pd
import pytest

from cxrgate.cohorts.split import assign_splits, check_trainable, check_unseen, pool
from cxrgate.config.cohorts import SplitConfig
from cxrgate.errors import InputError
from tests.support import fixed_cohort


def split(patients=500):
    cohort, _ = fixed_cohort(auc=0.8, positives=100, negatives=patients - 100, films_each=2)
    return assign_splits("a", cohort, SplitConfig())


def test_patients_stay_whole_in_about_the_shares_asked_for():
    images = split(4000).images
    assert images.groupby("patient_id")["split"].nunique().max() == 1
    shares = images["split"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.6, "validation": 0.15, "test": 0.25}, abs=0.02)


def test_adding_patients_moves_nobody():
    pd.testing.assert_frame_equal(split(500).images, split(600).images.head(1000))


def test_a_given_split_that_divides_a_patient_is_refused():
    cohort = split()
    cohort.images.loc[:1, "split"] = ["train", "test"]
    with pytest.raises(InputError, match='patient "p0" is in more than one split'):
        assign_splits("a", cohort, SplitConfig())


def test_two_hospitals_with_equal_ids_stay_apart():
    pooled = pool({"a": split(), "b": split()})
    assert pooled.images["patient_id"].nunique() == 1000
    assert set(pooled.boxes["image_id"]) < set(pooled.images["image_id"])


def test_splits_that_cannot_train_a_model_are_refused():
    cohort = split()
    with pytest.raises(InputError, match="0 positive and 0 negative films for nodule"):
        check_trainable(cohort, ["nodule"], needs_boxes=False)
    with pytest.raises(InputError, match="no boxes"):
        check_trainable(replace(cohort, boxes=cohort.boxes[:0]), ["mass"], needs_boxes=True)
    with pytest.raises(InputError, match="test split is empty"):
        check_trainable(cohort.in_splits("train", "validation"), ["mass"], needs_boxes=True)


def test_an_external_cohort_may_not_hold_a_training_film(films):
    with pytest.raises(InputError, match="Cohort b is not external"):
        check_unseen("b", films.cohort, films.cohort.in_splits("train"))
