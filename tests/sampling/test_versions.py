"""Two versions of a model on the same synthetic, unlabelled films."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from tests.support import cxrgate as run

OLD = pd.DataFrame({"image_id": [f"f{n:03}" for n in range(1000)], "mass": np.arange(1000) / 1000})
IMAGES = OLD[["image_id"]].assign(patient_id=OLD["image_id"], sex=["F", "M"] * 500)
# It scores women 0.1 higher, and men 0.04 lower.
NEW = OLD.assign(mass=(OLD["mass"] + np.tile([0.1, -0.04], 500)).round(3).clip(0, 1))
THRESHOLDS = {"old": {"mass": 0.9}, "new": {"mass": 0.9}}


def compared(old=OLD, new=NEW, **options):
    options = {"thresholds": THRESHOLDS, "images": IMAGES} | options
    return cxrgate.compare_versions(old, new, findings=["mass"], **options)


def test_changed_calls_are_counted_by_direction_and_by_group():
    counts = compared(new=NEW[::-1]).counts().set_index("group")[["gained", "lost"]]
    assert counts.T.to_dict("list") == {"all": [50, 20], "F": [50, 0], "M": [0, 20]}
    assert compared().changed()["new_call"].value_counts().to_dict() == {1: 50, 0: 20}


def test_the_sample_favours_changed_calls_and_stands_for_all_films():
    films = compared().draw_sample(45).films
    assert films["stratum"].value_counts().tolist() == [15, 15, 15]
    assert films["weight"].sum() == pytest.approx(1000)


def test_reads_say_which_changes_were_right():
    truth = OLD.assign(mass=(OLD["mass"] >= 0.85).astype(int))[840:920]
    row = compared(truth=truth).counts().iloc[0]
    assert row["gained_read":].tolist() == [30, 25, 20, 10, 0]


def test_a_table_of_predict_brings_its_threshold():
    def as_predicted(scores):
        return scores.melt("image_id", None, "finding", "score").assign(threshold=0.9)

    counts = compared(as_predicted(OLD), as_predicted(NEW), thresholds=None).counts()
    assert counts.loc[0, ["gained", "lost"]].tolist() == [50, 20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new": NEW[1:]}, "lacks a score"),
        ({"old": OLD[1:]}, "lacks a score"),
        ({"thresholds": {"old": {"mass": 0.9}}}, "no single threshold"),
        ({"new": NEW.assign(mass=100 * NEW["mass"])}, "same scale"),
    ],
)
def test_versions_that_cannot_be_compared_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compared(**options)


def test_the_command_prints_the_changes_and_hands_out_a_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.merge(IMAGES).to_csv("old.csv", index=False)
    NEW.to_excel("new.xlsx", index=False)
    options = ["--threshold=old:mass=0.9", "--threshold=new:mass=0.9", "--reads=30", "--out=out"]
    said = run("compare", "--old=old.csv", "--new=new.xlsx", "--finding=Mass", *options)
    assert "mass sex F 500 50 100 50 0" in " ".join(said.split())
    assert len(pd.read_csv("out/changed_films.csv")) == 70
    assert len(pd.read_csv("out/sample/sample.csv")) == 30
