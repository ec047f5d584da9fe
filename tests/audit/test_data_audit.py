from dataclasses import replace
from pathlib import Path

import pytest

from cxrgate.audit.data import audit_data
from cxrgate.errors import InputError
from cxrgate.report.tables import data_audit_printout, with_cues


def aucs_of(audit):
    return with_cues(audit.figures).set_index("cue")


def test_a_marker_that_goes_with_disease_is_found_and_placed_before_any_training(marked):
    audit = audit_data(marked, ["nodule"], ["marker"])
    aucs = aucs_of(audit)
    assert (aucs.loc[["surround", "column marker"], "ci_low"] > 0.75).all()
    assert aucs.loc["column sex", "ci_low"] < 0.5 < aucs.loc["column sex", "ci_high"]
    corners = audit.maps["nodule"][0, :4]
    assert corners[:, :4].max() > 0.6 > corners[:, 8:16].max()
    said = data_audit_printout(audit.figures, Path("where.png"))
    assert "A model could tell nodule by the surround alone." in said


def test_a_marker_that_goes_with_nothing_predicts_nothing(fair):
    aucs = aucs_of(audit_data(fair, ["nodule"], ["marker"]))
    assert (aucs.loc[["surround", "column marker"], "estimate"] < 0.62).all()


def test_a_named_column_with_too_many_values_stops_the_study_before_training(films):
    images = films.cohort.images.assign(ward=films.cohort.images["image_id"])
    with pytest.raises(InputError, match='"ward" has more than 50 values'):
        audit_data(
            replace(films, cohort=replace(films.cohort, images=images)), ["nodule"], ["ward"]
        )
