from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cxrgate import stats
from cxrgate.data.predictions import ModelCard, Predictions
from cxrgate.data.tables import PEAKS, conform
from cxrgate.data.test_set import TestSet
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import basis_of
from cxrgate.metrics.pointing import best_point, peaks_of
from cxrgate.metrics.results import Results
from cxrgate.registry.standing import approval_of
from cxrgate.report.tables import metric_tables
from tests.gates.support import FAIL, PASS, THIN, check_of, refusals
from tests.support import fixed_cohort, joined

POLICY = {"findings": ["mass"], "auc_floor": 0.75, "pointing_floor": 0.3}


def classifier(*, within, places=4, **design):
    """Its maps peak within a share of the lesions, and their outlines are far too large."""
    cohort, predictions = fixed_cohort(auc=0.9, places=places, **design)
    boxes = predictions.detections
    y = np.where(np.arange(len(boxes)) < within * len(boxes), 5, 15)
    peaks = conform(boxes.assign(x=boxes["x_min"] + 5, y=y), PEAKS)
    return cohort, Predictions(predictions.scores, boxes.assign(y_max=90.0), peaks=peaks)


def judged(cohort, predictions, **policy):
    card = ModelCard(name="candidate", findings=["mass"])
    return Policy(**POLICY | policy).judge([joined(cohort, predictions)], card)


def measured(test_set):
    return Results.measure([test_set], {"candidate": {}})


def test_a_classifier_that_points_passes_and_no_box_of_it_is_approved():
    verdict = judged(*classifier(within=0.6), localisation_floor=0.25)
    assert (verdict.verdict, approval_of(verdict, []).boxes) == (PASS, [])
    assert "no box is approved" in verdict.not_applied["localisation"]
    assert check_of(verdict, "pointing").estimate == pytest.approx(0.6 - 0.25)


def test_without_the_key_the_same_classifier_fails_on_its_boxes():
    verdict = judged(*classifier(within=0.6), localisation_floor=0.25, pointing_floor=None)
    assert refusals(verdict) == {"localisation": FAIL}


def test_a_detector_points_with_its_boxes_and_only_their_own_gate_approves_them():
    detector = fixed_cohort(auc=0.9, found=0.8)
    alone, both = judged(*detector), judged(*detector, localisation_floor=0.25)
    assert (alone.verdict, approval_of(alone, []).boxes) == (PASS, [])
    assert (both.verdict, approval_of(both, []).boxes) == (PASS, ["mass"])


@pytest.mark.parametrize(
    ("design", "outcome", "words"),
    [
        ({"within": 0.4, "places": 2}, FAIL, "fixed point (which is within 50%)"),
        ({"within": 0.52, "places": 2}, THIN, "its bound"),
        ({"within": 1, "places": 1}, THIN, "waivers.fixed_point"),
    ],
)
def test_a_model_must_be_shown_to_beat_the_fixed_point(design, outcome, words):
    verdict = judged(*classifier(**design))
    assert refusals(verdict) == {"pointing": outcome}
    assert words in check_of(verdict, "pointing").reason


def test_a_tie_on_every_film_leaves_a_lead_in_doubt():
    lead = measured(joined(*classifier(within=1, places=1))).metrics.set_index("metric")
    hidden = 1 - stats.proportion(np.ones(300, bool)).low
    interval = lead.loc["pointing_lead", ["ci_low", "estimate", "ci_high"]].tolist()
    assert interval == pytest.approx([-hidden, 0, hidden])


def test_waiving_the_fixed_point_where_it_cannot_be_beaten_leaves_the_floor():
    waivers = {"fixed_point": "every heart is in the same place"}
    assert judged(*classifier(within=0.9, places=1), waivers=waivers).verdict == PASS
    assert judged(*classifier(within=0.2, places=1), waivers=waivers).verdict == FAIL
    assert judged(*classifier(within=0.4, places=2), waivers=waivers).verdict == FAIL


def test_a_model_with_scores_alone_does_not_pass():
    cohort, predictions = classifier(within=1)
    verdict = judged(cohort, Predictions(predictions.scores))
    assert refusals(verdict) == {"pointing": THIN}


def test_the_key_eases_a_policy_and_its_absence_leaves_stored_verdicts_current():
    plain = Policy(findings=["mass"], localisation_floor=0.25)
    pointing = Policy(findings=["mass"], localisation_floor=0.25, pointing_floor=0.3)
    stored = {key: value for key, value in plain.settings.items() if key != "pointing_floor"}
    assert plain.basis({}) == basis_of({}, stored) != pointing.basis({})
    assert (plain.eases(stored), pointing.eases(stored)) == ([], ["pointing_floor"])


def test_repeated_films_of_a_patient_narrow_no_interval():
    once, thrice = (
        measured(joined(*classifier(within=0.6, places=5, films_each=films)))
        .metrics.set_index("metric")
        .loc["pointing_game", ["estimate", "ci_low"]]
        for films in (1, 3)
    )
    share = stats.proportion(np.arange(300) < 180)
    assert once.tolist() == pytest.approx(thrice.tolist()) == [share.value, share.low]


def test_the_mean_over_findings_counts_a_patient_with_both_once():
    cohort, predictions = classifier(within=0.6)

    def twice(table):
        return pd.concat([table, table.assign(finding="nodule")], ignore_index=True)

    cohort = replace(cohort, truth=twice(cohort.truth), boxes=twice(cohort.boxes))
    predictions = Predictions(twice(predictions.scores), peaks=twice(predictions.peaks))
    results = measured(joined(cohort, predictions, ["mass", "nodule"]))
    mean = results.means.set_index("metric")
    own = results.metrics.query("finding == 'mass'").set_index("metric")
    assert mean["estimate"].tolist() == pytest.approx([0.6, 0.25, 0.35])
    assert mean["se"].tolist() == pytest.approx(own.loc[mean.index, "se"].tolist(), rel=0.01)
    tables = {table.metric: table for table in metric_tables(results, reference="candidate")}
    assert tables["pointing_game"].headings[-1] == "One fixed point"
    assert [row[0] for row in tables["pointing_game"].rows] == ["mass", "nodule", "mean"]


def test_weights_pooling_and_storage_keep_the_points(tmp_path):
    cohort, predictions = classifier(within=0.5)
    predictions.save(tmp_path)
    plain = joined(cohort, Predictions.load(tmp_path).of_films(cohort.images["image_id"]))
    images = cohort.images.assign(weight=np.where(cohort.images.index < 150, 3.0, 1.0))
    weighted = joined(replace(cohort, images=images), predictions)
    pooled = TestSet.concat([plain, joined(*classifier(within=0.9))], name="pooled")
    figures = [measured(own).metrics.set_index("metric") for own in (plain, weighted, pooled)]
    hits = [own.loc["pointing_game", "estimate"] for own in figures]
    assert hits == pytest.approx([0.5, 0.75, 0.7])


def test_a_peak_is_in_the_films_pixels_and_at_the_middle_of_a_saturated_map():
    maps = np.zeros((1, 3, 4, 8), np.float16)
    maps[0, 0, 3, 1], maps[0, 1, :3, 4:7] = 1, 1
    images = pd.DataFrame({"image_id": ["a"], "width": [800], "height": [200]})
    peaks = peaks_of(maps, np.zeros((1, 3)), images, ["a", "flat", "blank"])
    assert peaks[["finding", "x", "y"]].to_numpy().tolist() == [
        ["a", 150, 175],
        ["flat", 550, 75],
    ]


def test_no_point_beats_the_best_and_a_film_with_two_lesions_counts_once():
    random = np.random.default_rng(0)
    corners, films = random.random((60, 2)), random.integers(20, size=60)
    lesions = np.hstack([corners, corners + random.uniform(0.05, 0.4, (60, 2))])

    def hits(point):
        return len(set(films[((lesions[:, :2] <= point) & (point <= lesions[:, 2:])).all(axis=1)]))

    assert hits(best_point(lesions, films, np.ones(20))) >= max(map(hits, random.random((3000, 2))))
