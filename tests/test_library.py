"""What a notebook can do, from a folder that is no study's."""

import ctypes
import shutil

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate import InputError
from tests import support
from tests.study.conftest import Workspace

POLICY = {"findings": ["effusion"], "min_positives": 5, "auc_floor": 0.5}


@pytest.fixture
def study(stored, tmp_path, monkeypatch):
    """Open it by a relative path, go elsewhere, and see that nothing is left there."""
    monkeypatch.chdir(stored)
    opened = cxrgate.Study("study")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    yield opened
    assert list(elsewhere.iterdir()) == []


def lower_lungs(images):
    return images[:, 40:56].mean(axis=(1, 2))[:, None]


def model_of(score, findings=("effusion",)):
    return cxrgate.from_function(score, findings=findings, size=64)


def test_a_numpy_function_is_scored_evaluated_gated_and_audited_in_silence(study, capsys):
    model, cohort = model_of(lower_lungs), cxrgate.ingest(study.folder / "data/raw/home")
    scores = cxrgate.predict(model, cohort).scores
    film = cxrgate.imaging.read_radiograph(cohort.film_paths()[0])
    assert scores["score"][0] == pytest.approx(
        film[len(film) * 5 // 8 : len(film) * 7 // 8].mean(), abs=0.01
    )

    truth = cohort.truth.query("finding == 'effusion'")
    expected = cxrgate.stats.delong(truth["label"], scores["score"]).value
    metrics = cxrgate.evaluate(truth, {"mine": scores}, images=cohort.images).metrics
    verdict = cxrgate.check(POLICY, truth, scores, images=cohort.images).to_frame()
    audit = cxrgate.audit_model(model, cohort)
    assert [
        metrics.set_index("metric")["estimate"]["auc"],
        verdict.set_index("gate")["estimate"]["external_auc"],
        audit.set_index("metric")["estimate"]["auc"],
    ] == [pytest.approx(expected)] * 3
    assert capsys.readouterr().out == ""


def test_a_dataframe_and_its_file_give_one_result_long_or_wide(study, tmp_path):
    truth, scores = study.cohort("away").truth, study.predictions("chexnet", "away").scores
    scores.to_csv(tmp_path / "scores.csv", index=False)
    wide = scores.pivot(index="image_id", columns="finding", values="score")
    results = [
        cxrgate.evaluate(truth, {"m": table}).metrics
        for table in (scores, wide, wide.reset_index(), tmp_path / "scores.csv")
    ]
    for other in results[1:]:
        pd.testing.assert_frame_equal(other, results[0], check_exact=True)
    worded = scores["score"].astype("str").mask(scores.index >= 3, "high")
    with pytest.raises(InputError, match=r"the m scores table, row 3, .+ is not a number"):
        cxrgate.evaluate(truth, {"m": scores.assign(score=worded)})


def test_a_functions_boxes_and_maps_come_back_in_the_films_own_pixels(study):
    def localise(images):
        boxes = [[[16, 32, 48, 64, 0.9, 1]], *[[]] * (len(images) - 1)]
        maps = np.ones((len(images), 2, 2, 2))
        return cxrgate.ModelOutput(np.zeros((len(images), 2)), boxes, maps)

    cohort = study.cohort("away")
    scored = cxrgate.predict(model_of(localise, ["Mass", "Effusion"]), cohort, heat_maps=True)
    assert cohort.images.loc[0, ["width", "height"]].tolist() == [60, 64]
    assert scored.detections.iloc[0].tolist()[1:] == ["effusion", 15, 32, 45, 64, 0.9]
    assert scored.heat_maps.shape == (len(cohort.images), 2, 2, 2)


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda images: np.zeros((1, len(images))), r"shape \(1, 16\), and not \(16, 1\)"),
        (lambda images: np.full(len(images), np.nan), "scores are NaN or infinite"),
        (lambda images: "high", "scores are no array of numbers"),
        (lambda x: cxrgate.ModelOutput(lower_lungs(x), [[[0, 0, 9, 9]]] * 16), "of 6 columns"),
        (lambda x: cxrgate.ModelOutput(lower_lungs(x), [[[0, 0, 9, 9, 1, 1]]] * 16), "0 to 0"),
        (lambda x: cxrgate.ModelOutput(lower_lungs(x), [[[9, 9, 2, 2, 1, 0]]] * 16), "corners"),
        (lambda x: cxrgate.ModelOutput(lower_lungs(x), None, 9 * x[:, None]), "between 0 and 1"),
    ],
)
def test_output_of_the_wrong_kind_is_refused_by_name(study, score, message):
    with pytest.raises(InputError, match=message):
        cxrgate.predict(model_of(score), study.cohort("away"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: cxrgate.Study(study.folder / "data"), "is no study"),
        (lambda study: study.cohort("awey"), 'Did you mean "away"'),
        (lambda study: study.predictions("chexnet", "home"), 'no held-out cohort "home"'),
        (lambda study: cxrgate.predict(lower_lungs, study.cohort("away")), "is no model"),
        (lambda study: model_of(lower_lungs, ["mass", "Mass"]), "a different name for each"),
        (lambda study: cxrgate.load_model("models:/synthetic-stored/1"), "Give `study`"),
        (lambda study: cxrgate.evaluate(study.metrics(), study.metrics()), "each model's name"),
        (
            lambda study: cxrgate.audit_model(model_of(lower_lungs, "mass"), study.cohort("away")),
            "no labels for mass",
        ),
    ],
)
def test_a_wrong_argument_is_named(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study)


def test_a_result_that_is_missing_or_stale_says_what_to_run(study):
    (study.folder / "outputs/metrics.csv").unlink()
    with pytest.raises(InputError, match=r"no outputs/metrics.csv .+\nRun `dvc repro`"):
        study.metrics()
    Workspace(study.folder).edit_params(lambda params: params["gates"].update(auc_floor=0.9))
    with pytest.raises(InputError, match="the evidence is stale"):
        cxrgate.Study(study.folder).verdict("chexnet")


def test_the_stages_work_on_the_study_that_they_are_given_though_a_copy_is_open(upgraded, tmp_path):
    from cxrgate.study.stages import promote

    study, folder = cxrgate.Study(upgraded), shutil.copytree(upgraded, tmp_path / "copy")
    Workspace(folder).edit_params(lambda params: params["gates"].update(min_positives=4))
    promote.run(study)
    before = sorted(study.folder.glob("mlartifacts/**/*"))
    copied = len(list(folder.glob("mlartifacts/**/*")))
    promote.run(cxrgate.Study(folder))
    assert sorted(study.folder.glob("mlartifacts/**/*")) == before
    assert len(list(folder.glob("mlartifacts/**/*"))) > copied


def test_predicting_leaves_the_hosts_allocator_alone(study, monkeypatch):
    model = study.model("chexnet")
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: pytest.fail("libc was opened"))
    assert len(cxrgate.predict(model, study.cohort("away")).scores) == 64


def test_the_registrys_commands_find_the_study_from_a_subfolder(study, monkeypatch):
    with pytest.raises(InputError, match="is in no study"):
        support.cxrgate("registry", "status")
    monkeypatch.chdir(study.folder / "outputs/bundles")
    assert "Champion: chexnet, version 1" in support.cxrgate("registry", "status")
