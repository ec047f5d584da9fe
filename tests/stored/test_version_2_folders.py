"""The folders that 29d6f2b left open whole, through the public API and commands alone."""

import json

import mlflow
import pandas as pd
import pytest
from PIL import Image
from pydicom import dcmread, uid
from pynetdicom import AE, evt

import cxrgate
from tests.support import cxrgate as run_cxrgate


def stored_json(path):
    return json.loads(path.read_text())


def best_scores(table):
    return table.groupby(["image_id", "finding"])["score"].max()


def actions_of(study):
    history = study.registry.history()
    return list(zip(history["action"], history["model"], strict=True))


@pytest.mark.parametrize("model", ["chexnet", "chexdet"])
def test_a_trained_model_scores_as_it_did(stored_2, model):
    study = cxrgate.Study(stored_2 / "study")
    opened = study.model(model)
    scored = cxrgate.predict(opened, study.cohort("away"))
    kept = study.predictions(model, "away")
    folder = study.folder / f"outputs/predictions/{model}/away"
    for table in ("scores", "detections"):
        # Another processor may round a near-tie between two boxes the other way.
        expected = best_scores(pd.read_parquet(folder / f"{table}.parquet"))
        assert len(expected) > 30
        pd.testing.assert_series_equal(best_scores(getattr(kept, table)), expected)
        pd.testing.assert_series_equal(best_scores(getattr(scored, table)), expected, atol=1e-4)
    manifest = stored_json(study.folder / f"outputs/bundles/{model}/bundle.json")
    assert dict(opened.thresholds) == manifest["thresholds"]


def test_a_trained_models_guard_still_marks_a_turned_film(stored_2):
    study, turned = cxrgate.Study(stored_2 / "study"), stored_2 / "turned.png"
    upright = study.cohort("away").film_paths()[0]
    Image.open(upright).rotate(90, expand=True).save(turned)
    films = cxrgate.predict(study.model("chexnet"), [upright, turned]).images
    assert films.loc[films["unfamiliar"] == 1, "image_id"].tolist() == [str(turned)]


@pytest.mark.parametrize(
    ("folder", "model"), [("study", "chexnet"), ("study", "chexdet"), ("vendor", "vendor")]
)
def test_a_study_gives_its_verdict_and_its_figures(stored_2, folder, model):
    study = cxrgate.Study(stored_2 / folder)
    verdict = study.verdict(model)
    checks = pd.DataFrame(stored_json(study.folder / f"outputs/verdicts/{model}.json")["checks"])
    columns = ["gate", "finding", "cohort", "outcome", "estimate", "bound", "limit", "positives"]
    assert verdict.verdict == "pass"
    # The frame also has a row for each gate that was not applied.
    made = verdict.to_frame().query("gate in @checks.gate").reset_index(drop=True)
    pd.testing.assert_frame_equal(made[columns], checks[columns], check_dtype=False)

    columns = ["cohort", "model", "finding", "metric", "estimate", "ci_low", "ci_high"]
    figures = pd.read_csv(study.folder / "outputs/metrics.csv")
    pd.testing.assert_frame_equal(study.metrics()[columns], figures[columns])


def test_the_trained_study_keeps_its_rollback_and_its_champion(stored_2):
    study = cxrgate.Study(stored_2 / "study")
    assert actions_of(study) == [
        ("judge", "chexnet"),
        ("judge", "chexdet"),
        ("challenge", "chexnet"),
        ("promote", "chexnet"),
        ("rollback", "chexnet"),
        ("challenge", "chexdet"),
        ("promote", "chexdet"),
    ]
    history, status = study.registry.history(), study.registry.status()
    assert history["approver"].dropna().tolist() == ["Chair", "Chair"]
    assert history["reason"].dropna().tolist() == ["The first round", "A drill", "The second round"]
    champion = status.champion
    assert (champion.model, champion.version, champion.is_current) == ("chexdet", 2, True)
    assert (status.challenger, status.discrepancies) == (None, [])
    for which, approved in [("/1", []), ("@champion", ["cardiomegaly"])]:
        model = cxrgate.load_model(f"models:/synthetic-trained{which}", study=study.folder)
        assert model.approved_findings == approved


@pytest.mark.parametrize(("which", "model"), [("/1", "chexnet"), ("@champion", "chexdet")])
def test_a_registered_version_loads_through_mlflow(stored_2, monkeypatch, which, model):
    study = stored_2 / "study"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{study}/mlflow.db")
    film = "films/away-00000-0.png"
    served = mlflow.pyfunc.load_model(f"models:/synthetic-trained{which}").predict(
        {"image": [(study / "data/raw/away" / film).read_bytes()]}
    )
    scores = best_scores(
        pd.read_parquet(study / f"outputs/predictions/{model}/away/scores.parquet")
    )
    expected = scores[film].to_dict()
    assert served.iloc[0][list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_the_vendors_study_keeps_both_champions_and_can_restore_the_first(stored_2):
    study = cxrgate.Study(stored_2 / "vendor")
    actions = [action for action, _ in actions_of(study)]
    assert actions == ["judge", "promote", "judge", "promote", "alarm", "alarm"]
    status = study.registry.status()
    assert (status.champion.version, len(status.champion.alarms)) == (2, 2)
    assert status.discrepancies == []

    sent = pd.read_csv(study.folder / "data/raw/vendor/site.csv", index_col="image_id")
    scores = best_scores(study.predictions("vendor", "site").scores)
    assert scores.to_dict() == pytest.approx(sent.stack().to_dict())

    restored = study.registry.rollback("A drill").champion
    assert (restored.version, restored.weights[:12]) == (1, "7d5af777fb7a")


@pytest.fixture
def pacs():
    """Run a storage server on 127.0.0.1, and give its address and the objects that it takes."""
    received = []

    def store(event):
        received.append(event.dataset)
        return 0

    entity = AE("PACS")
    for sop_class in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
        entity.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)
    server = entity.start_server(
        ("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)]
    )
    yield f"PACS@127.0.0.1:{server.server_address[1]}", received
    server.shutdown()


def test_a_waiting_outbox_is_sent_whole_and_only_once(stored_2, pacs):
    (address, received), outbox = pacs, stored_2 / "outbox"
    waiting = {path.stem: dcmread(path) for path in outbox.glob("dicom/*.dcm")}
    for _ in range(2):
        run_cxrgate("send", outbox, "--to", address)
        assert len(received) == 4
    assert {result.SOPInstanceUID: result for result in received} == waiting


def test_the_monitor_continues_its_history(stored_2, monkeypatch):
    monkeypatch.chdir(stored_2 / "vendor")
    watch = stored_2 / "monitor/watch"
    alarms, weeks = (pd.read_csv(watch / f"{name}.csv") for name in ("alarms", "weeks"))
    run_cxrgate("monitor", stored_2 / "monitor/april.csv", "--out", watch, exits=3)

    assert len(pd.read_parquet(watch / "films.parquet")) == 800
    # The scores rose in March, and March's films and labels were not given again.
    first_raised = alarms[["time", "signal", "since"]]
    assert len(first_raised.merge(pd.read_csv(watch / "alarms.csv"))) == 2
    later_weeks = pd.read_csv(watch / "weeks.csv")
    assert (weeks["week"].max(), later_weeks["week"].max() >= "2026-04-13") == ("2026-03-23", True)
    assert "effusion AUC" in set(weeks["signal"])
    both = weeks.merge(later_weeks, on=["signal", "week"], how="left", suffixes=("", "_now"))
    assert both["value_now"].tolist() == pytest.approx(both["value"].tolist(), nan_ok=True)
    history = cxrgate.Study(".").registry.history()
    assert history["reason"].str.startswith("effusion score").sum() == 1
