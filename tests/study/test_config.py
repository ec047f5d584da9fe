from functools import reduce

import pytest

from cxrgate.errors import InputError
from cxrgate.study.config import SYNTHETIC_NOTICE, StudyConfig
from tests.support import ROOT, read_params

FROM_A_FOLDER = read_params()["models"]["chexnet"] | {"backbone": "local-dir:x", "pretrained": True}


def changed(key, value):
    params = read_params()
    *parents, last = key.split(".")
    reduce(dict.__getitem__, parents, params)[last] = value
    return params


def test_only_a_study_of_phantoms_is_labelled_synthetic():
    assert StudyConfig.load(ROOT / "params.yaml").notice == SYNTHETIC_NOTICE
    assert StudyConfig.load(ROOT / "pipelines/nih/params.yaml").notice is None


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("models.chexnet.recipe.epocs", 3, 'models.chexnet.recipe: "epocs" .* mean "epochs"'),
        ("gate", {}, '"gate" is not a setting. Did you mean "gates"'),
        ("models.chexnet.architecture", "chexnett", '"chexnett" is not an installed .*"chexnet"'),
        ("models.chexnet.size", 100, "size: 100 is not allowed.*multiple of 32"),
        ("models.chexnet.recipe", {}, "recipe: a recipe's length is either epochs or steps"),
        ("models.chexnet.tuning", {}, "tuning.trials: this setting is missing"),
        ("models.chexnet.tuning.search.learning_rate.low", 1, "must be below high"),
        ("gates.auc_floor", 75, "auc_floor: 75 is not allowed"),
        ("gates.auc_floor", float("nan"), "auc_floor: nan is not allowed"),
        ("gates.findings", ["efusion"], 'Did you mean "effusion"'),
        ("gates.localisation_floor", None, "says nothing of localisation"),
        ("gates.localisation_waiver", "no boxes", "both a limit and a waiver"),
        ("gates", {"findings": ["nodule"]}, "no performance gate"),
        ("findings", ["nodule", "Nodule"], "twice"),
        ("cohorts.hospital_b.columns", {"efusion": "Fluid"}, 'maps to "efusion".* "effusion"'),
        ("name", "x; rm -rf", "not a usable name"),
        ("cohorts.hospital_a.role", "external", "nothing to train on"),
        ("cohorts.hospital_a.classes", {}, "belongs to the folders reader"),
        ("cohorts.hospital_b.split_sheet", "split.csv", "never split"),
        ("cohorts.internal", {"role": "external", "reader": "nih", "source": "x"}, "Rename"),
        ("cohorts.hospital_a.reader", "tabel", 'Did you mean "table"'),
        ("models.chexnet", FROM_A_FOLDER, "whose films this backbone has seen"),
        ("gates.cohorts", {"nodule": ["hospital_a"]}, "no external cohort"),
        ("gates.cohorts", {"mass": ["hospital_b"]}, "not under findings"),
        ("gates.subgroups", {"sex": "all"}, "need each other"),
        ("gates.calibration_slope", [2, 0.5], "lower limit first"),
        ("split.test", 0.95, "no films to train on"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(key, value, message):
    with pytest.raises(InputError, match=message):
        StudyConfig.parse(changed(key, value), origin="params.yaml")


def test_a_cohort_is_private_unless_params_say_otherwise():
    params = changed("cohorts.mine", {"role": "external", "reader": "table", "source": "x"})
    assert StudyConfig.parse(params, origin="").cohorts["mine"].private


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text("seed: 1\nseed: 2\n")
    with pytest.raises(InputError, match="duplicate key"):
        StudyConfig.load(tmp_path / "params.yaml")
