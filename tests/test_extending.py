"""docs/extending.md, done as it is written."""

import json
import shutil
import sys

import pytest
from ruamel.yaml import YAML

import cxrgate
from cxrgate.study.fingerprints import Training, fingerprint
from tests.servers import blocks_of
from tests.study.conftest import Workspace
from tests.support import PACKAGE, write_picture

ARCHITECTURE, GATE, READER = blocks_of("extending.md", "python")
(GATE_LINE,) = blocks_of("extending.md", "text")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Lay the example out as pip would install it."""
    folder = tmp_path / "site-packages"
    (metadata := folder / "coarse-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: coarse\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[cxrgate.architectures]\ncoarse = coarse:Coarse\n")
    (folder / "coarse.py").write_text(ARCHITECTURE)
    monkeypatch.syspath_prepend(folder)
    yield folder / "coarse.py"
    sys.modules.pop("coarse", None)


def test_an_architecture_from_outside_is_trained_gated_and_registered(upgraded, plugin):
    workspace = Workspace(upgraded)
    (entry,) = blocks_of("extending.md", "yaml")
    workspace.edit_params(lambda params: params.update(YAML(typ="safe").load(entry)))
    workspace.run_stages(last="configure")
    assert workspace.run_stages("bundle").count("training on") == 1

    study = cxrgate.Study(workspace.folder)
    assert "external_auc" in {check.gate for check in study.verdict("baseline").checks}
    assert "on a coarse grid" in (study.folder / "outputs/dossiers/baseline.html").read_text()
    registered = cxrgate.load_model("models:/synthetic-stored/3", study=study.folder)
    assert registered.network.head.in_features == 4 * 4
    assert cxrgate.predict(registered, study.cohort("away")).detections is None

    def hashes():
        models = study.config.models
        return {name: fingerprint(study, Training.of(study.config, name)).code for name in models}

    before = hashes()
    plugin.write_text(ARCHITECTURE.replace("- 0.5", "- 0.4"))
    assert [name for name, code in hashes().items() if code != before[name]] == ["baseline"]


@pytest.mark.processes
def test_a_gate_takes_a_file_and_a_line_and_a_reader_a_file(upgraded, tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "src/cxrgate")
    (source / "gates/brier.py").write_text(GATE)
    policy = (source / "gates/policy.py").read_text()
    policy = policy.replace("\n    Shortcuts,\n", "\n    Shortcuts,\n    Brier,\n")
    policy = policy.replace("import Shortcuts\n", f"import Shortcuts\n{GATE_LINE}")
    (source / "gates/policy.py").write_text(policy)
    (source / "datasets/readers/prefixed.py").write_text(READER)

    workspace = Workspace(upgraded)
    workspace.edit_params(lambda params: params["gates"].update(brier_ceiling=0))
    for name in ("1_ill_0.png", "2_well_0.png"):
        write_picture(workspace.folder / "export" / name)
    (workspace.folder / "options.yaml").write_text("ill_means: effusion")
    said = workspace.run(
        "cxrgate stage promote && "
        "cxrgate ingest export --format prefixed --options options.yaml --out read",
        PYTHONPATH=str(source.parent),
    )
    checks = json.loads((workspace.folder / "outputs/verdicts/chexnet.json").read_text())["checks"]
    assert {check["gate"] for check in checks if check["outcome"] == "fail"} == {"brier"}
    dossier = (workspace.folder / "outputs/dossiers/chexnet.html").read_text()
    assert "Are its probabilities close to what happened?" in dossier
    assert "effusion: 1 positive, 1 negative" in said
