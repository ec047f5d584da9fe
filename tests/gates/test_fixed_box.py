from dataclasses import replace

import numpy as np
import pytest

from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import DETECTIONS, conform
from cxrgate.metrics.fixed_box import best_box
from cxrgate.stats.geometry import paired_iou
from tests.gates.support import PASS, check_of, refusals, study, verdict_on
from tests.support import fixed_cohort, joined

CORNERS = ["x_min", "y_min", "x_max", "y_max"]


def hearts(*, wobble):
    """Lesions that lie much alike on every film, and a model that outlines each exactly."""
    cohort, predictions = fixed_cohort(auc=0.9, places=1)
    random = np.random.default_rng(0)
    corners = np.repeat([100, 200], 2) + random.uniform(-wobble, wobble, (len(cohort.boxes), 4))
    cohort.boxes[CORNERS] = predictions.detections[CORNERS] = corners
    return cohort, predictions


def judged(cohort, predictions):
    away = joined(cohort, predictions, ["mass"])
    return verdict_on(replace(study(), external={"b": away}))


@pytest.mark.parametrize("wobble", [0, 12])
def test_one_box_on_every_film_finds_every_heart_and_does_not_pass(wobble):
    cohort, predictions = hearts(wobble=wobble)
    everywhere = predictions.scores.assign(x_min=100, y_min=100, x_max=200, y_max=200, score=0.5)
    verdict = judged(cohort, Predictions(predictions.scores, conform(everywhere, DETECTIONS)))
    floor, against_box = (check for check in verdict.checks if check.gate == "localisation")
    assert (floor.outcome, floor.estimate) == (PASS, 1)
    assert list(refusals(verdict)) == ["localisation"]
    assert "fixed box" in against_box.reason


@pytest.mark.parametrize(("wobble", "how"), [(12, "at an overlap of"), (0, "false marks")])
def test_a_model_that_reads_the_film_passes_where_a_fixed_box_finds_every_lesion(wobble, how):
    verdict = judged(*hearts(wobble=wobble))
    assert verdict.verdict == PASS
    assert how in check_of(verdict, "localisation").reason


def test_a_low_floor_does_not_let_in_a_model_that_a_fixed_box_beats():
    verdict = verdict_on(study(found=0.3, places=2), localisation_floor=0.1)
    assert list(refusals(verdict)) == ["localisation"]
    assert "which finds 50%" in check_of(verdict, "localisation").reason


def test_the_best_box_is_found_though_no_lesion_has_it():
    lesions = np.array([[0.0, 0, 10, 10], [5, 0, 15, 10], [80, 80, 90, 90]])
    box = best_box(lesions, 0.5)
    assert (paired_iou(np.tile(box, (3, 1)), lesions) > 0.5).tolist() == [True, True, False]
