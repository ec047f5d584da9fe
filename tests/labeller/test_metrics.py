import numpy as np
import pytest
from sklearn import metrics

from cxrgate.labeller.corpus import Report, Segment
from cxrgate.labeller.metrics import (
    align,
    evaluate,
    figures_of,
    macro,
    overlap_groups,
    schema_counts,
    schema_figures,
    window_diff,
)
from cxrgate.labeller.records import LabellerManifest


def cut(text, *labels):
    """Take "ab cde" as two segments of the words a to e."""
    ranges = [range(ord(part[0]) - 97, ord(part[-1]) - 96) for part in text.split()]
    return [
        Segment(words, frozenset(own))
        for words, own in zip(ranges, labels or [""] * 9, strict=False)
    ]


@pytest.mark.parametrize(
    ("true", "predicted", "kind", "counts"),
    [
        ("y", "z", "INC", {"y": "MIS", "z": "SPU"}),
        ("xyz", "xy", "SUB", {"x": "COR", "y": "COR", "z": "MIS"}),
        ("xy", "xyz", "SUP", {"x": "COR", "y": "COR", "z": "SPU"}),
        ("xy", "xz", "PAR", {"x": "COR", "y": "MIS", "z": "SPU"}),
    ],
)
def test_the_papers_table_8(true, predicted, kind, counts):
    (match,) = align(cut("abc", true), cut("abc", predicted))
    assert (match.kind, match.counts) == (kind, counts)


@pytest.mark.parametrize(
    ("true", "predicted", "kind", "score"),
    [
        ("abcde", "abcd", "PAR", 0.5),
        ("abcde", "ab cde", "SUB", 0.75),
        ("abcde", "ab cd e", "SUB", 0.5),
        ("ab cde", "abcde", "SUP", 0.75),
    ],
)
def test_the_papers_table_9(true, predicted, kind, score):
    (group,) = overlap_groups(cut(true), cut(predicted))
    assert (group.kind, group.score) == (kind, score)


def test_each_schema_is_as_strict_as_the_paper_says():
    true = cut("ab cd efg j", "x", "xy", "z", "x")
    predicted = cut("ab cd ef g hi", "x", "x", "z", "", "y")
    figures = {
        schema: schema_figures(np.array(counts))
        for schema, counts in schema_counts(true, predicted).items()
    }
    assert {schema: (one["precision"], one["recall"]) for schema, one in figures.items()} == {
        "exact": (2 / 5, 2 / 4),
        "strict": (1 / 5, 1 / 4),
        "type": (3 / 4, 3 / 5),
        "partial": (3.5 / 5, 2.75 / 4),
    }


def test_a_prediction_goes_to_the_segment_that_it_overlaps_most():
    matches = align(cut("ab cde", "x", "y"), cut("bcd", "y"))
    assert [match.kind for match in matches] == ["INC", "COR"]


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [("abcd efgh", 0), ("abcde fgh", 2 / 6), ("abcdefgh", 2 / 6), ("ab cdefgh", 4 / 6)],
)
def test_window_diff_counts_the_windows_that_disagree(predicted, expected):
    assert window_diff(cut("abcd efgh"), cut(predicted), 8) == pytest.approx(expected)


def test_the_figures_agree_with_scikit_learn():
    true, called = np.random.default_rng(0).random((2, 200, 3)) < 0.3
    called[:, 2] = False
    counts = np.eye(4)[2 * true + called].sum(axis=0)
    first = {name: values[0] for name, values in figures_of(counts).items()}
    measures = metrics.precision_score, metrics.recall_score, metrics.f1_score
    expected = [one(true[:, 0], called[:, 0]) for one in (*measures, metrics.matthews_corrcoef)]
    assert list(first.values()) == pytest.approx(expected)
    assert macro(counts, "f1") == pytest.approx(metrics.f1_score(true, called, average="macro"))


def test_reports_are_grouped_by_their_share_of_unseen_segments():
    def mass(text):
        return Report(text=text, labels={"mass": True, "normal": False})

    reports = [mass("Mass. Clear."), mass("Mass. Scar."), mass("Lump. Scar.")]
    calls = [{"mass"}, {"mass", "normal"}, set()]
    predicted = [
        [Segment(words, frozenset(called)) for words in report.words.sentences]
        for report, called in zip(reports, calls, strict=True)
    ]
    manifest = LabellerManifest(
        network={},
        labels=["mass", "normal"],
        thresholds={"mass": 0.5, "normal": 0.5},
        hedged="unknown",
        weights_sha256="",
        notice=None,
        lexicon=None,
        english=True,
    )
    figures = evaluate(reports, predicted, manifest, headline=[], development=reports[:1])
    f1 = figures.query("metric == 'f1'").set_index(["label", "level"])["estimate"]
    assert f1["macro"].to_dict() == {
        "report": 0.8,
        "unseen_0_to_25": 1,
        "unseen_50_to_75": 1,
        "unseen_75_to_100": 0,
    }
    assert f1["findings_macro", "report"] == 0.8
    assert np.isnan(f1["non_findings_macro", "report"])
