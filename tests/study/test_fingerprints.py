"""For every stage: what reruns it, and what does not."""

import ast
import re
import shutil
from functools import reduce

import pytest
from cxrgate.study.labeller import LabellerStudy
from cxrgate.study.stages.fingerprint_files import fingerprints_of, first_release_groups
from ruamel.yaml import YAML

from cxrgate import Study
from cxrgate.datasets import settings as cohorts
from cxrgate.study import syntax
from cxrgate.study.config import StudyConfig
from cxrgate.study.stages import LABELLER_STAGES, STAGES
from tests.support import PACKAGE, ROOT, read_params, write_params

NETWORK_STAGES = "tune train seal predict audit"


def of(entry, stages=NETWORK_STAGES):
    return " ".join(f"{stage}@{entry}" for stage in stages.split())


def of_both(stages):
    return f"{of('chexnet', stages)} {of('chexdet', stages)}"


def of_cohorts(stages):
    return f"{of('hospital_a', stages)} {of('hospital_b', stages)}"


# A definition, and every stage that an edit to it reruns. The labeller's are marked with a "+".
CODE = {
    "cohorts.phantoms.chest.draw_chest": of_cohorts("phantoms"),
    "labeller.labelling._calls": of_cohorts("label"),
    "labeller.assertion.Asserter": of_cohorts("label") + " +train +evaluate",
    "cohorts.readers.table._by_path": of_cohorts("ingest"),
    "cohorts.readers.nih.NihReader": "",
    "cohorts.validation._box_checks": of_cohorts("validate"),
    "models.network_model.try_network": "preflight",
    "stages.pack.run": of_cohorts("pack"),
    "cohorts.leakage.find_overlaps": "leakage",
    "cohorts.split.check_trainable": "split",
    "training.tuning.search": of_both("tune"),
    "training.batches.Augmenter": of_both("tune train"),
    "training.module.SCHEDULES": of_both("tune train") + " +pretrain +train",
    "evaluation.selection.youden_thresholds": of_both("seal"),
    "models.chexnet.gradcam.hot_regions": of("chexnet") + " preflight paper",
    "models.chexdet.detector.BiFPN": of("chexdet") + " preflight paper",
    "audit.reliance.MOST_ROUNDS": of_both("audit"),
    "stats.roc.bounded_auc": of_both("audit") + " audit_data gate",
    "render.results.Results": "evaluate",
    "render.figures.gallery.hits_and_errors": "gallery",
    "paper.budget.annotation_budget": "paper",
    "gates.calibration.Calibration": "gate",
    "render.dossier.page.write_dossier": "",
    "registry.runs.LiveRun": "",
    "labeller.synthetic.make_reports": "+split",
    "labeller.encoder.pretrain": "+pretrain",
    "labeller.fit.best_thresholds": "+train",
    "labeller.metrics.evaluate": "+evaluate",
}
SETTINGS = [
    ("seed", 2, f"{of_cohorts('phantoms')} {of_both('tune train')}"),
    ("phantoms.hospital_b.patients", 9, "phantoms@hospital_b"),
    ("cohorts.hospital_b.private", True, "ingest@hospital_b gallery paper"),
    ("split.seed", 1, "leakage split"),
    ("models.chexnet.recipe.epochs", 9, "tune@chexnet train@chexnet preflight paper"),
    ("models.chexdet.fraction", 0.5, of("chexdet", "tune train seal") + " preflight split paper"),
    ("models.chexdet.size", 128, f"{of('chexdet')} {of_cohorts('pack')} preflight paper"),
    ("gates.auc_floor", 0.5, "gate"),
    ("gates.confounders", ["sex"], f"audit_data {of_both('audit')} gate"),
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
    monkeypatch.setattr(syntax, "location_of", {"cxrgate": copy}.get)
    yield copy
    syntax.read_module.cache_clear()


def hashes(folder):
    syntax.read_module.cache_clear()
    labeller = fingerprints_of(LabellerStudy(folder / "labeller"), LABELLER_STAGES)
    stages = fingerprints_of(Study(folder), STAGES) | {f"+{k}": v for k, v in labeller.items()}
    return {stage: one.text for stage, one in stages.items()}


def changed(before, after):
    return {stage for stage in before if after[stage] != before[stage]}


def change_setting(folder, key, value):
    folder = folder / "labeller" if key.startswith("+") else folder
    *parents, last = key.removeprefix("+").split(".")
    reduce(dict.__getitem__, parents, params := read_params(folder))[last] = value
    write_params(folder, params)


@pytest.mark.parametrize("definition", CODE)
def test_an_edit_reruns_the_stages_that_reach_it_and_no_other(folder, source, definition):
    before = hashes(folder)
    *module, name = definition.split(".")
    path = source.joinpath(*module).with_suffix(".py")
    assert re.search(rf"^(def |class )?{name}\b", path.read_text(), re.MULTILINE)
    path.write_text(f"{path.read_text()}\n{name} = edited({name})\n")
    assert changed(before, hashes(folder)) == set(CODE[definition].split())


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
                case ast.Call(ast.Name("InputError") | ast.Attribute(ast.Name("log"))):
                    node.args = [ast.Constant("Reworded.")]
        path.write_text(f"# A comment.\n{ast.unparse(tree)}\ndef unused(): ...\n")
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
        ("cohorts_on_show", "gallery paper"),
        (
            "internal_cohorts",
            of_both("tune train seal audit") + " preflight split audit_data gallery paper gate",
        ),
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
    assert changed(before, hashes(folder)) == {*of("chexnet").split(), "preflight", "paper"}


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
        assert changed(before, hashes(folder)) == {"label@hospital_b", "+split", "+train"}


def test_the_first_releases_graph_sees_code_but_not_another_models_settings(folder, source):
    def groups():
        syntax.read_module.cache_clear()
        return first_release_groups(fingerprints_of(Study(folder), STAGES))

    before, params = groups(), read_params(folder)
    params["cohorts"]["new"] = params["cohorts"]["hospital_b"]
    del params["models"]["chexdet"]
    write_params(folder, params)
    assert changed(before, groups()) == {"paper"}
    config = source / "study/config.py"
    config.write_text(config.read_text().replace("not one.private", "True"))
    assert {"gallery", "models"} < changed(before, groups())


@pytest.mark.parametrize(
    ("graph", "stages"), [("dvc.yaml", STAGES), ("pipelines/reports/dvc.yaml", LABELLER_STAGES)]
)
def test_each_stage_of_a_graph_depends_on_its_own_fingerprint(graph, stages):
    written = YAML(typ="safe").load(ROOT / graph)["stages"]
    assert list(written) == [stage.name for stage in stages]
    for stage, entry in zip(stages, written.values(), strict=True):
        assert entry.get("foreach") == (stage.each and f"${{{stage.each}}}")
        assert entry.get("always_changed", False) == stage.always_runs
        own = f"outputs/code/stages/{stage.name}{'/${key}' if stage.each else ''}"
        assert stage.always_runs or own in entry.get("do", entry)["deps"]


def test_stages_reach_settings_only_in_ways_that_a_fingerprint_sees():
    shape_nothing = {"folder", "paths", "name", "compute", "device", "sources", "cached_sizes"}
    shape_nothing |= {"run_notice", "logged_settings"}
    roots = [f"{one.module}.run" for one in STAGES + LABELLER_STAGES if not one.always_runs]
    functions = {
        node.name: node
        for definition in syntax.reachable(roots, skipping=["cxrgate.study.fingerprints"])
        for node in definition.nodes
        if isinstance(node, ast.FunctionDef)
        and definition.name.startswith(("cxrgate.study.stages", "cxrgate.study"))
    }
    for function in functions.values():
        for node in ast.walk(function):
            match node:
                case ast.Attribute(ast.Name("study"), member):
                    assert member in {"config", *shape_nothing}, function.name
                case ast.Name("name", ast.Store()):
                    pytest.fail(f"{function.name} gives `name` another meaning")
                case ast.Call(ast.Name(called), given) if called in functions:
                    for argument, value in zip(functions[called].args.args, given, strict=False):
                        if argument.arg in ("study", "name"):
                            assert ast.unparse(value) == argument.arg, function.name
