import textwrap
import unicodedata

import pytest

from cxrgate.labeller.synthetic import make_reports
from cxrgate.labeller.words import Words

BODY = "Small left effusion, 1.5 cm deep. No pneumothorax; the heart is enlarged."


def sentences(text):
    words = Words.of(text)
    return list(map(words.phrase, words.sentences))


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        textwrap.fill(BODY, 14).replace("\n", "\r\n"),
        BODY.replace(". No", ".No"),
        f"FINDINGS: {BODY}",
        f"Findings\n{BODY}",
        BODY.replace("No pneumothorax", "\nIMPRESSION:\n1. No pneumothorax"),
        f"INDICATION: rule out pneumonia\nFINDINGS: {BODY}",
        f"Clinical\nhistory: Fever. Known pneumonia. Comparison: none. Report: {BODY}",
        f"INDICATION: pneumonia? {BODY}",
        f"INDICATION: pneumonia\n{BODY}",
        f"Rule out pneumonia. {BODY}",
        f"FINDINGS: {BODY}\nHISTORY: Cough. Pneumonia.",
        f"Clinical Indication(s): 65 y.o. with pneumonia.\n\n{BODY}",
        f"Indication - known\tpneumonia, with\nfever.\n{BODY}",
        f"INDICATION: Cough.\n\nCOMPARISON: None.\n\n{BODY}\n\nIMPRESSION: None.",
        f"EXAM: Chest PA\nHISTORY: Cough\nCOMPARISON: None\n{BODY}",
        f"INDICATION\r\nKnown pneumonia.\r\nFINDINGS\r\n{BODY}",
    ],
)
def test_capitals_line_breaks_and_headings_change_no_word(text):
    expected = ["small left effusion , 1.5 cm deep .", "no pneumothorax ; the heart is enlarged ."]
    assert sentences(text) == sentences(text.upper()) == sentences(text.lower()) == expected


@pytest.mark.parametrize(
    "text",
    [
        "CHEST X-RAY\nHistory: cough.\n\nLarge pneumothorax.",
        "Since the previous exam: new large pneumothorax.",
        "New since the prior\nexamination\nis a large pneumothorax.",
        "Evaluate for pneumonia\nLarge pneumothorax",
    ],
)
def test_a_finding_is_not_lost_to_something_that_looks_like_a_heading(text):
    assert "large pneumothorax" in sentences(text)[-1]


def test_lines_without_full_stops_are_statements_unless_plainly_wrapped():
    text = "No evidence of\npneumothorax\nLarge effusion\n- mass"
    assert sentences(text) == ["no evidence of pneumothorax", "large effusion", "- mass"]


@pytest.mark.parametrize(
    "text",
    ["", " \n", "-", "FINDINGS: IMPRESSION:", "INDICATION: rule out pneumonia", "R/O TB.", "N/A"],
)
def test_a_report_without_findings_has_no_words(text):
    assert sentences(text) == []


def test_an_organs_heading_ends_the_preamble_and_is_kept():
    assert sentences("History: mass. Lost weight. Heart: enlarged.") == ["heart : enlarged ."]


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        ("Pneumonia can't be entirely excluded.", "pneumonia can ' t be entirely excluded ."),
        ("Large effusion, pneumonia cannot be excluded.", "pneumonia cannot be excluded ."),
        ("A mass, concerning for malignancy.", "concerning for malignancy ."),
        ("Effusion suggesting heart failure.", "suggesting heart failure ."),
        ("Basal opacity ?pneumonia", "? pneumonia"),
        ("Fever, evaluate for pneumonia.", "evaluate for pneumonia ."),
        ("Atelectasis vs. pneumonia.", "atelectasis vs . pneumonia ."),
        ("At T4 may be a nodule.", "at t4 may be a nodule ."),
        ("Nodule?", "nodule ?"),
        ("A suspicious nodule, new since May.", ""),
        ("Findings consistent with pneumonia.", ""),
    ],
)
def test_a_hedge_covers_only_what_is_in_doubt(text, doubted):
    words = Words.of(text)
    assert "".join(map(words.phrase, filter(words.is_hedged, words.clauses()))) == doubted


def test_a_span_comes_back_as_the_same_characters():
    for report in make_reports(100, seed=0):
        extents = [report.words.extent(segment.words) for segment in report.segments]
        assert extents == [(span.start, span.end) for span in report.spans]


def test_some_sentences_can_be_kept_alone():
    words = Words.of("One. Two words. And three more.")
    kept = words.only(words.sentences[::2])
    assert list(map(kept.phrase, kept.sentences)) == ["one .", "and three more ."]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_an_accented_word_is_one_word_however_it_is_saved(form):
    text = unicodedata.normalize(form, "Löffler syndrome.")
    assert sentences(text) == ["löffler syndrome ."]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Opacity in the carré\nNo effusion", 2),
        ("Clear. No mass\nRésumé: scar.", 3),
        ("No mass, per Dr Cortés. Large effusion.", 2),
        ("History: cough, per Dr Cortés. Large effusion.", 1),
    ],
)
def test_an_accent_moves_no_sentence_break(form, text, count):
    assert len(sentences(unicodedata.normalize(form, text))) == count
