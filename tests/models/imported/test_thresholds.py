"""A study's own rule for thresholds."""

import pandas as pd
import pytest

import cxrgate
from cxrgate.data.cohort import Cohort
from cxrgate.errors import InputError
from cxrgate.study.loading import load_held_out, load_manifest
from tests.study.conftest import Workspace

PROMISE = {"sensitivity": 0.9, "confidence": 0.95}
AT_THE_SITE = PROMISE | {"calibration": {"cohort": "site", "share": 0.3}}


def test_a_sites_calibration_films_fix_the_threshold_and_are_not_tested_on(vendor):
    vendor.edit_params(lambda params: params.update(thresholds=AT_THE_SITE, prevalence=0.05))
    vendor.run_stages()
    study = cxrgate.Study(vendor.folder)
    aside, tested = Cohort.load(study.paths.calibration), load_held_out(study, "site")
    assert set(aside.images["patient_id"]).isdisjoint(tested.images["patient_id"])
    assert len(aside.images) + len(tested.images) == 400

    scores = pd.read_csv(vendor.folder / "data/raw/vendor/site.csv")
    ill = scores["image_id"].isin(aside.truth.query("label == 1")["image_id"])
    ranked = sorted(scores["effusion"][ill])
    # From 46 to 60 positive patients, it is the second lowest score, and from 61 to 75 the third.
    place = {46 <= len(ranked) <= 60: 1, 61 <= len(ranked) <= 75: 2}[True]
    assert load_manifest(study, "vendor").thresholds == {"effusion": pytest.approx(ranked[place])}
    said = f"{len(aside.images)} that fixed the thresholds"
    assert any(said in caveat for caveat in study.verdict("vendor").caveats)
    dossier = (study.paths.dossiers / "vendor.html").read_text()
    assert "0.9, with 95% confidence, on 30% of the patients at site" in dossier
    assert "at 5% prevalence" in dossier

    sheet = vendor.folder / "data/raw/site/labels.csv"
    pd.read_csv(sheet)[:300].to_csv(sheet, index=False)
    vendor.run_stages(last="split")
    with pytest.raises(InputError, match="not fixed on today's calibration films"):
        vendor.run_stages("promote")
    vendor.run_stages("bundle")
    fixed_on = load_manifest(study, "vendor").calibration_sha256
    assert fixed_on == Cohort.load(study.paths.calibration).id != aside.id


def test_a_promise_that_the_validation_films_cannot_keep_leaves_no_threshold(upgraded):
    workspace = Workspace(upgraded)

    def exported_with(rule):
        workspace.edit_params(lambda params: params.update(thresholds=rule))
        said = " ".join(workspace.run_stages("bundle", "bundle").split())
        return said, load_manifest(cxrgate.Study(workspace.folder), "chexnet").thresholds

    said, thresholds = exported_with(PROMISE)
    assert "chexnet gets no threshold for effusion: a sensitivity of 0.9 with 95%" in said
    assert thresholds == {}
    assert exported_with({"sensitivity": 0.9})[1] == {}
    modest = {"sensitivity": 0.6, "confidence": 0.5}
    assert list(exported_with(modest)[1]) == ["cardiomegaly", "effusion"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"thresholds": PROMISE}, "Set thresholds.calibration"),
        ({"thresholds": {"confidence": 0.95}}, "reaching a sensitivity"),
        ({"thresholds": {"calibration": {"cohort": "sight", "share": 0.3}}}, "no external cohort"),
        ({"prevalence": {"efusion": 0.1}}, 'Did you mean "effusion"'),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused(vendor, settings, message):
    vendor.edit_params(lambda params: params.update(settings))
    with pytest.raises(InputError, match=message):
        cxrgate.Study(vendor.folder)
