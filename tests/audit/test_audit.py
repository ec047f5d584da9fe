import numpy as np
import pandas as pd
import pytest

from cxrgate.audit.saliency import Saliency, audit_figures
from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.imaging.surround import chest_mask
from cxrgate.metrics.pointing import peaks_of
from tests.support import fixed_cohort


def figures_of(cohort, predictions, heat_maps=None):
    saliency = Saliency(cohort, predictions, heat_maps, ["mass"])
    return audit_figures(saliency, ["mass"]).set_index("metric")


def boxed_cohort(**design):
    """Each lesion fills the top left quarter of its film."""
    cohort, predictions = fixed_cohort(auc=0.8, positives=40, negatives=40, places=1, **design)
    images = cohort.images.assign(width=20, height=20, cohort="a")
    return Cohort(images, cohort.truth, cohort.boxes), predictions


def test_the_surround_is_three_tenths_of_the_film():
    assert chest_mask(256).mean() == pytest.approx(0.7, abs=0.01)


def test_the_auc_is_given_within_each_view():
    cohort, predictions = boxed_cohort()
    is_positive = cohort.truth["label"].to_numpy(bool)
    is_usual = np.arange(80) % 10 > 0
    cohort.images["view"] = np.where(is_positive == is_usual, "AP", "PA")
    del cohort.images["sex"]
    figures = figures_of(cohort, predictions)
    assert figures.loc["auc_in_stratum", "group"].tolist() == ["AP", "PA"]
    assert not figures["blocks"].any()


def test_heat_counts_where_it_lies_and_a_blank_map_points_nowhere():
    cohort, predictions = boxed_cohort()
    maps = np.zeros((80, 1, 8, 8), np.float16)
    maps[:20, :, 1, 1] = 1
    maps[20:30, :, 6, 6] = 1
    peaks = peaks_of(maps, predictions.scores["score"].to_numpy(), cohort.images, ["mass"])
    figures = figures_of(cohort, Predictions(predictions.scores, peaks=peaks), maps)["estimate"]
    assert figures[["lesion_area", "heat_on_lesion", "pointing_game"]].tolist() == [0.25, 0.5, 0.5]


def test_the_fixed_point_is_where_most_lesions_are():
    cohort, predictions = boxed_cohort()
    cohort.boxes.loc[:9, ["x_min", "x_max"]] = 12, 18
    assert figures_of(cohort, predictions).loc["fixed_point", "estimate"] == 0.75


def test_a_detector_points_with_its_top_box():
    cohort, predictions = boxed_cohort(found=0.75)
    elsewhere = predictions.detections[:10].assign(x_min=12, x_max=18, score=1.0)
    marks = pd.concat([elsewhere, predictions.detections])
    figures = figures_of(cohort, Predictions(predictions.scores, marks))
    assert figures.loc["pointing_game", "estimate"] == 0.5
    assert "heat_on_lesion" not in figures.index
