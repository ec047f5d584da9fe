"""A joint model that starts from the rules, through its stages, on synthetic reports."""

import shutil

import pandas as pd
import pytest

import cxrgate
from cxrgate.labeller.corpus import Corpus, Report
from cxrgate.labeller.fit import is_english
from cxrgate.labeller.synthetic import make_reports
from cxrgate.study.stages import LABELLER_STAGES
from cxrgate.training.module import NetworkModule
from tests.pretend_gpu import PretendGpu
from tests.study.conftest import Workspace
from tests.support import ROOT, read_params, write_params

BRIEF = {"batch_size": 16, "learning_rate": 0.004, "validations": 2, "precision": "fp32"}


def write_study(folder):
    reports = make_reports(200, seed=0)
    table = pd.DataFrame([{"text": one.text} | one.labels for one in reports])
    table = table[["text", "effusion", "pneumothorax", "nodule"]].astype(object)
    table.replace({True: 1, False: 0}).to_csv(folder / "labelled.csv", index=False)
    (folder / "ours.yaml").write_text("findings: {nodule: {terms: [rundherd]}}")
    changes = {
        "labels": ["effusion", "pneumothorax", "nodule"],
        "headline": ["effusion"],
        "sources": {"ours": {"format": "table", "path": "labelled.csv"}},
        "encoder": {"model": "tiny", "pretraining": BRIEF | {"epochs": 0.5, "accumulation": 2}},
        "rules": {"lexicon": "ours.yaml", "epochs": 2},
        "network": {"hidden_size": 32, "context": "sentence"},
        "recipe": BRIEF | {"epochs": 1},
    }
    write_params(folder, read_params(ROOT / "pipelines/reports") | changes)
    return Workspace(folder)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("rules"))
    study.run_stages(last="evaluate", stages=LABELLER_STAGES)
    return study


def test_it_learns_to_cut_and_reads_wording_that_only_the_rules_know(study, tmp_path):
    labeller = shutil.copytree(study.folder / "outputs/labeller", tmp_path / "labeller")
    assert '"task": "joint"' in (labeller / "labeller.json").read_text()
    assert "rules/loss/segmentation" in (study.folder / "outputs/training.json").read_text()
    text = "Small left pleural effusion, nil pneumothorax. Rundherd."
    truth = cxrgate.label_reports([text], labeller=labeller)
    assert truth["label"].tolist() == [1, 0, 1]


def test_it_leaves_unknown_what_the_rules_do_not_understand(study):
    texts = ["Kein Pneumothorax.", "The lungs are unchanged.", "No new nodule. No effusion."]
    truth = cxrgate.label_reports(texts, labeller=study.folder / "outputs/labeller")
    assert truth["label"].fillna(-1).tolist() == [*[-1] * 6, 0, 0, -1]


def test_one_that_learned_from_another_language_is_not_held_to_english():
    reports = [Report(text=text, labels={}) for text in ("Left effusion.", "Derrame derecho.")]
    assert is_english(Corpus(reports=reports[:1]))
    assert not is_english(Corpus(reports=reports))


def test_it_is_scored_beside_the_rules_and_beside_reading_nothing(study):
    figures = pd.read_csv(study.folder / "outputs/metrics.csv")
    f1 = figures.query("label == 'macro' and metric == 'f1'").set_index("level")["estimate"]
    assert min(f1["report"], f1["rules"], f1["rules_with_hedged"]) > f1["always_positive"] + 0.3


def test_each_interrupted_phase_resumes_and_ends_on_the_same_weights(study, tmp_path, monkeypatch):
    again = write_study(tmp_path)
    again.run_stages(last="split", stages=LABELLER_STAGES)
    finish_step, steps = NetworkModule.on_train_batch_end, []

    def stop_at_each_checkpoint(module, *arguments):
        finish_step(module, *arguments)
        steps.append(module.progress.step)
        if any("validation" in name for name in module.progress.curves.get(steps[-1], ())):
            raise InterruptedError

    monkeypatch.setattr(NetworkModule, "on_train_batch_end", stop_at_each_checkpoint)
    for stage, checkpoints in {"pretrain": 2, "train": 3}.items():
        for _ in range(checkpoints):
            with pytest.raises(InterruptedError):
                again.run_stages(stage, stage, stages=LABELLER_STAGES)
        again.run_stages(stage, stage, stages=LABELLER_STAGES)
    assert steps.count(1) == 3
    weights = "outputs/labeller/weights.safetensors"
    assert (tmp_path / weights).read_bytes() == (study.folder / weights).read_bytes()
    assert list((tmp_path / ".cache/checkpoints").iterdir()) == []


def test_every_stage_keeps_each_tensor_in_its_memory(tmp_path):
    with PretendGpu() as device:
        write_study(tmp_path).run_stages(last="evaluate", stages=LABELLER_STAGES)
    assert not device.refused
    assert device.accepted > 1000
