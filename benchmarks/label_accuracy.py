"""Score the built-in labeller beside a trained one: `python -m benchmarks.label_accuracy NEGBIO`.

Run `dvc repro` in pipelines/openi first. NEGBIO is negbio_14_labels.csv, which is Peng et al.'s
reading of Open-i's coding as NIH's findings. Another pipeline's folder may follow it.

A labeller finds what it labels positive, so a label that it leaves unknown is not found. The
targets are for each labeller's own hedge policy. Nothing may be chosen by these figures.
"""

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import cxrgate
from cxrgate.data.findings import canonical_name
from cxrgate.datasets.settings import HedgePolicy
from cxrgate.labeller.api import label_texts, open_labeller
from cxrgate.labeller.config import LabellerConfig
from cxrgate.labeller.corpus import Report
from cxrgate.labeller.labelling import TextLabeller
from cxrgate.labeller.markup import plain_text
from cxrgate.labeller.metrics import ConfusionCounts, figures_of, macro, resampled
from cxrgate.labeller.sources import numbered_reports

OTHER_STYLES = Path(__file__).with_name("other_styles.yaml")
HARD_REPORTS = Path(__file__).with_name("hard_reports.yaml")
RULES, TRAINED = "built in", "trained"

type Labels = pd.DataFrame
"""A row for each report and a column for each finding: 1, 0, or NaN for unknown."""


def labels_from(
    labeller: TextLabeller, texts: pd.Series, hedged: HedgePolicy | None = None
) -> Labels:
    truth = label_texts(texts, labeller, hedged, None).astype({"image_id": str, "finding": str})
    wide = truth.pivot(index="image_id", columns="finding", values="label")
    return wide.loc[texts.index, labeller.traits.known].astype(float)


def counts_of(truth: Labels, given: Labels) -> ConfusionCounts:
    cell = 2 * truth.to_numpy(float) + (given.loc[truth.index, truth.columns] == 1).to_numpy()
    return (cell[..., None] == np.arange(4)).astype(float)


def with_interval(values: np.ndarray) -> str:
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return f"{values[0]:.3f} [{low:.3f}, {high:.3f}]"


def show_averages(
    truth: Labels, given: Mapping[str, Labels], groups: Mapping[str, Sequence[str]]
) -> None:
    """Every labeller is scored on the same resamples, so that the difference is paired."""
    given = {**given, "always positive": pd.DataFrame(1, truth.index, truth.columns)}
    for group, findings in groups.items():
        own = truth[list(findings)]
        print(f"\nMacro F1 over {group} ({(own == 1).any().sum()} with positives)")
        scores = {
            name: macro(resampled(counts_of(own, labels)), "f1")
            for name, labels in given.items()
            if set(findings) <= set(labels)
        }
        if {RULES, TRAINED} <= scores.keys():
            scores[f"{TRAINED} - {RULES}"] = scores[TRAINED] - scores[RULES]
        for name, values in scores.items():
            print(f"  {name:28}{with_interval(values)}")


def show_findings(truth: Labels, given: Mapping[str, Labels]) -> None:
    table = pd.DataFrame({("positives", ""): (truth == 1).sum()})
    for name in (RULES, TRAINED):
        known = truth.columns.intersection(given[name].columns)
        figures = figures_of(counts_of(truth[known], given[name]).sum(axis=0))
        for metric in ("precision", "recall", "f1"):
            table[name, metric] = pd.Series(figures[metric], known)
        left_unknown = given[name].loc[truth.index, known].isna() & (truth[known] == 1)
        table[name, "positives left unknown"] = left_unknown.sum()
    print(f"\n{table.round(2).to_string()}")


def show_errors(truth: Labels, given: Mapping[str, Labels], styles: pd.Series) -> None:
    """Count wrong and unknown labels apart. For a finding left open, 1 and 0 are wrong."""
    given = {**given, "always negative": pd.DataFrame(0.0, truth.index, truth.columns)}
    for name, labels in given.items():
        own = truth[truth.columns.intersection(labels.columns)]
        calls = labels.loc[own.index, own.columns]
        cells = {
            "labels": own.notna() | own.isna(),
            "wrong": calls.notna() & (calls != own),
            "unknown": calls.isna() & own.notna(),
        }
        table = pd.DataFrame({kind: mask.sum(axis=1) for kind, mask in cells.items()})
        table = table.assign(reports=1, reports_wrong=table["wrong"] > 0).groupby(styles).sum()
        table.loc["all"] = table.sum()
        print(f"\n{name}, over {len(own.columns)} findings\n{table.to_string()}")


def read_written(path: Path) -> tuple[pd.DataFrame, Labels]:
    written = YAML(typ="safe").load(path)
    reports = pd.DataFrame(written["reports"]).rename(index=str)
    truth = pd.DataFrame(0.0, reports.index, written["findings"])
    for name, report in zip(reports.index, written["reports"], strict=True):
        truth.loc[name] = np.nan if report.get("silent") else 0
        for key, label in {"present": 1, "absent": 0, "uncertain": np.nan}.items():
            truth.loc[name, report.get(key, [])] = label
    return reports, truth


def score_hard_reports(trained: TextLabeller) -> None:
    reports, truth = read_written(HARD_REPORTS)
    labellers = {RULES: open_labeller(None, None), TRAINED: trained}
    texts = reports["text"].map(plain_text)
    given = {name: labels_from(labeller, texts, "unknown") for name, labeller in labellers.items()}
    print(f"\n# {len(truth)} model-written reports of the kinds that exports hold")
    show_errors(truth, given, reports["style"])


def score_openi(
    reports: Mapping[str, Report], negbio: Path, trained: TextLabeller, headline: Sequence[str]
) -> None:
    texts = pd.Series({name: report.text for name, report in reports.items()})
    cxrgate.label_reports({"a": "A first call also imports and parses."})
    started = time.process_time()
    cxrgate.label_reports(texts)
    print(f"The built-in labeller: {len(texts) / (time.process_time() - started):,.0f} a second")

    rules = open_labeller(None, None)
    given = {
        RULES: labels_from(rules, texts),
        f"{RULES}, hedges positive": labels_from(rules, texts, "positive"),
        TRAINED: labels_from(trained, texts),
    }
    truth = pd.DataFrame([report.labels for report in reports.values()], texts.index, dtype=float)
    truth = truth.dropna(how="all")
    print(f"\n# Open-i, through our mapping: {len(truth)} coded reports of {len(texts)}")
    show_averages(truth, given, {"the headline": headline, "all learned": trained.traits.known})
    show_findings(truth, given)
    show_errors(truth[list(headline)], given, pd.Series("the headline", truth.index))
    for name, labels in given.items():
        print(f"{name}: {labels.isna().sum(axis=None):,} of {labels.size:,} labels are unknown")

    theirs = pd.read_csv(negbio, index_col="filename").drop(columns="normal")
    theirs = theirs.rename(columns=canonical_name).filter(truth.index, axis="index")
    print(f"\n# Open-i, through NegBio's mapping: the {len(theirs)} of those that it lists")
    show_averages(theirs, given, _all_and_learned(theirs, trained))
    show_findings(theirs, given)


def score_other_styles(path: Path, trained: TextLabeller) -> None:
    """These reports tell hedges apart, so both labellers are asked to leave a hedge unknown."""
    reports, truth = read_written(path)
    labellers = {RULES: open_labeller(None, None), TRAINED: trained}
    given = {
        name: labels_from(labeller, reports["text"], "unknown")
        for name, labeller in labellers.items()
    }

    print(f"\n# {len(truth)} model-written reports, with their hedged findings left out")
    groups = _all_and_learned(truth, trained)
    show_averages(truth, given, groups)
    show_findings(truth, given)
    for name, labels in given.items():
        own, shared = truth[labels.columns.intersection(truth.columns)], truth[groups["learned"]]
        calls = labels[own.columns]
        print(
            f"\n{name}: hedges left unknown: {(own.isna() & calls.isna()).sum(axis=None)} of "
            f"{own.isna().sum(axis=None)}. Positives called negative: "
            f"{((own == 1) & (calls == 0)).sum(axis=None)} of {(own == 1).sum(axis=None)}."
        )
        for style, rows in shared.groupby(reports["style"]):
            pooled = figures_of(counts_of(rows, labels).sum(axis=(0, 1)))["f1"]
            print(f"  {style}: {len(rows)} reports, micro F1 {pooled:.2f} over the learned")


def _all_and_learned(truth: Labels, trained: TextLabeller) -> dict[str, list[str]]:
    learned = [name for name in truth.columns if name in trained.traits.known]
    return {"all": list(truth.columns), "learned": learned}


def main(negbio: str, pipeline: str = "pipelines/openi") -> None:
    folder = Path(pipeline)
    config = LabellerConfig.load(folder / "params.yaml")
    source = config.corpus.within(folder).sources["openi"]
    assert source.path
    test = {
        f"CXR{number}": report
        for number, report in numbered_reports(source.path, source, config.labels).items()
        if report.split == "test" and report.words
    }
    trained = open_labeller(folder / "outputs/labeller", None)
    score_openi(test, Path(negbio), trained, config.headline)
    score_other_styles(OTHER_STYLES, trained)
    score_hard_reports(trained)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
