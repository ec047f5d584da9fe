from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from cxrgate import stats
from cxrgate.stats.anova import mean_square
from tests.stats.reference import (
    CASES,
    agree,
    answers_in,
    cases_in,
    difference,
    interval,
    ratings_in,
)

ROC = "asah clustered cut_point few identical one_positive perfect rare reversed_constant"
FROC = "clustered duplicates few identical no_normals paper_mass_row silent_and_blind ties"
ROC_CASES = [f"roc_{name}" for name in f"{ROC} three_models zero_ties".split()]
FROC_CASES = [f"froc_{name}" for name in f"{FROC} three_models two_findings worked_example".split()]
MRMC_CASES = [f"mrmc_{name}" for name in ("simulated", "thompson", "vandyke", "zanca")]
FIGURES = ("wAFROC", "wAFROC1", "AFROC", "AFROC1")
PUBLISHED = {"roc_asah", "mrmc_thompson", "mrmc_vandyke", "mrmc_zanca"}


@pytest.fixture
def folder(request, case):
    """Only the published cases ask for `shared`, so only they are skipped without it."""
    root = request.getfixturevalue("shared") / "statistics" if case in PUBLISHED else CASES
    return root / case


def findings_of(folder):
    answers = answers_in(folder)
    findings = cases_in(folder, answers["models"])
    assert {cases.finding for cases in findings} == answers["findings"].keys()
    return [(cases, answers["findings"][cases.finding]) for cases in findings]


def roc_analysis(cases, patients, *, cut):
    labels, scores = cases.labelled.labels, cases.scores
    each = {}
    for model in scores:
        auc = stats.delong(labels, scores[model], patients=patients)
        bounds = interval(auc if cut else stats.Estimate.symmetric(auc.value, auc.se))
        each[model] = {"auc": auc.value, "var": auc.se**2, "ci": bounds}
    pairs = {
        f"{a}-{b}": difference(
            stats.paired_delong(labels, scores[a], scores[b], patients=patients), "z"
        )
        for a, b in combinations(scores, 2)
    }
    return {"each": each, "pairs": pairs}


def dbm_analysis(pseudovalues, names, design):
    anova = stats.dbm(pseudovalues, design)
    return {
        "f": anova.f,
        "df1": anova.df[0],
        "df2": anova.df[1],
        "p": anova.p_value,
        "each": {
            name: {"fom": figure.value, "se": figure.se, "ci": interval(figure)}
            for name, figure in zip(names, anova.each, strict=True)
        },
        "pairs": {
            f"{names[a]}-{names[b]}": difference(gap, "t") for (a, b), gap in anova.pairs.items()
        },
    }


def folders_in(root):
    return {path.name for path in root.iterdir() if path.is_dir()}


def test_every_simulated_case_is_covered():
    assert folders_in(CASES) == {*ROC_CASES, *FROC_CASES, *MRMC_CASES} - PUBLISHED


def test_every_published_case_is_covered(shared):
    assert folders_in(shared / "statistics") - folders_in(CASES) == PUBLISHED


@pytest.mark.parametrize("case", ROC_CASES + FROC_CASES)
def test_roc_analysis_agrees_with_proc(folder, case):
    for cases, answers in findings_of(folder):
        counts = cases.labelled.counts()
        assert (counts["n_pos"], counts["n_neg"]) == (answers["n_pos"], answers["n_neg"])
        if answers["roc"] is None:
            with pytest.raises(stats.NotEstimableError):
                roc_analysis(cases, None, cut=True)
            continue
        agree(roc_analysis(cases, None, cut=True), answers["roc"])
        if "clustered" in case:
            # The reference for clustered variances doesn't cut its intervals to [0, 1].
            agree(roc_analysis(cases, cases.labelled.patients, cut=False), answers["roc_clustered"])


@pytest.mark.parametrize("case", FROC_CASES)
@pytest.mark.parametrize("figure", FIGURES)
def test_figures_of_merit_agree_with_rjafroc(folder, case, figure):
    for cases, answers in findings_of(folder):
        if answers[figure] is None:
            with pytest.raises(stats.NotEstimableError):
                stats.afroc(cases.marks["a"], figure.lower())
            continue
        each = [stats.afroc(marks, figure.lower()) for marks in cases.marks.values()]
        pseudovalues = np.array([[jackknife.pseudovalues] for jackknife in each])
        agree(dbm_analysis(pseudovalues, list(cases.marks), "FRRC"), answers[figure]["FRRC"])
        if len(each) == 2:
            gap = difference(stats.paired_jackknife(*each), "t")
            agree(gap, answers[figure]["FRRC"]["pairs"]["a-b"])
        if by_patient := answers[figure].get("patient_jackknife"):
            patients = cases.localisable.patients
            a, b = (stats.afroc(m, figure.lower(), patients=patients) for m in cases.marks.values())
            agree({"a": a.se, "b": b.se, "a-b": stats.paired_jackknife(a, b).se}, by_patient["se"])


@pytest.mark.parametrize("case", FROC_CASES)
def test_froc_curves_agree(folder, case):
    for cases, answers in findings_of(folder):
        for model, marks in cases.marks.items():
            thresholds, false_marks, found = (axis[1:] for axis in stats.froc_curve(marks))
            rates = 2.0 ** np.arange(-3, 3)
            ours = {
                "lesions_hit": np.isfinite(marks.lesion_scores).sum(),
                "false_marks": len(marks.false_scores),
                "llf_at_nlf": [stats.sensitivity_at(marks, rate).value for rate in rates],
                "curve": {"threshold": thresholds, "nlf": false_marks, "llf": found},
            }
            agree(ours, answers["froc"][model])


@pytest.mark.parametrize("case", MRMC_CASES)
def test_reader_studies_agree_with_rjafroc(folder, case):
    answers = answers_in(folder)
    lesions, films, marks = ratings_in(folder)

    def pseudovalues_of(modality, reader, figure):
        own = marks[(marks["modality"] == modality) & (marks["reader"] == reader)]
        false = own[own["lesion"] == 0]
        scores = lesions.merge(own, on=["film", "lesion"], how="left")["rating"].fillna(-np.inf)
        arrays = map(np.asarray, (lesions["film"], scores, false["film"], false["rating"]))
        weights = lesions["weight"].to_numpy()
        return stats.afroc(
            stats.Marks(films, *arrays), figure.lower(), weights=weights
        ).pseudovalues

    for figure in answers.keys() & set(FIGURES):
        expected = answers[figure]
        names = list(expected["fom"])
        values = np.array(
            [[pseudovalues_of(m, r, figure) for r in answers["readers"]] for m in names]
        )
        ours = {
            "fom": dict(zip(names, values.mean(axis=2), strict=True)),
            "mean_squares": {term: mean_square(values, term) for term in expected["mean_squares"]},
        } | {design: dbm_analysis(values, names, design) for design in ("FRRC", "RRFC", "RRRC")}
        agree(ours, expected, figure)
        if standalone := expected.get("m1_others_minus_r1_RRRC"):
            gap = difference(stats.readers_minus_standalone(values[0, 1:], values[0, 0]), "t")
            agree({key: gap[key] for key in ("diff", "t", "p", "ci")}, standalone)


def test_exact_intervals_agree():
    answers = answers_in(CASES / "roc_cut_point")["findings"]["pneumonia"]
    shares = pd.DataFrame(answers["cut_point"] | answers["readers"])
    for share in shares.loc[["sensitivity", "specificity"]].to_numpy().flat:
        agree(interval(stats.clopper_pearson(share["k"], share["n"])), share["exact"])
