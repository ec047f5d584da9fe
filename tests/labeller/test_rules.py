"""The built-in labeller. Every report here is model-written."""

import subprocess
import sys
import textwrap

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import cxrgate
from cxrgate.data.findings import DEFAULT_FINDINGS
from cxrgate.datasets.settings import lexicon_files
from cxrgate.errors import InputError
from cxrgate.labeller.labelling import label_batches
from cxrgate.labeller.lexicon import Lexicon
from cxrgate.labeller.page import REPORTS_SHOWN
from cxrgate.labeller.rules import BuiltInLabeller, RuleReader
from cxrgate.labeller.words import Words
from tests import support
from tests.report.browser import read_on_both_screens

NIH = """
    atelectasis cardiomegaly consolidation edema effusion emphysema fibrosis hernia infiltration
    mass nodule pleural_thickening pneumonia pneumothorax
"""
# A report, and its findings that are not negative. A "?" marks an unknown one.
STATEMENTS = {
    "Small left pleural effusion, no pneumothorax.": "effusion",
    "No pneumothorax, small left effusion or thickening.": "effusion?",
    "No pneumothorax and the heart is enlarged.": "cardiomegaly",
    "No consolidation, large effusion, or pneumothorax is seen.": "",
    "No acute, displaced rib fractures are seen.": "",
    "No opacity to suggest pneumonia.": "",
    "No opacity consistent with pneumonia.": "",
    "No change in the nodule.": "nodule",
    "No effusion but a mass.": "mass",
    "Effusion and pneumothorax are not seen.": "",
    "There is an effusion, and pneumothorax is not seen.": "effusion",
    "The effusion has resolved, and atelectasis persists.": "atelectasis",
    "The effusion has not fully resolved.": "effusion",
    "Partial resolution of the pneumonia.": "pneumonia",
    "Removal of the chest tube with a tiny pneumothorax.": "pneumothorax",
    "Small pneumothorax after chest tube removal.": "pneumothorax",
    "Chest drain in situ, pneumothorax resolved.": "chest_drain",
    "Left effusion, pneumonia cannot be excluded.": "effusion pneumonia?",
    "Cannot exclude a small effusion.": "effusion?",
    "Effusion with possible pneumonia.": "effusion pneumonia?",
    "Consolidation, likely pneumonia.": "consolidation pneumonia?",
    "Consolidation ?pneumonia": "consolidation pneumonia?",
    "Atelectasis vs. pneumonia.": "atelectasis? pneumonia?",
    "A nodular opacity at the left base.": "nodule?",
    "New since May is a left effusion.": "effusion",
    "Basal opacity. Rule out pneumonia.": "pneumonia?",
    "Rule out pneumonia. The lungs are clear.": "",
    "Lungs clear. If there is concern for fracture, obtain rib views.": "",
    "History of pneumothorax. Lungs clear.": "",
    "Please note that there is a large pneumothorax.": "pneumothorax",
    "A mass likely malignant. The effusion is likely due to it.": "effusion mass",
    "The opacity is likely pneumonia. An effusion is also possible.": "effusion? pneumonia?",
    "A nodule, not seen on the prior film.": "nodule",
    "Evaluation of the bases is limited by effusions.": "effusion",
    "Lungs clear. Rib fractures may be occult.": "",
    "Effusion, resolved. Resolved pneumothorax. Chest tube pulled back.": "chest_drain",
    "There is no longer any pneumothorax. The effusion has not recurred.": "",
    "Follow up to ensure resolution of the consolidation.": "consolidation",
    "It is not possible to exclude a pneumothorax.": "pneumothorax?",
    "No change in the pneumothorax or pleural fluid.": "effusion pneumothorax",
    "A skin fold mimics a pneumothorax. Pleural and pericardial effusions.": "effusion",
    "FINDINGS: Clear.\nADDENDUM\nReason for addendum: a small pneumothorax.": "pneumothorax",
    "FINDINGS: Clear.\nReferring doctor informed: large pneumothorax.": "pneumothorax?",
    "FINDINGS: Clear. IMPRESSION: As in the clinical history: pneumonia.": "pneumonia?",
    "HISTORY: Cough DESCRIPTION: Large pneumothorax. Heart size normal.": "pneumothorax?",
    "No pneumothorax\rCardiomegaly\vRight effusion": "cardiomegaly effusion",
    "There is no evidence of\n\fpneumothorax. Heart normal.": "",
    "Report\nHistory: Pneumothorax last year.\nImpression: Normal chest.": "",
    # Signs, and the sites that they are said of.
    "The heart and mediastinum are enlarged.": "cardiomegaly",
    "The heart is not enlarged.": "",
    "Heart size normal, with enlarged pulmonary arteries.": "",
    "Tortuous and calcified aorta.": "aortic_calcification",
    "Calcified granuloma and a tortuous aorta.": "",
    "Calcified aortic valve.": "",
    # Spelling, plurals and lookalikes.
    "Pulmonary oedema, a haemothorax and a hiatus hernia.": "edema effusion hernia",
    "Bilateral pneumothoraces, masses and infiltrates.": "infiltration mass pneumothorax",
    "Right-sided hydro-pneumothorax.": "effusion pneumothorax",
    "Pericardial effusion. Surgical emphysema. Mass effect on the trachea.": "",
    "Fracture of a sternotomy wire. Collapse of a vertebral body. Cystic fibrosis.": "",
    # Templates and lists.
    "Effusion: no\nPneumothorax: yes\nPleural thickening: none seen": "pneumothorax",
    "Effusion: no Pneumothorax: yes Mass: no": "pneumothorax",
    "Effusion: small, left. Nodule: not identified. Pneumonia: possible.": "effusion pneumonia?",
    "Pneumothorax? No\nEffusion? Yes": "effusion",
    "Pneumothorax\tNo\nEffusion\tYes": "effusion",
    "No effusion present": "",
    "Effusion: no change.": "effusion",
    "Effusion:\nMass: no": "effusion?",
    "Effusion/pneumothorax: small left effusion.": "effusion",
    "Heart: enlarged\nPleura: no effusion": "cardiomegaly",
    "Effusion - nil\nLarge mass - no pneumothorax": "mass",
    "No evidence of:\n- effusion\n- mass\nRib fracture": "fracture",
    "1. No effusion\n2. Cardiomegaly\n3. Old fracture.": "cardiomegaly fracture",
    "No pneumothorax\nLarge effusion.": "effusion",
}
GRAMMAR = {
    # A denial covers its own noun.
    "No appreciable alteration in the size of the mass.": "mass",
    "Without any sign of regression of the basal consolidation.": "consolidation",
    "No pneumothorax or change in the left effusion.": "effusion",
    "No change left effusion.": "effusion",
    "No air bronchogram within the consolidation.": "consolidation",
    "No gas in the soft tissues or pneumothorax.": "",
    "No opacity in the lungs to suggest pneumonia.": "",
    "No degenerative change, effusion or pneumothorax.": "",
    "No enlargement of the heart or effusion.": "",
    "No trace of the pneumothorax.": "",
    "No component of the effusion is loculated.": "effusion?",
    "No change in heart size or effusion.": "effusion?",
    "No changes of fibrosis.": "fibrosis?",
    "Nodule: no growth. Mass: no cavity. Effusion: no evidence.": "mass? nodule",
    "No leak from the chest drain.": "chest_drain?",
    # Other ways to deny.
    "The bases are free from atelectasis and edema.": "",
    "Non-calcified aorta. Non-displaced rib fracture.": "fracture",
    "Effusion - none seen\nMass - no shift": "mass",
    "[ ] Mass [x] Nodule\n[ ] No effusion": "effusion? nodule",
    "Mass: [ ]\nNodule: [x]": "nodule",
    "Mass \u2610 Nodule \u2611 Hernia \u2610": "nodule",
    "Mass? Yes [ ] No [x]\nHernia: [x] yes [ ] no\nEdema: ( ) yes ( ) no": "edema? hernia",
    "Mass\nNo\nHernia\nYes\nEdema:\n\nNil.": "hernia",
    "Mass no\nHernia yes": "hernia",
    "Mass, hernia or edema: none.": "",
    "Any mass? None. Hernia..... absent": "",
    'Mass: "None"\n| Hernia | no |\n| Edema | yes |': "edema",
    # Another film, or another person.
    "Last month's film revealed a mass. Lungs clear.": "mass?",
    "Last month's film showed a mass. No mass today.": "",
    "Edema was noted yesterday. Lungs clear.": "edema?",
    "The prior study showed edema, which has resolved.": "",
    "The prior study showed edema, which is worse.": "edema",
    "The prior study showed edema, and today there is a mass.": "edema? mass",
    "The previously demonstrated mass is again seen.": "mass",
    "A mass, which was present on the prior study.": "mass",
    "Since the prior study there was new edema.": "edema",
    "The prior CT was reviewed, left effusion.": "effusion",
    "A chest tube was placed yesterday.": "chest_drain",
    "His brother has emphysema with fibrosis. Lungs clear.": "",
    "TB in her mother. Left effusion.": "effusion",
    "Held by the mother, right pneumothorax.": "pneumothorax",
    # What the rules cannot tell.
    "No new consolidation or effusion.": "consolidation? effusion?",
    "Left effusion. No new effusion.": "effusion",
    "No mass or other nodule.": "",
    "No effusion, edema.": "edema?",
    "No effusion, edema, mass.": "",
    "Small pneumotorax. No efusion. The module is in the chest wall.": "pneumothorax?",
    "The effusion has resloved.": "effusion?",
    "The heart is normal. Small leftpneumothorax.": "pneumothorax?",
    "Mild emphy-\nsema and a her\nnia. Lungs with-\nout edema.": "edema? emphysema? hernia?",
    "The left costophrenic angle is blunted.": "effusion?",
    "The left costophrenic angle is blunted. No effusion.": "",
    "CTR 0.6. The lungs are clear.": "cardiomegaly?",
    "The heart is stable. The lungs are clear.": "cardiomegaly?",
    "Heart size is not normal. Lungs clear.": "cardiomegaly?",
    "The heart is stable and normal. The lungs are clear.": "",
    # Addenda.
    "Mass. Hernia.\nAddendum 2, 1/2/25 10:30 There is no mass.": "hernia",
    "ADDENDUM: No mass.\nFINDINGS: Mass. Hernia.": "hernia",
    "St Elsewhere\nADDENDUM: No mass.\nFINDINGS: Mass.": "",
    "FINDINGS: Mass.\nADDENDUM\nIMPRESSION: No mass.": "",
    "FINDINGS: Mass. AMENDMENT: Possible mass.": "mass?",
    "FINDINGS: Mass.\nADDENDUM: The ward was told of the mass.": "mass",
    "FINDINGS: Mass.\nADDENDUM: This is a critical result.": "mass",
    "FINDINGS: Mass. Hernia.\nADDENDUM: The mass is an artefact.": "hernia mass?",
    "FINDINGS: Pneumothorax.\nADDENDUM: That line represents a skin fold.": "pneumothorax?",
    "FINDINGS: Left effusion.\nADDENDUM: No right effusion.": "effusion?",
    "FINDINGS: Edema.\nADDENDUM: On a later film the edema has cleared.": "edema?",
    "FINDINGS: Clear.\nADDENDUM: Mass.\nADDENDUM: No mass.": "mass?",
}
SECTIONS = {
    "HISTORY: cough\nOBSERVATIONS: Large effusion.\nIMPRESSION: As above.": "effusion",
    "HISTORY:\nPORTABLE SUPINE FILM: Large effusion.": "effusion",
    "HISTORY: cough\nLarge effusion.\nIMPRESSION: Heart normal.": "effusion?",
    "HISTORY: cough\nSURGERY: for a mass\nFINDINGS: Lungs clear.": "mass?",
    "HISTORY: Cough. Known mass.\nLarge effusion.": "effusion mass?",
    "HISTORY:\n\nLarge effusion. Heart normal.": "effusion?",
    "HISTORY:\nKnown mass.\nFINDINGS: Lungs clear.": "",
    "COMPARISON:\n\nLarge effusion. Heart normal.": "effusion",
    "COMPARISON:\nLarge effusion on this film.\nIMPRESSION: Heart normal.": "effusion",
    "COMPARISON:\nCT of 2019, with a nodule.\nLungs clear.": "nodule?",
    "COMPARISON: CT, with a nodule.\nFINDINGS: No nodule.": "",
    "COMPARISON: (none)\nLarge effusion.": "effusion",
    "WET READ: Pneumonia.\nFINAL REPORT\nLarge effusion.": "effusion",
    "WET READ: 3:10 AM\nIMPRESSION: Pneumonia.\n____\n FINAL REPORT\nLungs clear.": "",
    "Preliminary report: Pneumonia.\nFINDINGS: Lungs clear.": "",
    "FINDINGS: Lungs clear.\nWET READ: Pneumonia.": "pneumonia?",
    "Wet read by resident: Pneumonia.\n\nLungs clear.": "pneumonia?",
    "Clinical diagnosis: pneumonia\nLungs clear.": "",
    "Referring physician's impression: pneumonia\nFindings: Lungs clear.": "",
    "DIAGNOSIS: Pneumonia\nFINDINGS: Lungs clear.": "",
    "DIAGNOSIS: Pneumonia\nLarge effusion.": "effusion pneumonia?",
    "FINDINGS: Basal opacity.\nDIAGNOSIS: Pneumonia.": "pneumonia?",
}
UNREADABLE = [
    "",
    "INDICATION: pneumonia",
    "WET READ: No pneumonia.",
    "PRELIMINARY REPORT\nFINDINGS: Lungs clear.\nIMPRESSION: Normal.",
    "COMPARISON: None. TECHNIQUE: PA and lateral.",
    "See the separate report.",
    "No change.",
    "The lungs and heart appear grossly unchanged since 2 May.",
    "Nothing new in the chest.",
    "No relevant interval change in the lungs. The tube is in the stomach.",
    "Non-diagnostic film of the chest.",
    "The lungs could not be evaluated. The spine is normal.",
    "Kein Pneumothorax",
    "FINDINGS: See below. Reported and signed by the radiologist. Kein Pneumothorax.",
    "Derrame pleural derecho.",
    "Er is een pneumothorax of een infiltraat.",
]


@pytest.fixture(scope="module")
def labeller():
    return BuiltInLabeller()


def not_negative(labeller, text, hedged=None):
    ((report,),) = label_batches(labeller, pd.Series([text]), hedged)
    marks = {1: "", None: "?"}
    return " ".join(name + marks[own] for name, own in report.labels.items() if own != 0)


@pytest.mark.parametrize(("text", "expected"), (STATEMENTS | GRAMMAR | SECTIONS).items())
def test_a_report_gets_its_labels(labeller, text, expected):
    assert not_negative(labeller, text) == expected


def test_capitals_and_wrapping_change_no_label(labeller):
    for text, expected in (STATEMENTS | GRAMMAR).items():
        if "\n" not in text and ":" not in text and text.endswith("."):
            assert not_negative(labeller, textwrap.fill(text.upper(), 20)) == expected, text


@pytest.mark.parametrize("text", UNREADABLE)
def test_a_text_that_is_no_final_report_is_unknown_throughout(labeller, text):
    assert not_negative(labeller, text).count("?") == len(labeller.traits.labels)


def test_a_report_that_is_otherwise_unchanged_labels_only_what_it_names(labeller):
    ((report,),) = label_batches(labeller, pd.Series(["Edema. No mass. Otherwise stable."]))
    known = {name: label for name, label in report.labels.items() if label is not None}
    assert known == {"edema": 1, "mass": 0}
    assert not_negative(labeller, "Stable chest. The lungs are clear.") == ""


@pytest.mark.parametrize("policy", ["positive", "negative"])
def test_no_policy_decides_what_the_rules_cannot_tell(labeller, policy):
    assert not_negative(labeller, "No new nodule. Efusion is seen.", policy) == "effusion? nodule?"


def test_a_lexicon_for_another_language_labels_the_findings_that_it_names(tmp_path):
    (lexicon := tmp_path / "es.yaml").write_text("""
        findings:
          effusion: {terms: [derrame]}
          pneumothorax: {terms: [neumotórax]}
          fracture: {terms: [fractura]}
        cues:
          absent: {before: [sin]}
    """)
    texts = ["Gran derrame pleural izquierdo. Sin signos de neumotórax.", "Kein Pneumothorax."]
    known = cxrgate.label_reports(texts, lexicon=lexicon).dropna()
    assert known[["image_id", "finding", "label"]].to_numpy().tolist() == [
        ["0", "effusion", 1],
        ["0", "fracture", 0],
        ["0", "pneumothorax", 0],
    ]


def test_the_page_puts_doubtful_reports_first_and_says_everything_in_words(tmp_path, caplog, tab):
    texts = {f"plain{number}": "Hernia. No mass." for number in range(REPORTS_SHOWN)}
    texts |= {"vague": "No new nodule. Edema.", "foreign": "Kein Pneumothorax."}
    with caplog.at_level("INFO", "cxrgate"):
        cxrgate.label_reports(texts, out=tmp_path / "truth.csv")
    assert "not in the labeller's language): 1." in caplog.text
    read_on_both_screens(tab, tmp_path / "truth.html")
    page = BeautifulSoup((tmp_path / "truth.html").read_text(), "html.parser")
    reports = [" ".join(report.get_text(" ").split()) for report in page("section")]
    assert len(reports) == REPORTS_SHOWN
    assert reports[:3] == [
        "vague No new nodule. unclear: nodule Edema. stated: edema "
        "Positive edema Unknown nodule Negative every other finding",
        "foreign Kein Pneumothorax. Unknown every finding: not in the labeller's language",
        "plain0 Hernia. stated: hernia No mass. denied: mass "
        "Positive hernia Negative every other finding",
    ]


def test_a_report_past_the_limit_is_refused_by_its_row(tmp_path):
    texts = ["No effusion.", "No effusion. " * 12_000]
    pd.DataFrame({"image_id": ["a", "b"], "text": texts}).to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(InputError, match=r"row 3: a report of 155,999 .* limit of 100,000"):
        cxrgate.label_reports(tmp_path / "in.csv")


def test_the_policy_decides_a_hedge_but_never_a_doubtful_section(labeller):
    text = "COMPARISON: CT, with a nodule.\nPossible pneumonia."
    assert not_negative(labeller, text, "positive") == "nodule? pneumonia"
    assert not_negative(labeller, text, "negative") == "nodule?"


def test_every_finding_gets_the_same_four_assertions():
    rules = RuleReader(Lexicon.of(lexicon_files()))
    frames = {
        "There is {}.": "present",
        "No {}.": "absent",
        "{} is suspected.": "uncertain",
        "The {} has resolved.": "resolved",
    }
    assert set(rules.lexicon.findings) == {*DEFAULT_FINDINGS, *NIH.split(), "chest_drain"}
    for finding in rules.lexicon.findings:
        for frame, assertion in frames.items():
            claims = rules.read(Words.of(frame.format(finding.replace("_", " ")))).claims
            assert {(one.finding, one.assertion) for one in claims} == {(finding, assertion)}


def test_the_commands_take_an_exports_own_headings(tmp_path):
    sheet, out = tmp_path / "in.csv", tmp_path / "truth.csv"
    sheet.write_text("Acc. No.,Text,Body\n007,CHEST PA,Small left effusion.\n")
    columns = "--column", "image_id=Acc. No.", "--column", "text=Body"
    support.cxrgate("label", sheet, "--out", out, *columns)
    assert "007,effusion,1,model" in out.read_text()
    support.cxrgate("review", "draw", sheet, "--out", tmp_path / "sample.csv", *columns)
    assert "007,Small left effusion." in (tmp_path / "sample.csv").read_text()


def test_the_command_needs_no_model_and_gives_the_words_behind_each_label(tmp_path):
    text = "Small left effusion, no pneumothorax. Possible pneumonia. <script>"
    pd.DataFrame({"image_id": ["001"], "text": [text]}).to_csv(tmp_path / "in.csv", index=False)
    support.cxrgate("label", tmp_path / "in.csv", "--out", tmp_path / "truth.csv")
    truth = pd.read_csv(tmp_path / "truth.csv", dtype=str).set_index("finding")
    assert truth.loc["effusion"].tolist() == ["001", "1", "model"]
    evidence = pd.read_csv(tmp_path / "truth_evidence.csv")
    assert evidence[["words", "hedged"]].to_numpy().tolist() == [
        ["Small left effusion,", False],
        ["Possible pneumonia.", True],
    ]
    page = (tmp_path / "truth.html").read_text()
    assert '<mark class="insufficient">Possible pneumonia.' in page
    assert "<script" not in page


@pytest.mark.processes
def test_the_command_loads_no_library_that_a_skinny_install_lacks(tmp_path):
    (tmp_path / "in.csv").write_text("image_id,text\na,<p>Mass.</p>\n")
    code = f"""
import sys
sys.modules.update(dict.fromkeys("dvc matplotlib mlflow sklearn torch transformers".split()))
sys.argv = ["cxrgate", "label", {str(tmp_path / "in.csv")!r}, "--out", "truth.csv"]
from cxrgate.cli import main
main()
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
    assert "a,mass,1,model" in (tmp_path / "truth.csv").read_text()


def test_a_hospital_adds_terms_lookalikes_cues_and_findings(tmp_path):
    (lexicon := tmp_path / "ours.yaml").write_text("""
        findings:
          chest_drain: {terms: [ICD]}
          mass: {lookalikes: [mass screening]}
          Goitre: {terms: ["goit{re|er}"]}
          neck: {includes: [goitre]}
          other: {includes: [neck]}
        cues:
          absent: {before: [nix]}
    """)
    text = "Mass screening film. ICDs in situ. Goitre. Nix effusion."
    for words, expected in [(None, "effusion mass"), (lexicon, "chest_drain goitre neck other")]:
        truth = cxrgate.label_reports([text], lexicon=words)
        assert " ".join(truth.query("label == 1")["finding"]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("finding: {}", '"finding" is not a setting'),
        ("findings: {mass: {terms: ['{lump']}}", "findings.mass.terms.0: .* is no phrase"),
        ("findings: {efusion: {lookalikes: [joint]}}", 'always be negative.*"effusion"'),
        ("findings: {lesion: {includes: [mas]}}", '"mas" is not a finding'),
        ("findings: {mass: {pairs: [{signs: [big]}]}}", 'needs "signs" and "sites"'),
        (None, "no such lexicon"),
        (f"sites: ['{'{a|b|c}' * 20}']", "limit of 50,000 phrases"),
        (f"sites: ['{'{a}' * 21}']", "limit of 500 characters and 20 choices"),
        (f"sites: [{'a ' * 21}]", "over 20 words"),
        (f"findings: { {str(name): {} for name in range(501)} }", "past the limit of 500"),
    ],
)
def test_a_faulty_lexicon_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "ours.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        cxrgate.label_reports(["Mass."], lexicon=tmp_path / "ours.yaml")


def test_a_trained_labeller_takes_no_lexicon(tmp_path):
    with pytest.raises(InputError, match="has its own words"):
        cxrgate.label_reports(["Mass."], labeller=tmp_path, lexicon="ours.yaml")
