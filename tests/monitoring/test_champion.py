"""A champion after its promotion: served with details, and watched."""

import re

import pandas as pd
import pytest

from cxrgate import InputError, Study
from cxrgate.monitoring import watch
from cxrgate.registry.connection import embedded_client
from tests.support import cxrgate

CHAMPION = "models:/synthetic-stored@champion"


@pytest.fixture
def study(upgraded, monkeypatch):
    monkeypatch.chdir(upgraded)
    return Study(".")


def test_an_alarm_reaches_the_ledger_once_and_moves_no_alias(study, monkeypatch):
    before = study.registry.status().champion
    (frozen,) = study.folder.glob("ledger/*/references/*.parquet")
    assert pd.read_parquet(frozen)["patient_id"].str.isdigit().all()
    assert set(pd.read_parquet(frozen)["age"]) <= {18, 40, 60, 80}

    cxrgate("predict", "data/raw/away/films", "--model", CHAMPION, "--out", "day")
    scores = pd.read_parquet("day/scores.parquet")
    weeks = pd.to_timedelta((scores["image_id"] == scores["image_id"][0]) * 7, "D")
    broken = scores.assign(score=1.0, time=pd.Timestamp("2026-03-04") + weeks)
    broken.assign(model_version="models:/synthetic-stored/9").to_parquet("other.parquet")
    broken.to_parquet("day/scores.parquet")
    with pytest.raises(InputError, match=r"too small .*\n.* give that run as --reference"):
        cxrgate("monitor", "day", "--out", "watch")
    # The stored study is tiny.
    monkeypatch.setattr(watch, "FEWEST_REFERENCE_PATIENTS", 20)
    assert "another model's" in cxrgate("monitor", "other.parquet", "--out", "watch", exits=4)
    said = cxrgate("monitor", "other.parquet", "--reference", frozen, "--out", "other", exits=3)
    assert "the ledger is told nothing" in said
    assert study.registry.status().champion == before

    # The reference outlives the evidence that it was frozen from.
    study.paths.predictions.rename("gone")
    for _ in range(2):
        cxrgate("monitor", "day", "--out", "watch", exits=3)
    assert cxrgate("registry", "status").count("Alarm: effusion score, since 2026-03-02.") == 1
    assert study.registry.status().champion.version == before.version
    client = embedded_client(study.folder)
    tags = client.get_model_version(study.name, before.version).tags
    assert "effusion score, since 2026-03-02" in tags["alarms"]
    assert re.fullmatch(r"\d+ alarms, as of [\d-]{10}", tags["monitor"])
    experiment = client.get_experiment_by_name("synthetic-stored monitoring").experiment_id
    (run,) = client.search_runs([experiment], f"run_name = 'models:/{study.name}/{before.version}'")
    assert run.data.metrics["films"] == 32


def test_monitoring_needs_a_champion_or_a_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no champion here"):
        cxrgate("monitor", "day", "--out", "watch")
