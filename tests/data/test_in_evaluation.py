"""Evaluation reads values as ingest does."""

import pandas as pd
import pytest

import cxrgate
from cxrgate.data.inputs import Layout, read_reads
from cxrgate.data.sheets import NamedFrame
from cxrgate.data.tables import CORNERS
from cxrgate.errors import InputError
from cxrgate.metrics.subgroups import subgroups_of
from tests.support import fixed_cohort

COHORT, PREDICTIONS = fixed_cohort(auc=0.9, positives=60, negatives=60, places=1)


def evaluate(boxes=1, marks=1):
    def scaled(table, scale):
        return table.assign(**{corner: table[corner] * scale for corner in CORNERS})

    return cxrgate.evaluate(
        COHORT.truth,
        {"a": PREDICTIONS.scores},
        boxes=scaled(COHORT.boxes, boxes),
        detections={"a": scaled(PREDICTIONS.detections, marks)},
    )


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ({"marks": 0.05}, "detections table gives its boxes as fractions"),
        ({"boxes": 0.05}, "boxes table gives its boxes as fractions"),
        ({"boxes": [0.05] + [1] * 59}, "row 0, .* in fractions of the film, among boxes in pixels"),
    ],
)
def test_fractions_beside_pixels_are_refused(scales, message):
    with pytest.raises(InputError, match=message):
        evaluate(**scales)


def test_fractions_on_both_sides_give_the_same_figures_and_a_note():
    fractions = evaluate(0.05, 0.05)
    pd.testing.assert_frame_equal(fractions.metrics, evaluate().metrics)
    assert any("fractions of the film" in note for note in fractions.notes)


def test_a_films_id_that_became_a_float_is_named():
    truth = pd.DataFrame({"image_id": [1, 2], "mass": [1, 0]})
    with pytest.raises(InputError, match=r'"1\.0" is "1" .* have become decimals'):
        cxrgate.evaluate(truth, {"a": truth.astype(float)})


def test_spellings_of_one_value_are_one_subgroup():
    images = pd.DataFrame(
        {
            "sex": ["F", "female", "NA"],
            "view": ["PA", "P.A.", "pa"],
            "age": ["45 years", "045Y", "4.5E+01"],
            "site": ["Hôpital Nord", "Ho\u0302pital\u00a0nord.", "Hôpital Nord"],
        }
    )
    sizes = {one.group: one.films.sum() for one in subgroups_of(images)}
    assert sizes == {"F": 2, "unknown": 1, "PA": 3, "40 to 59": 3, "Hôpital Nord": 3}


def test_spellings_of_one_name_are_one_reader():
    reads = pd.DataFrame({"image_id": list("abc"), "reader": ["ANN.", "Ann", "Ann"], "mass": 1})
    read = read_reads(NamedFrame("reads", reads), ["mass"], reads["image_id"], Layout())
    assert read["reader"].tolist() == ["Ann"] * 3
