"""The figures of validation films, and the refusal of a model with no skill on them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import BOXES, SCORES, TRUTH, conform
from cxrgate.data.test_set import TestSet
from cxrgate.metrics.figures import Figures
from cxrgate.metrics.validation import mean_auc, mean_auc_lead, shows_no_skill
from tests.support import fixed_set


def scored(labels, **models):
    """Each model has a row of scores for each finding."""
    images = pd.DataFrame({"image_id": np.arange(len(labels)).astype(str)})
    findings = [f"finding_{row}" for row in range(len(next(iter(models.values()))))]
    rows = pd.DataFrame({"finding": findings}).merge(images.assign(label=labels), how="cross")
    cohort = Cohort(
        images.assign(patient_id=images["image_id"]), conform(rows, TRUTH), conform([], BOXES)
    )
    outputs = {
        name: Predictions(conform(rows.assign(score=np.ravel(own)), SCORES))
        for name, own in models.items()
    }
    return TestSet.join(cohort, outputs, findings)


def drawn(aucs, patients, seed=0):
    labels, noise = np.arange(patients) % 2, np.random.default_rng(seed).normal
    scores = [noise(size=patients) + np.sqrt(2) * ndtri(auc) * labels for auc in aucs]
    return scored(labels, net=scores)


def test_the_mean_of_one_finding_has_the_interval_that_the_gates_use():
    test_set = fixed_set(auc=0.8, positives=30, negatives=70, films_each=2)
    ours, theirs = (
        mean_auc(test_set, "candidate"),
        Figures(test_set["mass"], "candidate").estimate("auc"),
    )
    assert (ours.value, ours.low, ours.high) == pytest.approx(
        (theirs.value, theirs.low, theirs.high), abs=0.002
    )


@pytest.mark.parametrize(
    ("auc", "patients", "is_refused"),
    [(0.5, 40, True), (0.35, 15, True), (0.6, 15, False), (0.6, 300, False), (0.2, 9, False)],
)
def test_only_films_that_rule_out_a_fair_auc_refuse_a_model(auc, patients, is_refused):
    test_set = fixed_set(auc=auc, positives=patients, negatives=patients)
    assert shows_no_skill(test_set, "candidate") == is_refused


def test_one_learned_finding_among_many_lets_a_model_go_on():
    assert shows_no_skill(drawn([0.45] * 6, 100), "net")
    assert not shows_no_skill(drawn([0.45] * 5 + [0.8], 100), "net")


def test_the_same_score_on_every_film_is_no_skill():
    assert shows_no_skill(scored(np.arange(20) % 2, net=[np.zeros(20)]), "net")


def test_a_lead_that_is_owed_to_a_column_vanishes_within_its_groups():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    view = np.where(random.random(400) < 0.85, labels, 1 - labels)
    honest = labels + random.normal(size=400)
    test_set = scored(labels, honest=[honest], leaning=[honest + 3 * view])
    assert mean_auc_lead(test_set, "leaning", "honest", np.zeros(400, int)).low > 0.05
    assert mean_auc_lead(test_set, "leaning", "honest", view).value == pytest.approx(0)
