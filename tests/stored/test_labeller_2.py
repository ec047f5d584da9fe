"""A labeller that holds a lexicon, and a review of it. Never regenerate these."""

import shutil
from pathlib import Path

import cxrgate
from cxrgate.labeller.review import LabelAccuracy, score_sample

STORED = Path(__file__).parent / "labeller_2"


def test_the_labeller_gives_the_labels_that_it_gave(tmp_path):
    shutil.unpack_archive(STORED / "labeller.tar.xz", tmp_path, filter="data")
    out = tmp_path / "truth.csv"
    cxrgate.label_reports(STORED / "reports.csv", labeller=tmp_path / "labeller", out=out)
    assert out.read_text() == (STORED / "truth.csv").read_text()


def test_the_review_gives_the_figures_that_it_gave():
    then, now = LabelAccuracy.load(STORED / "accuracy.json"), score_sample(STORED / "sample.csv")
    for name, figures in then.findings.items():
        assert now.findings[name].precision.estimate == figures.precision.estimate
        assert now.findings[name].recall.estimate == figures.recall.estimate
