"""For every stage: what reruns it, and what does not."""

import ast
import re
import shutil
from functools import reduce

import pytest
from ruamel.yaml import YAML

from cxrgate import Study
from cxrgate.datasets import settings as cohorts
from cxrgate.study import fingerprints
from cxrgate.study.config import StudyConfig
from cxrgate.study.fingerprints import (
    LABELLER_INPUTS,
    STUDY_INPUTS,
    Training,
    fingerprint,
    fingerprints_of,
)
from cxrgate.study.loading import LabellerFolder
from cxrgate.study.stages import LABELLER_STAGES, STAGES
from tests.support import PACKAGE, ROOT, read_params, write_params

NETWORK_STAGES = "training bundle predict"


def of(entry, stages=NETWORK_STAGES):
    return " ".join(f"{stage}@{entry}" for stage in stages.split())


def of_both(stages):
    return f"{of('chexnet', stages)} {of('chexdet', stages)}"


def of_cohorts(stages):
    return f"{of('hospital_a', stages)} {of('hospital_b', stages)}"


# A module, and every stage that an edit to it reruns. The labeller's are marked with a "+".
# "training" is no stage: it says whether `bundle` trains the model again.
CODE = {
    "datasets.phantoms": of_cohorts("phantoms ingest"),
    "datasets.readers.table": of_cohorts("ingest"),
    "datasets.validation": of_cohorts("ingest") + " split",
    "datasets.split": f"{of_cohorts('ingest')} split {of_both('bundle')}",
    "imaging.greyscale": f"{of_cohorts('ingest')} audit_data {of_both(NETWORK_STAGES)} evaluate",
    "training.tuning": of_both("training bundle"),
    "training.batches": of_both("training bundle"),
    "training.module": of_both("training bundle") + " +pretrain +train",
    "training.display": "",
    "training.export": of_both("bundle"),
    "metrics.thresholds": of_both("bundle predict") + " audit_data evaluate",
    "models.chexnet.gradcam": of("chexnet"),
    "models.chexdet.detector": of("chexdet"),
    "audit.reliance": of_both("predict") + " audit_data",
    "stats.jafroc": of_both("predict") + " audit_data evaluate +evaluate",
    "study.left_out": of_both("predict"),
    "report.results": "evaluate",
    "report.gallery": "evaluate",
    "report.dossier.page": "",
    "gates.calibration": "",
    "registry.runs": "",
    "labeller.synthetic": "+split +evaluate",
    "labeller.assertion": "+train +evaluate",
    "labeller.encoder": "+pretrain +train +evaluate",
    "labeller.fit": "+train +evaluate",
    "labeller.metrics": "+evaluate",
}
SETTINGS = [
    ("seed", 2, f"{of_cohorts('phantoms')} {of_both('training bundle')}"),
    ("phantoms.hospital_b.patients", 9, "phantoms@hospital_b"),
    ("cohorts.hospital_b.private", True, "evaluate"),
    ("cohorts.hospital_b.hospital", "north", "ingest@hospital_b"),
    ("split.seed", 1, "split"),
    ("models.chexnet.recipe.epochs", 9, of("chexnet", "training bundle")),
    ("models.chexdet.fraction", 0.5, of("chexdet", "training bundle") + " audit_data"),
    ("models.chexdet.size", 128, of("chexdet") + " audit_data"),
    ("thresholds", {"sensitivity": 0.9}, of_both("bundle")),
    ("hospitals_left_out", 0, of_both("predict")),
    ("gates.auc_floor", 0.5, ""),
    ("gates.findings", ["nodule"], ""),
    ("gates.confounders", ["sex"], f"audit_data {of_both('predict')}"),
    ("models.chexnet.recipe.optimiser", "adamw", ""),
    ("name", "another", ""),
    ("compute", {"device": "cpu"}, ""),
    ("model_card", {"ethics": "Approved"}, ""),
    ("+headline", ["effusion"], "+evaluate"),
    ("+recipe.epochs", 9, "+train"),
    ("+encoder.model", "another", "+pretrain"),
    ("+split.seed", 1, "+split"),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "labeller").mkdir()
    write_params(tmp_path, read_params())
    write_params(tmp_path / "labeller", read_params(ROOT / "pipelines/reports"))
    return tmp_path


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Have the fingerprints read a copy of the package."""
    copy = shutil.copytree(PACKAGE, tmp_path / "src", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(fingerprints, "PACKAGE", copy)
    return copy


def hashes(folder):
    study = Study(folder)
    labeller = fingerprints_of(LabellerFolder(folder / "labeller"), LABELLER_INPUTS)
    stages = fingerprints_of(study, STUDY_INPUTS) | {f"+{k}": v for k, v in labeller.items()}
    for name in study.config.trained_models:
        stages[f"training@{name}"] = fingerprint(study, Training.of(study.config, name))
    return {stage: own.text for stage, own in stages.items()}


def changed(before, after):
    return {stage for stage in before if after[stage] != before[stage]}


def change_setting(folder, key, value):
    folder = folder / "labeller" if key.startswith("+") else folder
    *parents, last = key.removeprefix("+").split(".")
    reduce(dict.__getitem__, parents, params := read_params(folder))[last] = value
    write_params(folder, params)


@pytest.mark.parametrize("module", CODE)
def test_an_edit_reruns_the_stages_that_name_its_module_and_no_other(folder, source, module):
    before, path = hashes(folder), source.joinpath(*module.split(".")).with_suffix(".py")
    path.write_text(f"{path.read_text()}\nEDITED = True\n")
    assert changed(before, hashes(folder)) == set(CODE[module].split())


def test_those_edits_rerun_every_stage_between_them(folder):
    assert set(" ".join(CODE.values()).split()) == hashes(folder).keys()


def test_words_and_layout_rerun_nothing_and_nor_does_moving_the_study(folder, source):
    before = hashes(folder)
    for path in source.rglob("*.py"):
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            match node:
                case ast.Expr(ast.Constant(str()) as docstring):
                    docstring.value += " Reworded."
                case ast.Raise(ast.Call() as call) | ast.Expr(
                    ast.Call(ast.Attribute(ast.Name("log"))) as call
                ):
                    call.args = [ast.Constant("Reworded.")]
        path.write_text(f"# A comment.\n{ast.unparse(tree)}\n")
    moved = shutil.copytree(folder, folder / "moved", ignore=shutil.ignore_patterns("src"))
    assert hashes(moved) == before


@pytest.mark.parametrize(("key", "value", "stages"), SETTINGS)
def test_a_setting_reruns_the_stages_that_read_it_and_no_other(folder, key, value, stages):
    before = hashes(folder)
    change_setting(folder, key, value)
    assert changed(before, hashes(folder)) == set(stages.split())


@pytest.mark.parametrize(
    ("derived", "stages"),
    [
        ("cohorts_on_show", "evaluate"),
        ("internal_cohorts", of_both("training bundle") + " audit_data"),
    ],
)
def test_code_that_changes_which_cohorts_are_used_reruns_their_users(
    folder, monkeypatch, derived, stages
):
    before = hashes(folder)
    monkeypatch.setattr(StudyConfig, derived, ["hospital_b"])
    assert changed(before, hashes(folder)) == set(stages.split())


def test_new_weights_in_a_backbones_folder_rerun_its_own_model(folder):
    change_setting(folder, "models.chexnet.backbone", "local-dir:backbone")
    (folder / "backbone").mkdir()
    (folder / "backbone/model.safetensors").write_text("first")
    before = hashes(folder)
    (folder / "backbone/model.safetensors").write_text("second")
    assert changed(before, hashes(folder)) == set(of("chexnet").split())


def test_a_new_word_in_our_lexicon_or_a_hospitals_reruns_what_reads_with_it(folder, monkeypatch):
    ours = shutil.copy(cohorts.BUILT_IN_LEXICON, folder / "ours.yaml")
    monkeypatch.setattr(cohorts, "BUILT_IN_LEXICON", ours)
    (theirs := folder / "theirs.yaml").write_text("breaks: [yet]\n")
    reports = {"sheet": "reports.csv", "lexicon": theirs.name}
    change_setting(folder, "cohorts.hospital_b.reports", reports)
    change_setting(folder, "+rules", {"lexicon": f"../{theirs.name}"})
    for lexicon in (ours, theirs):
        before = hashes(folder)
        lexicon.write_text(lexicon.read_text().replace("breaks: [", "breaks: [albeit, "))
        assert changed(before, hashes(folder)) == {"ingest@hospital_b", "+split", "+train"}


def test_a_new_cohort_or_a_dropped_model_retrains_no_other(folder):
    before, params = hashes(folder), read_params(folder)
    params["cohorts"]["new"] = params["cohorts"]["hospital_b"]
    del params["models"]["chexdet"]
    write_params(folder, params)
    after = hashes(folder)
    assert changed(before, before | after) == {
        *("split", "audit_data", "predict@chexnet", "evaluate")
    }


@pytest.mark.parametrize(
    ("graph", "stages", "inputs"),
    [
        ("dvc.yaml", STAGES, STUDY_INPUTS),
        ("pipelines/reports/dvc.yaml", LABELLER_STAGES, LABELLER_INPUTS),
    ],
)
def test_each_stage_of_a_graph_depends_on_its_own_fingerprint(graph, stages, inputs):
    written = YAML(typ="safe").load(ROOT / graph)["stages"]
    assert list(written) == [stage.name for stage in stages]
    for stage, entry in zip(stages, written.values(), strict=True):
        assert entry.get("foreach") == (stage.each and f"${{{stage.each}}}")
        always_runs = entry.get("always_changed", False)
        assert always_runs == (stage.name not in inputs)
        own = f"outputs/fingerprints/{stage.name}{'/${key}' if stage.each else ''}"
        assert always_runs or own in entry.get("do", entry)["deps"]


def test_each_module_that_training_imports_is_in_its_fingerprint_or_shapes_no_weight():
    shapes_nothing = {"training.display", "training.environment", "training.records"}
    # Each of these reads settings, or measures a checkpoint on the validation films.
    shapes_nothing |= {"models.config", "models.manifest", "models.network_model", "models.predict"}
    shapes_nothing |= {"models.settings", "models.architecture"}
    named = set(Training.code.split())
    for module in named:
        code = PACKAGE.joinpath(*module.split(".")).with_suffix(".py").read_text()
        imported = re.findall(r"from cxrgate\.((?:training|models)\.\w+) import", code)
        assert set(imported) <= named | shapes_nothing, module
