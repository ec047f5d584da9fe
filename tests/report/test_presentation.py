from cxrgate.gates.policy import GATES, Policy
from cxrgate.report.dossier.parts import gauge_of
from cxrgate.report.dossier.wording import QUESTIONS
from cxrgate.report.summary import Summary
from cxrgate.report.text import markdown_table
from tests.gates.support import Given
from tests.support import fixed_set


def test_the_summary_says_why_a_model_was_refused():
    policy = Policy(findings=["mass"], auc_floor=0.75, localisation_waiver="*no* boxes")
    verdict = Given({"b": fixed_set(auc=0.6)}).judged(policy)
    page = Summary({"net": verdict}, {"net": 4}, ["No champion."]).markdown()
    assert "| 4 | rolled back |" in Summary({"net": verdict}, {"net": 4}, [], ["net"]).markdown()
    assert "| net | 4 | fail | external_auc, mass at b: AUC 0.600 is below 0.75<br>" in page
    assert r"waived: \*no\* boxes" in page


def test_a_gauge_has_its_passing_side_on_the_right_for_floors_and_ceilings():
    policy = Policy(findings=["mass"], auc_floor=0.75, max_auc_drop=0.05)
    verdict = Given({"b": fixed_set(auc=0.85)}, fixed_set(auc=0.99)).judged(policy)
    *_, passed, failed = map(gauge_of, verdict.checks)
    assert failed.bound < failed.estimate < 0 < passed.bound < passed.estimate


def test_the_dossier_has_words_for_every_gate():
    assert {gate.name for gate in GATES} < QUESTIONS.keys()


def test_users_text_stays_text_in_markdown():
    table = markdown_table(["a|b"], [["<img src=x> [link](y)"]])
    assert table.splitlines()[::2] == [r"| a\|b |", r"| \<img src=x\> \[link\](y) |"]
