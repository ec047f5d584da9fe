"""Every state of a dossier, read in a browser. A real study's is in study/test_results.py."""

import re
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from cxrgate.data.counts import IngestCounts
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Check, Look
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.subgroups import absent_groups
from cxrgate.report.dossier.opening import Answer
from cxrgate.report.dossier.page import Dossier, in_brief, write_dossier
from cxrgate.report.dossier.results import CohortOrigin
from tests.gates.support import Given, check_of, study, verdict_on
from tests.gates.test_pooling import POOL, small_sites
from tests.report.browser import first_screen, read_on_both_screens
from tests.support import fixed_cohort, fixed_set, joined

LONG = "St_Bartholomew_and_the_Royal_London_Hospitals_emergency_department_2025_export"
FLOORS = {"sensitivity_floor": 0.6, "specificity_floor": 0.6}


def dossier(evidence, policy=(), **facts):
    usual = {"model": "net", "version": 3, "study": "triage", "standing": "There is no champion."}
    return Dossier(
        verdict=verdict_on(evidence, **FLOORS | dict(policy)),
        day=date(2026, 3, 4),
        card=evidence.card,
        test_sets=replace(evidence, internal=None).test_sets,
        **usual | facts,
    )


def at_its_worst():
    """Long names, every gate failing at three hospitals, and many caveats."""
    sites = {f"{LONG}_{n}": fixed_set(auc=0.45, found=0.01) for n in range(3)}
    notes = [Say.LEFT_OUT(cohort=name, counts=["12,345"]) for name in sites] * 3
    evidence = Given(sites, fixed_set(auc=0.99), {"mass": 0.5}, notes=notes)
    return dossier(evidence, model=LONG, study=LONG, notice="Synthetic phantoms: not evidence.")


STATES = {
    "pass": (lambda: dossier(study()), ["Passed: net, version 3", "2026-03-04", "Not asked"]),
    "fail": (
        lambda: dossier(study(internal=0.99, auc=0.85)),
        ["Refused: net", "Does it do as well there as at home? No For mass at b: AUC drop 0.140"],
    ),
    "thin": (
        lambda: dossier(study(internal=0.77, auc=0.77)),
        ["Not enough evidence", "more positive patients at b"],
    ),
    "thin and hopeless": (
        lambda: dossier(study(auc=0.6, positives=20)),
        ["Not enough evidence", "Probably a better model"],
    ),
    "pooled": (lambda: dossier(small_sites(0.9, 0.91, 0.92), POOL), ["At a, b, c, it met"]),
    "challenger": (
        lambda: dossier(study(), standing="It waits for the approval of Chair."),
        ["Passed", "waits for the approval"],
    ),
    "scores only": (
        lambda: dossier(study(), version=None, study=None, prevalence=0.02),
        ["Passed: net Judged for mass"],
    ),
    "long names": (at_its_worst, ["Refused", "more, below"]),
}


@pytest.mark.parametrize("state", STATES)
def test_the_first_screen_decides_and_nothing_overflows(tab, tmp_path, state):
    make, phrases = STATES[state]
    write_dossier(make(), tmp_path / "page.html")
    said = first_screen(tab, tmp_path / "page.html")
    headings = ["Why", "What would change this", "Shortcuts", "What was not checked"]
    assert [phrase for phrase in (*phrases, *headings) if phrase not in said] == []
    everything = tab.inner_text("body")
    assert [key for key in Policy.model_fields if "_" in key and key in everything] == []
    assert everything.count("AUC: the chance that") == 1


def test_a_refusal_gives_the_reason_and_advice_of_the_gate_that_caused_it_and_no_other(
    tab, tmp_path
):
    write_dossier(dossier(study(internal=0.77, auc=0.77, found=0.2)), tmp_path / "page.html")
    said = first_screen(tab, tmp_path / "page.html")
    assert "Why Does it point at the lesion? No" in said
    assert "a detector that learned from boxes" in said
    assert "more positive" not in said
    assert tab.locator(".reasons .badge").all_inner_texts()[:3] == ["No", "Not shown", "Passed"]


def test_a_figure_has_one_interval_on_the_page_and_none_is_a_point_or_passes_one(tab, tmp_path):
    evidence = replace(study(internal=1, auc=1, positives=60), look=Look(candidates=2))
    shown = dossier(evidence, {"correct_for_looks": True})
    write_dossier(shown, tmp_path / "page.html")
    read_on_both_screens(tab, tmp_path / "page.html")
    bound = check_of(shown.verdict, "external_auc").bound
    assert f"{bound:.3f} to 1.000" in tab.locator('[data-label="AUC"]').first.inner_text()
    shares = tab.locator('[data-label="AUC"], [data-label="wAFROC"], [data-label="mass"]')
    intervals = re.findall(r"([\d.]+) to ([\d.]+)", " ".join(shares.all_inner_texts()))
    assert len(intervals) == 4
    assert all(0 <= float(low) < float(high) <= 1 for low, high in intervals)


def test_misses_false_alarms_and_absent_groups_are_counted(tab, tmp_path):
    evidence = study()
    evidence.external["b"].images["age"] = "45"
    write_dossier(dossier(evidence), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    counts = [tab.inner_text(f'[data-label="{name}"]') for name in ("Found", "Missed")]
    assert list(map(int, counts)) == [245, 55]
    said = tab.inner_text("body")
    assert "150 with, 150 without (patients)" in said
    assert "No film has: age under 18; age 18 to 39; age 60 to 79" in said
    assert "Not recorded: view." in said


@pytest.mark.parametrize(
    ("column", "values", "said"),
    [
        ("view", ["AP erect", "PA"], "Not all understood: view."),
        ("sex", ["1", "2"], "Not all understood: sex."),
        ("age", ["90+", ">89", "9", "20", "50"], "No film has: age 60 to 79."),
    ],
)
def test_no_group_is_called_absent_for_being_spelled_otherwise(column, values, said):
    assert said in absent_groups(pd.DataFrame({column: values}))


def test_a_reason_is_not_cut_short_within_a_name():
    reason = "AUC (site: St. Mary's) 0.6 is below 0.7. Train again"
    check = Check(
        gate="g", finding="mass", cohort="b", outcome="fail", why=Message(code="", text=reason)
    )
    assert Answer("g", check.outcome, [check]).gist.endswith("is below 0.7.")


@pytest.mark.parametrize(
    ("finding", "policy"), [("nodule", {}), ("mass", {"shortcuts_waiver": "It finds tubes"})]
)
def test_a_shortcut_that_no_gate_judged_is_on_the_first_screen(finding, policy):
    figures = pd.DataFrame({"finding": [finding], "blocks": True})
    assert f"one was found for {finding}" in in_brief(
        dossier(study(), policy, audit_figures=figures)
    )


def test_labels_that_no_person_gave_are_marked(tmp_path):
    def page_of(evidence, **facts):
        accepting = dossier(evidence, {"accept_model_labels": True}, **facts)
        write_dossier(accepting, tmp_path / "dossier.html")
        return (tmp_path / "dossier.html").read_text()

    films, predictions = fixed_cohort(auc=0.9)
    cohort = joined(replace(films, truth=films.truth.assign(label_source="model")), predictions)
    by_model = Given({"b": cohort}, None, {"mass": 0.5})
    assert "no figures for how often they are right" in page_of(by_model)

    kept = {"films": 1, "patients": 1, "findings": {}}
    counts = IngestCounts(kept=kept, rejected={}, policies=[])
    page = page_of(
        study(), sources=[CohortOrigin(name="b", role="external", counts=counts, is_mined=True)]
    )
    assert "labels mined from reports" in page
    assert "no figures for how often" not in page
