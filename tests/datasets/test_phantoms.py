import numpy as np
import pandas as pd
import pytest

from cxrgate.datasets.phantoms import draw_chest, write_hospital
from cxrgate.datasets.settings import PhantomConfig
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import FINDINGS


def test_the_markers_correlation_changes_the_marker_and_nothing_else(hospital, tmp_path):
    config = PhantomConfig(patients=60, scanner="digital", marker_correlation=1)
    write_hospital(tmp_path, "h", config, seed=0)
    tied, free = (pd.read_csv(folder / "labels.csv") for folder in (tmp_path, hospital))
    ill = tied[FINDINGS].any(axis="columns")
    assert (tied["marker"] == ill).all()
    assert (free["marker"] == ill).mean() == pytest.approx(0.5, abs=0.2)
    assert (tmp_path / "boxes.csv").read_text() == (hospital / "boxes.csv").read_text()

    for path, is_same in zip(tied["path"], tied["marker"] == free["marker"], strict=True):
        changed = read_radiograph(tmp_path / path) != read_radiograph(hospital / path)
        assert changed.any() != is_same
        assert not changed[60:].any()


def test_a_marker_can_go_with_one_finding_among_others_that_come_apart(tmp_path):
    settings = {"marked_finding": "nodule", "marker_correlation": 1, "positioning_error": 0.04}
    write_hospital(
        tmp_path, "h", PhantomConfig(patients=30, scanner="computed", **settings), seed=0
    )
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert labels["marker"].equals(labels["nodule"])
    assert abs(labels["marker"].corr(labels["effusion"])) < 0.4
    hearts = pd.read_csv(tmp_path / "boxes.csv").query("finding == 'cardiomegaly'")
    assert ((hearts["x_min"] + hearts["x_max"]) / 2 / 224).std() > 0.02


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_brightens_its_box(finding):
    healthy, ill = (
        draw_chest(np.random.default_rng(3), findings, width=200, height=240)
        for findings in ([], [finding])
    )
    x_min, y_min, x_max, y_max = ill.boxes[finding]
    assert (ill.attenuation - healthy.attenuation)[y_min:y_max, x_min:x_max].mean() > 0.03
