"""Files of release 0.3.0, all from synthetic data. Never regenerate these."""

import json
import shutil
from pathlib import Path

import pandas as pd

import cxrgate
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
from cxrgate.datasets.partner_file import partner_predictions
from cxrgate.deployment.record import RECORD, TABLES, ResultRecord
from cxrgate.gates.policy import read_policy
from cxrgate.gates.tries import Tries
from cxrgate.gates.verdict import Look, Verdict
from cxrgate.sampling.sample import DrawnSample

STORED = Path(__file__).parent / "version_3"


def test_a_verdict_keeps_its_words_its_look_and_its_hash():
    verdict = Verdict.load(STORED / "verdict.json")
    assert (verdict.verdict, verdict.look) == ("fail", Look(candidates=2))
    assert any("63% (58% to 68%)" in check.reason for check in verdict.checks)
    assert verdict.sha256 == hash_file(STORED / "verdict.json")


def test_a_cohort_keeps_its_facts():
    assert Cohort.load_facts(STORED).exposure.hospitals == ["hospital_b"]


def test_an_earlier_try_still_counts_as_a_look():
    policy = read_policy({"findings": ["mass"], "auc_floor": 0.75})
    assert Tries.kept_in(STORED).look_for("other scores", policy, Look()) == Look(number=2)


def test_a_sample_keeps_its_films_and_takes_a_further_wave():
    sample, listed = DrawnSample.load(STORED), pd.read_csv(STORED / "sample.csv", dtype=str)
    assert sample.films["image_id"].tolist() == listed["image_id"].tolist()
    assert len(sample.more(10).films) == 60


def test_a_partners_file_gives_its_labels_boxes_scores_and_marks(tmp_path):
    path = Path(shutil.copy(STORED.with_name("partner_2.json"), tmp_path))
    (run,) = json.loads(path.read_text())["runs"]
    cohort = cxrgate.ingest(tmp_path, reader="partner", findings=["cardiomegaly", "effusion"])
    assert cohort.images["sex"].tolist() == ["M", "M", "F", "F"]
    assert cohort.truth.query("finding == 'effusion'")["label"].tolist() == [1, 0, 0, 0]
    assert cohort.boxes["x_min"].tolist() == [76, 132]
    assert cohort.facts.names_patients
    predictions = partner_predictions(tmp_path, cohort, "chexdet", run["weights_sha256"])
    assert predictions.scores.groupby("finding")["score"].agg(list).to_dict() == run["scores"]
    assert len(predictions.detections) == 79


def test_a_labeller_gives_the_labels_that_it_gave_and_none_for_another_language(tmp_path):
    kept, out = STORED.with_name("labeller_3"), tmp_path / "truth.csv"
    shutil.unpack_archive(kept / "labeller.tar.xz", tmp_path, filter="data")
    truth = cxrgate.label_reports(kept / "reports.csv", labeller=tmp_path / "labeller", out=out)
    assert out.read_text() == (kept / "truth.csv").read_text()
    assert truth.query("image_id == 'german'")["label"].isna().all()


def test_a_listeners_record_gives_its_tables_and_knows_what_is_still_to_be_sent(tmp_path):
    """It has three scored films and a lateral one. The PACS was down for the last of the three."""
    kept = STORED.with_name("record_1")
    shutil.copy(kept / RECORD, tmp_path)
    with ResultRecord.open(tmp_path) as record:
        record.update_tables(parquet=True)
        for name in TABLES:
            then, now = (pd.read_csv(folder / f"{name}.csv") for folder in (kept, tmp_path))
            assert len(then)
            pd.testing.assert_frame_equal(now[then.columns], then)
        films = pd.read_csv(kept / "dicom.csv")
        for film in films[["image_id", "sha256", "model_version"]].to_numpy():
            assert record.has(*film, with_calls=True)
        (pacs,) = set(pd.read_csv(kept / "sent.csv")["pacs"])
        waiting = {result.path.name for result in record.waiting_for(pacs)}
        assert waiting == set(films.iloc[-1][["report", "picture"]])
        assert record.source_of("models:/demo/7").bundle_sha256 == "0" * 64
