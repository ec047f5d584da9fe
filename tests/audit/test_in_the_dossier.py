import logging
import shutil

import numpy as np
import pandas as pd

import cxrgate
from cxrgate.audit.figures import EXAMPLES_FILE
from cxrgate.data.tables import save_table
from cxrgate.gates.policy import Policy
from cxrgate.report.dossier.page import write_dossier
from cxrgate.study.dossier import load_examples
from cxrgate.study.loading import load_manifest, load_test_sets
from cxrgate.study.stages.cohorts import audit_data
from tests.gates.support import check_of
from tests.gates.support import study as good_evidence
from tests.report.test_dossier import dossier
from tests.support import ROOT, read_params, write_params


def with_examples(folder, **privacy):
    params = read_params(folder)
    params["cohorts"]["home"] |= privacy
    write_params(folder, params)
    study = cxrgate.Study(folder)
    ids = study.cohort("internal").images["image_id"].tolist()
    pairs = {"image_id": ids[:3], "donor_id": ids[3:6], "score_with_part": [0.9, 0.2, 0.75]}
    usual = {"finding": study.config.gates.findings[0], "part": "surround", "score": 0.125}
    save_table(pd.DataFrame(pairs | usual), study.paths.audits / "chexnet" / EXAMPLES_FILE)
    return study


def test_the_median_pair_is_shown_beside_both_scores_with_the_data_audit(stored, tmp_path, caplog):
    study = with_examples(stored / "study", private=False)
    (example,) = load_examples(study, "chexnet")
    corner, centre = np.s_[:3, :3], np.s_[24:40, 24:40]
    assert (example.changed[corner] == example.donor[corner]).all()
    assert (example.changed[centre] == example.film[centre]).all()

    with caplog.at_level(logging.INFO):
        audit_data(study)
    assert "AUC from" in caplog.text
    facts = {"audit_figures": study.audit("chexnet"), "data_audit": study.paths.data_audit}
    write_dossier(dossier(good_evidence(), examples=[example], **facts), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    wanted = ["it scores <b>0.125</b>", "transplant, <b>0.75</b>", "A map for each finding"]
    assert [words for words in wanted if words not in page] == []


def test_no_film_of_a_private_cohort_shows_a_shortcut(stored):
    study = with_examples(stored / "study", private=True, show_films=False)
    assert list(load_examples(study, "chexnet")) == []


def test_a_stored_table_of_reliance_still_refuses_its_model(stored):
    """The table is as release 0.2 wrote it. Never regenerate it."""
    study = cxrgate.Study(stored / "study")
    stored_table = ROOT / "tests/stored/audit_1/reliance.parquet"
    shutil.copy(stored_table, study.paths.predictions / "chexnet/internal")
    policy, card = Policy(findings=["cardiomegaly"], auc_floor=0), load_manifest(study, "chexnet")
    verdict = policy.judge(load_test_sets(study, ["chexnet"]), card.card("chexnet"))
    assert "leans on the film's surround" in check_of(verdict, "shortcuts").reason
    assert check_of(verdict, "shortcuts").outcome == "fail"
