"""Every state of a dossier, read in a browser. A real study's is in study/test_results.py."""

import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from cxrgate.data.counts import IngestCounts
from cxrgate.gates.gate import History
from cxrgate.gates.policy import Policy
from cxrgate.gates.verdict import Check, Look
from cxrgate.gates.wording import Message, Say
from cxrgate.metrics.subgroups import absent_groups
from cxrgate.report.dossier.opening import Answer
from cxrgate.report.dossier.origins import CohortOrigin
from cxrgate.report.dossier.page import Dossier, in_brief, write_dossier
from tests.gates.support import Given, check_of, study, verdict_on
from tests.gates.test_pointing import classifier
from tests.gates.test_pooling import POOL, small_sites
from tests.report.browser import first_screen, follow_every_link, read_on_both_screens
from tests.support import fixed_cohort, fixed_set, joined

LONG = "St_Bartholomew_and_the_Royal_London_Hospitals_emergency_department_2025_export"
FLOORS = {"sensitivity_floor": 0.6, "specificity_floor": 0.6}
WAIVER = {"localisation_floor": None, "localisation_waiver": "It <b>draws</b> nothing"}
EARLIER = Say.JUDGED_BEFORE(
    **dict.fromkeys(["names", "trial"]),
    films=Say.THESE_FILMS(),
    day="2026-01-02",
    entry=1,
    outcome="fail",
    policy=Say.POLICY_CHANGED(changes=[Say.SETTING_CHANGED(key="auc_floor", then=0.95, now=0.75)]),
)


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


def with_columns(**columns):
    evidence = study()
    for name, values in columns.items():
        evidence.external["b"].images[name] = values
    return evidence


def sampled():
    """Each negative film stands for nine."""
    cohort, predictions = fixed_cohort(auc=0.9)
    images = cohort.images.assign(
        weight=np.repeat([1.0, 9.0], 300), stratum=np.repeat(["reported", "others"], 300)
    )
    return Given({"b": joined(replace(cohort, images=images), predictions)}, None, {"mass": 0.5})


def crowded():
    """Pass five findings at three hospitals, with a prevalence, a confounder and many caveats."""
    findings = ["cardiomegaly", "pleural_effusion", "nodule", "pneumonia", "mass"]

    def hospital(auc):
        own = fixed_set(auc=auc, positives=120, negatives=1200)
        own.images["age"], own.images["view"] = np.resize(["45", "70"], 1320), "PA"
        return replace(own, cases={name: replace(own["mass"], finding=name) for name in findings})

    sites = {f"hospital_{n}": hospital(0.95 - n / 100) for n in range(3)}
    notes = [Say.LEFT_OUT(cohort=name, counts=["12,345"]) for name in sites] * 3
    given = Given(sites, None, dict.fromkeys(findings, 0.5), notes=notes)
    card = replace(given.card, findings=findings)
    policy = Policy(findings=findings, auc_floor=0.75, confounders=["view", "sex"])
    return Dossier(
        model="net",
        version=3,
        card=card,
        verdict=policy.judge(given.test_sets, card, History(notes=notes)),
        day=date(2026, 3, 4),
        standing="It is the champion.",
        test_sets=given.test_sets,
        prevalence=0.02,
        notice="Synthetic phantoms: a staged demonstration, not evidence.",
    )


STATES = {
    "pass": (
        lambda: dossier(study()),
        [
            "Passed: net, version 3",
            "2026-03-04",
            "Not asked",
            "Mass 55 of 300 films 18% (14% to 23%)",
            "At b, 600 films of 600 patients (sex F, M). Not recorded: age; view.",
        ],
    ),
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
    "pooled": (
        lambda: dossier(small_sites(0.9, 0.91, 0.92), POOL),
        ["Judged for mass at a, b and c", "where it misses most"],
    ),
    "challenger": (
        lambda: dossier(study(), standing="It waits for the approval of Chair."),
        ["Passed", "waits for the approval"],
    ),
    "scores only": (
        lambda: dossier(study(), version=None, study=None, prevalence=0.02),
        ["Passed: net Judged for mass", "at 2% prevalence", "3.7 2.9 to 4.6 180 141 to 226"],
    ),
    "no threshold": (
        lambda: dossier(replace(study(), thresholds={}), dict.fromkeys(FLOORS)),
        ["Mass no threshold 0.900", "what it would miss is not known"],
    ),
    "no false alarm": (
        lambda: dossier(study(internal=1, auc=1, negatives=110), prevalence=0.02),
        ["0 of 110 films 0% (0% to 3.4%)", "0 0 to 33"],
    ),
    "designed sample": (
        lambda: dossier(sampled(), {"max_auc_drop": None}),
        ["about 495 of 2,700 films", "a sample of 3,000"],
    ),
    "waiver": (
        lambda: dossier(study(found=0.2), WAIVER),
        ['Waived: Do its boxes find the lesion? The reason given is "It <b>draws</b> nothing"'],
    ),
    "pointing": (
        lambda: dossier(
            replace(study(), external={"b": joined(*classifier(within=0.6))}),
            {"pointing_floor": 0.3},
        ),
        ["Passed: net", "No box is approved"],
    ),
    "rollback": (
        lambda: dossier(study(), is_rolled_back=True, standing="It was rolled back."),
        ["Rolled back: net", "no longer counts", "Why It was rolled back.", "Only another model"],
    ),
    "judged before": (
        lambda: dossier(replace(study(), notes=[EARLIER])),
        ['on 2026-01-02, and the verdict was "fail". The policy has changed since. Not asked'],
    ),
    "crowded": (
        crowded,
        ["Cardiomegaly at hospital_2", "weakest 4 of 5", "age 80 and over; view AP."],
    ),
    "long names": (at_its_worst, ["Refused", "more, below"]),
}


@pytest.mark.parametrize("state", STATES)
def test_the_first_screen_decides_and_nothing_overflows(tab, tmp_path, state):
    make, phrases = STATES[state]
    write_dossier(shown := make(), tmp_path / "page.html")
    said = first_screen(tab, tmp_path / "page.html")
    headings = ["Shortcuts", "What was not checked"]
    headings += ["What it does", "Who was tested"] if shown.is_passing else ["Why", "would change"]
    assert [phrase for phrase in (*phrases, *headings) if phrase not in said] == []
    everything = tab.inner_text("body")
    assert [key for key in Policy.model_fields if "_" in key and key in everything] == []
    assert everything.count("AUC: the chance that") == 1


def test_each_link_leads_to_its_section(tab, tmp_path):
    write_dossier(at_its_worst(), tmp_path / "page.html")
    read_on_both_screens(tab, tmp_path / "page.html")
    follow_every_link(tab)


def test_a_rolled_back_models_summary_says_nothing_of_passing():
    said = in_brief(dossier(study(), is_rolled_back=True, standing="It was rolled back."))
    assert said.startswith("Rolled back, as of 2026-03-04.")
    assert "pass" not in said.lower()


def test_a_refusal_gives_the_reason_and_advice_of_the_gate_that_caused_it_and_no_other(
    tab, tmp_path
):
    write_dossier(dossier(study(internal=0.77, auc=0.77, found=0.2)), tmp_path / "page.html")
    said = first_screen(tab, tmp_path / "page.html")
    assert "Why Do its boxes find the lesion? No" in said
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
    assert [count.split(" films")[0] for count in counts] == ["245 of 300", "55 of 300"]
    said = tab.inner_text("body")
    assert "It missed 55 of 300 films with mass: 18% (14% to 23%)." in said
    assert "150 with, 150 without (patients)" in said
    assert "No film has: age under 18; age 18 to 39; age 60 to 79" in said
    assert "Not recorded: view." in said


def test_a_confounder_with_one_value_earns_no_pass_and_is_never_the_answer(tab, tmp_path):
    def read(confounders):
        evidence = replace(with_columns(view="PA"), internal=None)
        shown = dossier(evidence, {"confounders": confounders, "max_auc_drop": None})
        write_dossier(shown, tmp_path / "page.html")
        said = first_screen(tab, tmp_path / "page.html")
        return shown.verdict, said, tab.inner_text('.reasons tr:has-text("read the disease")')

    unasked = read([])[0]
    verdict, said, answer = read(["view"])
    assert (verdict.passed, verdict.headline) == (True, unasked.headline)
    assert "None was looked for. Not tested, since it has one value there: view at b." in said
    assert answer.split("\t")[0].strip() == "Not tested"

    _, said, answer = read(["view", "sex"])
    assert "None was shown in sex at b. Not tested, since it has one value there: view at b" in said
    assert "sex explains" in answer
    assert tab.inner_text('.checks tr:has-text("only one value") .badge') == "Not tested"


def test_a_lead_over_the_fixed_box_is_shown_at_the_overlap_where_it_was_judged(tab, tmp_path):
    cohort, predictions = fixed_cohort(auc=0.9, places=1)

    def shifted(boxes):
        by = boxes["image_id"].str[1:].astype(int) % 5 * 0.8
        return boxes.assign(x_min=boxes["x_min"] + by, x_max=boxes["x_max"] + by)

    cohort = replace(cohort, boxes=shifted(cohort.boxes))
    predictions = replace(predictions, detections=shifted(predictions.detections))
    evidence = replace(study(), external={"b": joined(cohort, predictions)})
    write_dossier(dossier(evidence), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.inner_text('[data-label="A fixed box"]') == "1.000"
    assert "at an overlap of 0.9" in tab.inner_text('[data-label="The lead that was judged"]')


def test_boxes_that_do_worse_than_a_fixed_one_are_marked_though_no_gate_judged_them(tab, tmp_path):
    write_dossier(STATES["pointing"][0](), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    assert tab.locator(".worry").all_inner_texts() == ["0.000"]
    assert tab.inner_text('[data-label="Its lead"]').startswith("0.350")


def test_a_subgroup_in_which_it_misses_more_is_marked(tab, tmp_path):
    # The first films are the positives with the lowest scores.
    evidence = with_columns(view=np.where(np.arange(600) % 300 < 40, "AP", "PA"))
    write_dossier(dossier(evidence), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    marked = tab.locator('table:has-text("Cases missed in subgroups") tr:has(.worry)')
    assert marked.inner_text().split()[:6] == ["view:", "AP", "40", "of", "40", "films"]


@pytest.mark.parametrize("is_corrected", [True, False])
def test_the_first_screen_does_not_speak_of_looks(tab, tmp_path, is_corrected):
    evidence = replace(study(), look=Look(candidates=2))
    write_dossier(dossier(evidence, {"correct_for_looks": is_corrected}), tmp_path / "page.html")
    said = first_screen(tab, tmp_path / "page.html")
    assert ("look 1" in said, "look 1" in tab.inner_text("body")) == (False, True)
    assert ("does not allow for luck" in said) != is_corrected


def test_the_foot_of_a_printed_page_names_the_model_whatever_it_is_called(tab, tmp_path):
    write_dossier(dossier(study(), model='a"}</style>é'), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    foot = tab.evaluate("[...document.styleSheets[0].cssRules].at(-1).cssRules[0].style.content")
    assert foot == '"Passed: a\\"}</style>é, version\u00a03 · 2026-03-04"'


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
