"""Files as the first release wrote them. Never regenerate these."""

import json
from pathlib import Path

import pytest

from cxrgate.gates.verdict import Verdict
from cxrgate.inference.predict import read_batch
from cxrgate.models.build import build_network
from cxrgate.models.manifest import BundleManifest
from cxrgate.training.records import TrainingRecord
from tests.stored.weights import FILM, weights_named

STORED = Path(__file__).parent / "version_1"


@pytest.mark.parametrize("model", ["chexnet", "chexdet"])
def test_a_bundle_gives_the_scores_that_it_gave(model):
    manifest = BundleManifest.load(STORED / f"{model}.json")
    stored = json.loads((STORED / f"{model}_weights.json").read_text())
    network = build_network(manifest.network, len(manifest.findings)).eval()
    network.load_state_dict(weights_named(stored["shapes"]))
    scores = read_batch(network, FILM, localise=False).scores[0].tolist()
    assert scores == pytest.approx(stored["scores"], abs=1e-4)


def test_a_training_record_keeps_its_recipe():
    assert TrainingRecord.load(STORED / "training.json").lineage.config.recipe.steps_for(32) == 2


def test_a_verdict_keeps_the_basis_that_the_ledger_knows_it_by():
    assert Verdict.load(STORED / "verdict.json").basis == (STORED / "basis.txt").read_text().strip()
