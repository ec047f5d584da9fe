"""Files of release 0.3.0, all from synthetic data. Never regenerate these."""

from pathlib import Path

import pandas as pd

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file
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
