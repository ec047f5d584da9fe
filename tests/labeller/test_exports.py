"""The form in which a report is exported changes no label, and its length only adds work."""

import html
import random
import re
import sys
import textwrap

import pandas as pd
import pytest

import cxrgate
from cxrgate.labeller.corpus import MAX_CHARACTERS
from cxrgate.labeller.labelling import label_batches
from cxrgate.labeller.markup import plain_text
from cxrgate.labeller.rules import BuiltInLabeller
from cxrgate.labeller.synthetic import make_reports

REPORTS = [report.text for report in make_reports(100, seed=0)]


def wrapped(text, draw):
    width = draw.randint(20, 80)
    lines = (textwrap.fill(line, width, break_on_hyphens=False) for line in text.split("\n"))
    return "\n".join(lines)


def spaced(text, draw):
    text = re.sub(" ", lambda _: draw.choice([" ", "  ", "\xa0", " \u200b"]), text)
    return text.replace("\n", draw.choice(["\r\n", " \n  ", "\n\n", "\r"]))


def as_html(text, draw):
    def styled(word):
        return draw.choice(["{}", "<b>{}</b>", '<span class="mass">{}</span>']).format(word[0])

    body = re.sub(r"[^\s]+", styled, html.escape(text)).replace("\n", "<br>")
    return f"<html><style>.mass {{}}</style><!-- hernia --><p>{body}</p></html>"


def as_rtf(text, draw):
    body = text.replace("\n", draw.choice([r"\par ", "\\line\n"]))
    return r"{\rtf1\ansi{\fonttbl{\f0 Mass Sans;}}\f0 " + body + "}"


def as_segments(text, draw):
    return "\r".join(f"OBX|1|TX|^CHEST||{line}||||||F" for line in text.split("\n"))


FORMS = {
    "wrapped": lambda text, draw: text,
    "spaced": spaced,
    "html": as_html,
    "escaped_html": lambda text, draw: html.escape(text.replace("\n", "<br>") + "<br>"),
    "rtf": as_rtf,
    "rtf_in_hl7": lambda text, draw: as_rtf(text, draw).replace("\\", "\\E\\"),
    "hl7": lambda text, draw: text.replace("\n", draw.choice(["\\.br\\", "\\X0D0A\\", "~"])),
    "hl7_segments": as_segments,
    "workbook": lambda text, draw: text.replace("\n", "_x000D_\n"),
    "backslashes": lambda text, draw: text.replace("\n", draw.choice([r"\n", r"\r\n"])),
}
# Each is repeated to make a long report.
PADDING = [
    *("\n", " ", "\r\n", " \n", "\f", ".", "?\n", "*", "a", "1.", "e\u0301", "[ ] ", "\\", "&"),
    *("Heart: ", "HISTORY: a\n", "FINDINGS\n", "\nADDENDUM: no mass", "No mass. ", "<b>", "<p>a"),
    *("no mass, ", "mass or ", "enlarged heart ", "\n- mass", "[x] yes [ ] no ", "OBX|1|||| a\r"),
]


@pytest.fixture(scope="module")
def plain_labels():
    return cxrgate.label_reports(REPORTS)


@pytest.mark.parametrize("form", FORMS)
def test_wrapping_spacing_and_markup_change_no_label(form, plain_labels):
    draw = random.Random(0)
    exported = [FORMS[form](wrapped(text, draw), draw) for text in REPORTS]
    assert set(plain_labels["label"].dropna()) == {0, 1}
    pd.testing.assert_frame_equal(cxrgate.label_reports(exported), plain_labels)


@pytest.mark.parametrize(
    ("exported", "expected"),
    [
        ("A nodule of <5 mm, and one of ~7 mm & more >", None),
        (r"PA \T\ lateral\.sp2\\H\Clear\N\ and/or \Z99\ ", "PA & lateral\n\nClear and/or \\Z99\\ "),
        ("<table><tr><td>Mass</td><td>No</td></tr></table>", "Mass\tNo"),
        ("<ul><li>a</li><li>b</li></ul>c", "- a\n\n- b\n\nc"),
        ("<p>There is <del>no</del> mass</p>", "There is  mass"),
        ('<input type="checkbox">Mass<input type="checkbox" checked>Edema', "[ ] Mass[x] Edema"),
        ("effu\u00adsion &amp; mass", "effusion & mass"),
        (r"{\rtf1 \u99999999 Mass}", ""),
    ],
)
def test_an_export_becomes_the_text_that_a_reader_sees(exported, expected):
    assert plain_text(exported) == (exported if expected is None else expected)


def lines_run(labeller, text):
    """Count the lines of Python that labelling runs, in libraries too."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        list(label_batches(labeller, pd.Series([plain_text(text)])))
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("seed", range(4))
def test_work_grows_no_faster_than_the_report(seed):
    draw, labeller = random.Random(seed), BuiltInLabeller()
    for padding in PADDING[seed::4]:
        opening, ending = draw.sample(REPORTS, 2)
        short, long = (
            lines_run(labeller, f"{opening} {padding * repeats}{ending}") for repeats in (150, 600)
        )
        assert long <= 5 * short, padding


def test_a_report_that_is_padded_to_the_limit_is_read_to_its_end():
    """A pattern's steps cannot be counted, but one that is quadratic takes minutes on these."""
    texts = [
        f"HISTORY: Cough.\nFINDINGS: Clear.{padding * (MAX_CHARACTERS // 2 - 50)}\n\nLeft effusion."
        for padding in PADDING
        if padding.isspace() or padding in ("a", "e\u0301")
    ]
    assert cxrgate.label_reports(texts).query("finding == 'effusion'")["label"].all(skipna=False)


def test_no_mixture_of_words_and_marks_is_an_error():
    draw = random.Random(0)
    pieces = [*PADDING, *re.findall(r"\S+ ", " ".join(REPORTS[:9])), *':-(|"[;,', r"{\rtf1 "]
    pieces += ["no change ", "in the ", "mother ", "was ", "prior ", "none", "non ", "\n"]
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 12))) for _ in range(1000)]
    assert cxrgate.label_reports(texts)["image_id"].nunique() == len(texts)
