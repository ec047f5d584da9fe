"""Checking a labeller on a sample, with made-up reports whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.errors import InputError
from cxrgate.labeller.review import precision_and_recall, score_sample, text_checksum
from tests import support

# Each text, how many reports have it, and whether a person would call it a mass.
KINDS = {
    "Large mass.": (30, 1),
    "Mass miniature film. Lungs clear.": (10, 0),
    "Possible mass.": (5, 1),
    "Small effusion.": (300, 0),
    "Lungs clear.": (1000, 0),
}
OPTIONS = ["--finding", "mass", "--finding", "Effusion", "--size", "120"]


@pytest.fixture
def reports(tmp_path):
    texts = [text for text, (count, _) in KINDS.items() for _ in range(count)]
    table = pd.DataFrame({"image_id": [f"{n:05}" for n in range(len(texts))], "text": texts})
    table.to_csv(tmp_path / "reports.csv", index=False)
    return tmp_path / "reports.csv"


@pytest.fixture
def sample(reports):
    support.cxrgate("review", "draw", reports, "--out", reports.with_name("sample.csv"), *OPTIONS)
    return reports.with_name("sample.csv")


def fill(sample, change=lambda sheet: sheet):
    sheet = pd.read_csv(sample, dtype=str)
    sheet["mass"] = [KINDS[text][1] for text in sheet["text"]]
    sheet["effusion"] = sheet["text"].str.contains("effusion").astype(int)
    change(sheet).to_csv(sample, index=False)


def test_the_sample_is_blind_and_rich_in_rare_and_doubtful_reports(sample):
    sheet = pd.read_csv(sample)
    assert list(sheet) == ["code", "image_id", "text", "mass", "effusion"]
    assert sheet[["mass", "effusion"]].isna().all(axis=None)
    counts = sheet["text"].value_counts()
    assert (len(sheet), counts["Possible mass."], counts["Lungs clear."]) == (120, 5, 36)


def test_the_figures_are_those_of_all_the_reports(sample):
    fill(sample)
    mass = score_sample(sample).findings["mass"]
    assert (mass.precision.estimate, mass.recall.estimate) == pytest.approx(
        (0.75, 30 / 35), abs=0.03
    )
    # 36 clear reports cannot show that the other 964 hide no mass.
    assert mass.recall.ci_low < 0.5
    assert str(mass.precision) in support.cxrgate("review", "score", sample)


def test_a_miss_counts_for_all_the_reports_that_it_stands_for(sample):
    def miss_one(sheet):
        sheet.loc[(sheet["text"] == "Lungs clear.").idxmax(), "effusion"] = 1
        return sheet

    fill(sample, miss_one)
    recall = score_sample(sample).findings["effusion"].recall
    assert recall.estimate == pytest.approx(300 / (300 + 1000 / 36))


def test_unread_reports_are_not_negative(sample):
    fill(sample, lambda sheet: sheet.assign(mass=sheet["mass"].mask(sheet["effusion"] == 1))[5:])
    mass, effusion = score_sample(sample).findings.values()
    assert (mass.recall, mass.reason) == (None, "strata with no report read: 1")
    assert (effusion.read, effusion.recall.estimate) == (115, 1)
    assert score_sample(sample).sampled == 115


def test_a_texts_mark_outlasts_other_ways_of_saving_it():
    assert (
        text_checksum("Caf\u00e9 au lait.\n")
        == text_checksum("Cafe\u0301 au lait.\r\n")
        != text_checksum("Tea.")
    )


def test_a_reader_who_wrote_only_the_ones_gets_no_figures(sample):
    fill(sample, lambda sheet: sheet.replace({"mass": {0: None}}))
    assert "write 0" in score_sample(sample).findings["mass"].reason


def test_ids_that_a_spreadsheet_took_for_numbers_lose_no_answer(sample):
    fill(sample)
    expected = score_sample(sample)
    fill(sample, lambda sheet: sheet.astype({"image_id": int}).sort_values("image_id"))
    assert score_sample(sample) == expected


def test_intervals_cover_the_truth_under_unequal_weights():
    random = np.random.default_rng(0)
    sizes, drawn = np.array([300, 200, 9500]), [40, 40, 60]
    shares, weights = np.array([0.85, 0.3, 0.005]), np.repeat(sizes / drawn, drawn)
    truths = shares[0], sizes[0] * shares[0] / (sizes @ shares)
    covered = []
    for _ in range(150):
        is_true = random.random(len(weights)) < np.repeat(shares, drawn)
        figures = precision_and_recall(np.arange(len(weights)) < drawn[0], is_true, weights)
        covered.append([a.ci_low <= b <= a.ci_high for a, b in zip(figures, truths, strict=True)])
    assert np.mean(covered, axis=0).min() > 0.9


def test_a_cohorts_own_labels_are_scored_and_a_change_is_counted(reports, sample):
    fill(sample)
    changed = score_sample(sample, cxrgate.label_reports(reports, hedged="positive"))
    assert (changed.relabelled, changed.findings["mass"].recall.estimate) == (5, 1)
    with pytest.raises(InputError, match="not this cohort's 1"):
        score_sample(sample, cxrgate.label_reports(["Mass."]))
    with pytest.raises(InputError, match="the labeller does not give"):
        score_sample(sample, cxrgate.label_reports(reports).query("finding != 'mass'"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.assign(mass="", effusion=""), "has not been filled in"),
        (lambda sheet: sheet.assign(mass="maybe"), "is not a label"),
        (lambda sheet: sheet.assign(code=sheet.index), "is not in the sample's key"),
        (lambda sheet: sheet.assign(code=sheet["code"].array[::-1]), "drawn with another text"),
        (lambda sheet: pd.concat([sheet, sheet[:1]]), "is listed twice"),
    ],
)
def test_a_faulty_sheet_is_refused(sample, change, message):
    fill(sample, change)
    with pytest.raises(InputError, match=message):
        score_sample(sample)


def test_a_faulty_request_is_refused_and_overwrites_nothing(reports, sample):
    other = ["--out", sample.with_name("other.csv")]
    for message, options in {
        "may hold someone's work": ["--out", sample],
        "must end in .csv": ["--out", sample.with_suffix(".xlsx")],
        "--size 3 is too few": [*other, "--size", "3"],
        'does not give "mas"': [*other, "--finding", "mas"],
    }.items():
        with pytest.raises(InputError, match=message):
            support.cxrgate("review", "draw", reports, *options)
    for name in ("sample.csv", "sample_key.csv"):
        with pytest.raises(InputError, match="belongs to a review's sample"):
            cxrgate.label_reports(reports, out=sample.with_name(name))
    with pytest.raises(InputError, match="cannot be weighted"):
        score_sample(reports)
