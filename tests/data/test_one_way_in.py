"""The same two tables, given to `check`, to `evaluate` and to a study's readers."""

import pandas as pd
import pytest

import cxrgate
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.metrics.figures import Figures
from cxrgate.models.imported.scores import ScoresArchitecture
from tests.gates.support import check_of
from tests.gates.test_honest_mistakes import films
from tests.support import ingest_from

TABLE = films(160, shift=2.8)
TRUTH = TABLE[["image_id", "patient_id"]].assign(effusion=TABLE["label"])
SCORES = TABLE[["image_id"]].assign(effusion=TABLE["score"])


def by_check(folder, columns):
    policy = {"findings": ["effusion"], "auc_floor": 0.75}
    verdict = cxrgate.check(policy, folder / "labels.csv", folder / "site.csv", columns=columns)
    return check_of(verdict, "external_auc").estimate, check_of(verdict, "external_auc").bound


def by_evaluate(folder, columns):
    result = cxrgate.evaluate(folder / "labels.csv", {"m": folder / "site.csv"}, columns=columns)
    return tuple(result.metrics.set_index("metric").loc["auc", ["estimate", "ci_low"]])


def by_a_study(folder, columns):
    cohort = ingest_from(
        folder, findings=["effusion"], role="external", films=False, columns=columns
    )
    theirs = {ours: heading for ours, heading in columns.items() if ours != "patient_id"}
    vendor = ScoresArchitecture(architecture="scores", source=folder, columns=theirs)
    predictions = vendor.read(folder, "site", cohort, ["effusion"])
    auc = Figures(TestSet.join(cohort, {"m": predictions}, ["effusion"])["effusion"], "m").estimate(
        "auc"
    )
    return auc.value, auc.low


def saved(folder, truth, scores):
    truth.to_csv(folder / "labels.csv", index=False)
    scores.to_csv(folder / "site.csv", index=False)
    return folder


def renamed(**headings):
    return TRUTH.rename(columns=headings), SCORES.rename(columns=headings)


DOORS = pytest.mark.parametrize("door", [by_check, by_evaluate, by_a_study])
READ = {
    "a usual heading": (renamed(effusion="Pleural Effusion")[0], SCORES, {}),
    "a usual heading in the scores": (TRUTH, renamed(effusion="Pleural Effusion")[1], {}),
    "long": (
        TRUTH.melt(["image_id", "patient_id"], var_name="finding", value_name="label"),
        SCORES.melt("image_id", var_name="finding", value_name="score"),
        {},
    ),
    "more scored than labelled": (
        TRUTH,
        pd.concat([SCORES, SCORES[:1].assign(image_id="another")]),
        {},
    ),
    "own headings": (
        *renamed(image_id="Study", effusion="Fluid"),
        {"image_id": "Study", "effusion": "Fluid"},
    ),
    "a film is a patient": (
        renamed(image_id="Study")[0].drop(columns="patient_id"),
        renamed(image_id="Study")[1],
        {"image_id": "Study", "patient_id": "Study"},
    ),
}
REFUSED = {
    "are its labels": (TRUTH, TRUTH.drop(columns="patient_id"), {}),
    "repeats an earlier row": (pd.concat([TRUTH, TRUTH[:1]]), SCORES, {}),
    "no effusion score for 80 of 160": (TRUTH, SCORES[:80], {}),
    'no table has "Fluid"': (TRUTH, SCORES, {"effusion": "Fluid"}),
    "none for effusion": (renamed(effusion="efusion")[0], SCORES, {}),
}


@DOORS
@pytest.mark.parametrize("form", READ)
def test_every_door_gives_one_auc_and_one_lower_limit(tmp_path, door, form):
    plain = by_check(saved(tmp_path, TRUTH, SCORES), {})
    *tables, columns = READ[form]
    assert door(saved(tmp_path, *tables), columns) == pytest.approx(plain)


@DOORS
@pytest.mark.parametrize("message", REFUSED)
def test_every_door_has_the_same_refusals(tmp_path, door, message):
    *tables, columns = REFUSED[message]
    with pytest.raises(InputError, match=message):
        door(saved(tmp_path, *tables), columns)


def test_a_cohorts_id_follows_its_values_and_not_how_they_are_stored(tmp_path):
    cohort = ingest_from(saved(tmp_path, TRUTH, SCORES), findings=["effusion"], films=False)
    cohort.save(tmp_path / "cohort")
    cohort.truth.astype({"label": "float32"}).to_parquet(
        tmp_path / "cohort/truth.parquet", compression="gzip"
    )
    assert type(cohort).load(tmp_path / "cohort").id == cohort.id
    assert cohort.subset(cohort.images["image_id"][1:]).id != cohort.id


def test_a_blank_score_is_an_error_in_a_long_table_as_in_a_wide_one():
    truth = pd.DataFrame({"image_id": range(40), "mass": [0, 1] * 20, "nodule": [0, 0, 1, 1] * 10})
    wide = truth.assign(mass=truth["mass"] + truth["image_id"] / 50, nodule=truth["image_id"] / 50)
    wide.loc[1, "mass"] = None
    long = wide.melt("image_id", None, "finding", "score")
    results = cxrgate.evaluate(truth, {"wide": wide, "long": long})
    aucs = results.metrics.query("metric == 'auc'").set_index(["model", "finding"])["estimate"]
    assert aucs["wide"].equals(aucs["long"])
    assert aucs["long", "mass"] < 1
