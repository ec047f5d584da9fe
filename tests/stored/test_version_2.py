"""A verdict and a bundle's description from the synthetic smoke study. Never regenerate these."""

from pathlib import Path

import pytest

from cxrgate.gates.verdict import Look, Verdict
from cxrgate.models.manifest import read_manifest

STORED = Path(__file__).parent / "version_2"


def test_a_verdict_keeps_its_look_and_its_caveats():
    verdict = Verdict.load(STORED / "verdict.json")
    assert verdict.headline == "Failed 4 of the 8 tests that were run. 3 were not run."
    assert (verdict.look, len(verdict.checks), len(verdict.caveats)) == (Look(candidates=2), 45, 2)


def test_a_bundle_keeps_its_selection_score_its_thresholds_and_its_guard():
    manifest = read_manifest(STORED)
    assert (manifest.selection_score, manifest.validation_auc) == pytest.approx(
        (0.8571, 0.9209), abs=1e-4
    )
    assert manifest.thresholds["cardiomegaly"] == pytest.approx(0.4572, abs=1e-4)
    assert manifest.guard.films == 495
