"""What a designed sample saves, and how often it errs: `python -m benchmarks.sampling DATA`.

The scores are real: John Zech's DenseNet-121's on NIH's films, and those of Hua et al.'s models.
Each simulated hospital draws its patients from them with replacement, so the truth is known. The
reports are simulated, but for NIH's mined labels, which stand against Google's radiologists
(Majkowska et al. 2020). DATA holds predictions/ and labels/.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.data.test_set import Cases, Sample
from cxrgate.gates.verdict import Look
from cxrgate.metrics.figures import Figures
from cxrgate.report.text import markdown_table
from cxrgate.sampling.design import allocate, draw, stratify
from cxrgate.stats import NotEstimableError
from cxrgate.stats.estimates import wins_over

HOSPITALS, DRAWS_EACH, READS, WAVES = 50, 5, 400, 3
RANDOM_READS = (400, 800, 1600, 3200)
RARE = ("Cardiomegaly", "Edema", "Emphysema", "Fibrosis")
FILMS, PREVALENCE, SENSITIVITY, MIN_POSITIVES = 20_000, 0.02, 0.8, 50
# How far a good model is above each floor. At the limit, the floor is the true figure.
ROOM = {"auc": 0.1, "sensitivity": 0.2}
MARGIN = 0.05
# The share that they find, the share that they flag falsely, and how far their misses go with the
# model's, as a correlation.
REPORTS = {
    "Find 90%, flag 1%": (0.9, 0.01, 0),
    "Find 70%, flag 3%": (0.7, 0.03, 0),
    "Find 90%, and miss just what the model misses most": (0.9, 0.01, 1),
    "Find 70%, and tend to miss what the model misses": (0.7, 0.03, 0.6),
    "Find 70%, and miss just what the model misses most": (0.7, 0.03, 1),
}


@dataclass(frozen=True)
class Films:
    labels: np.ndarray
    scores: np.ndarray
    patients: np.ndarray | None = None
    """Without them, a hospital draws single films, so that 2% are positive."""
    reports: np.ndarray | None = None
    rival: np.ndarray | None = None

    def hospital(self, random, quality):
        if self.patients is None:
            share = np.where(self.labels, PREVALENCE, 1 - PREVALENCE)
            share = share / np.bincount(self.labels)[self.labels.astype(int)]
            rows, patients = random.choice(len(share), FILMS, p=share), np.arange(FILMS)
        else:
            sizes = np.bincount(self.patients)
            chosen = random.integers(len(sizes), size=len(sizes))
            patients = np.arange(len(chosen)).repeat(sizes[chosen])
            nth = np.arange(len(patients)) - (sizes[chosen].cumsum() - sizes[chosen])[patients]
            rows = np.argsort(self.patients)[(sizes.cumsum() - sizes)[chosen[patients]] + nth]
        labels, scores = self.labels[rows], self.scores[rows]
        reports = (
            self.reports[rows] if quality is None else reported(labels, scores, random, *quality)
        )
        return Films(
            labels, scores, patients, reports, None if self.rival is None else self.rival[rows]
        )

    def figures(self, rows, weights, threshold, look=1):
        patients = rows if self.patients is None else pd.factorize(self.patients[rows])[0]
        sample = Sample(rows, self.labels[rows], patients, weights)
        scores = {"model": self.scores[rows]}
        scores |= {} if self.rival is None else {"rival": self.rival[rows]}
        cases = Cases("finding", sample, scores, sample, {})
        return Figures(cases, "model", threshold, Look(number=look).alpha)


def reported(labels, scores, random, find, flag, correlation):
    reports, own = random.random(len(labels)) < flag, scores[labels]
    plainness = correlation * special.ndtri(wins_over(own, own) / len(own))
    plainness += np.sqrt(1 - correlation**2) * random.normal(size=len(own))
    reports[labels] = plainness > special.ndtri(1 - find)
    return reports


def measured(figures):
    measures = {name: lambda name=name: figures.estimate(name) for name in (*ROOM, "specificity")}
    if "rival" in figures.cases.scores:
        measures["gain"] = lambda: figures.auc_gain("rival")
    try:
        return {name: measure() for name, measure in measures.items()}
    except NotEstimableError:
        return {}


def designed_waves(hospital, random):
    """Yield, for each study of a hospital, the films and weights after each wave."""
    models = np.array([hospital.scores, *([] if hospital.rival is None else [hospital.rival])])
    strata = stratify({"finding": models}, {"finding": hospital.reports.astype(float)}, READS)
    sizes, shares = (own.reset_index(drop=True) for own in (strata.sizes, strata.shares))
    codes = pd.Series(strata.sizes.index.get_indexer(strata.names))
    totals = [allocate(sizes, shares, READS)]
    for wave in range(2, WAVES + 1):
        totals.append(allocate(sizes, shares, wave * READS, totals[-1]))
    for _ in range(DRAWS_EACH):
        is_drawn, waves = np.zeros(len(codes), dtype=bool), []
        for before, total in zip([0, *totals], totals, strict=False):
            left = np.flatnonzero(~is_drawn)
            is_drawn[left[draw(codes[left], total - before, hospital.patients[left], random)]] = (
                True
            )
            rows = np.flatnonzero(is_drawn)
            waves.append((rows, (sizes / total).to_numpy()[codes[rows]]))
        yield waves


def studies(source, quality, tally, *, at_random):
    """Add the outcome of each study to `tally`."""
    random, everyone = np.random.default_rng(0), np.arange(len(source.labels))
    threshold = float(np.quantile(source.scores[source.labels], 1 - SENSITIVITY))
    whole = source.figures(everyone, np.ones(len(everyone)), threshold)
    truth = {name: figure.value for name, figure in measured(whole).items()}

    def note(kind, looks):
        results = [measured(figures) for figures in looks]
        is_enough = looks[0].cases.labelled.counts()["patients_pos"] >= MIN_POSITIVES
        for name, true in truth.items():
            lows = [own[name].low if own else np.nan for own in results]
            tally[kind, name, "errs"].append(lows[0] > true)
            tally[kind, name, "errs over waves"].append(any(low > true for low in lows))
            if room := (ROOM | {"gain": MARGIN}).get(name):
                passes = [low > true - room for low in lows]
                tally[kind, name, "passes"].append(passes[0])
                tally[kind, name, "passes over waves"].append(any(passes))
                tally[kind, name, "passes by default"].append(passes[0] and is_enough)

    for _ in range(HOSPITALS):
        hospital = source.hospital(random, quality)
        for waves in designed_waves(hospital, random):
            looks = enumerate(waves, start=1)
            note("designed", [hospital.figures(*wave, threshold, look) for look, wave in looks])
            for reads in RANDOM_READS if at_random else ():
                rows = random.choice(len(hospital.labels), reads, replace=False)
                note(reads, [hospital.figures(rows, np.ones(reads), threshold)])


def real_sources(data):
    truth, scores = (
        pd.read_csv(data / f"predictions/chexnet_{name}.csv.gz", index_col="Image Index")
        for name in ("truth", "preds")
    )
    scores, patients = scores.loc[truth.index], pd.factorize(truth.index.str[:8])[0]
    rare = [
        Films(truth[name].to_numpy(bool), scores[f"prob_{name}"].to_numpy(), patients)
        for name in RARE
    ]
    read = pd.concat(map(pd.read_csv, sorted(data.glob("labels/nih_google/four_findings_*.csv"))))
    read = read.set_index("Image Index").filter(truth.index, axis="index")
    mined = [
        Films(
            (read[theirs] == "YES").to_numpy(),
            scores.loc[read.index, [f"prob_{name}" for name in ours]].max(axis=1).to_numpy(),
            reports=truth.loc[read.index, ours].any(axis=1).to_numpy(),
        )
        for theirs, ours in (
            ("Pneumothorax", ["Pneumothorax"]),
            ("Nodule or mass", ["Nodule", "Mass"]),
        )
    ]
    return rare, mined


def two_models(data):
    table = pd.read_csv(data / "predictions/cardiomegaly_four_models.csv.gz")
    table = table[table["group"] == "adults"]
    first, second = (table[f"trained_on_{name}"].to_numpy() for name in ("padchest", "vindr"))
    films = Films(table["cardiomegaly"].to_numpy(bool), first, rival=second)
    return [films, replace(films, scores=second, rival=first)]


def tallies(sources, quality, *, at_random=False):
    each = [defaultdict(list) for _ in sources]
    for source, tally in zip(sources, each, strict=True):
        studies(source, quality, tally, at_random=at_random)
    return each


def rate(each, *key):
    return float(np.mean([tally[key] for tally in each]))


def worth(each, baseline, metric):
    """Find the random reads that pass as often, between the numbers that were tried."""
    rates = [rate(baseline, reads, metric, "passes") for reads in RANDOM_READS]
    if (own := rate(each, "designed", metric, "passes")) > rates[-1]:
        return f"over {RANDOM_READS[-1]:,}"
    if own < rates[0]:
        return f"under {RANDOM_READS[0]:,}"
    return f"{round(np.exp(np.interp(own, rates, np.log(RANDOM_READS))), -2):,.0f}"


def both(each, kind, outcome):
    return " / ".join(f"{rate(each, kind, metric, outcome):.0%}" for metric in ROOM)


def errors(each, kind, outcome, metrics):
    """Give each rate over the findings, and in brackets that of the worst one."""
    return [
        f"{rate(each, kind, metric, outcome):.1%} "
        f"({max(rate([own], kind, metric, outcome) for own in each):.1%})"
        for metric in metrics
    ]


def one_model(data):
    rare, mined = real_sources(data)
    runs = {
        name: tallies(rare, quality, at_random=number == 0)
        for number, (name, quality) in enumerate(REPORTS.items())
    }
    simulated = next(iter(runs.values()))
    runs["NIH's mined labels"] = real = tallies(mined, None, at_random=True)
    outcomes = ("passes", "passes by default", "passes over waves")
    passes, errs = [], []
    for name, each in runs.items():
        saving = " / ".join(worth(each, real if each is real else simulated, own) for own in ROOM)
        passes.append([name, *(both(each, "designed", own) for own in outcomes), saving])
        errs.append([name, *errors(each, "designed", "errs over waves", [*ROOM, "specificity"])])
    for name, each in (("the four findings", simulated), ("Google's two", real)):
        for reads in (400, 1600):
            title = f"{reads:,} at random, of {name}"
            passes.append([title, *(both(each, reads, own) for own in outcomes[:2]), "", ""])
        errs.append([title, *errors(each, 1600, "errs", [*ROOM, "specificity"])])
    headings = ["Passes", "With 50 positives asked", "Within three waves", "Random reads as good"]
    print(markdown_table(["Reports", *headings], passes), end="\n\n", flush=True)
    print(markdown_table(["Reports", "AUC", "Sensitivity", "Specificity"], errs), end="\n\n")


def against_a_champion(data):
    def row(name, each, kind, erring):
        passes = f"{rate(each, kind, 'gain', 'passes'):.0%}"
        return [name, passes, *errors(each, kind, erring, ["gain"])]

    runs = {
        name: tallies(two_models(data), quality, at_random=number == 0)
        for number, (name, quality) in enumerate(list(REPORTS.items())[:4])
    }
    rows = [row(name, each, "designed", "errs over waves") for name, each in runs.items()]
    rows.append(row("1,600 at random", next(iter(runs.values())), 1600, "errs"))
    print(markdown_table(["Reports", "Passes", "Passes at the limit"], rows))


if __name__ == "__main__":
    one_model(Path(sys.argv[1]))
    against_a_champion(Path(sys.argv[1]))
