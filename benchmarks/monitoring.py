"""False alarms, delays and speed of `cxrgate.monitor`, on a DenseNet-121's real scores.

    python benchmarks/monitoring.py DATA [alarms|delays|speed] [YEARS]

DATA holds `predictions/` and `labels/nih/`. Adults are drawn with replacement, with all their
films, scores, views, ages and labels. NIH gives no dates or sites, so those are simulated, with
weekends and holidays. The years skip the reading of tables, which would take most of their time.
"""

import re
import resource
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy import special, stats

from cxrgate.data.findings import canonical_name
from cxrgate.monitoring.films import LABEL, SCORE, TAG, Films, age_bands
from cxrgate.monitoring.watch import watch

FILMS_A_WEEK = 200
START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
CHANGE_WEEK = 26
YEAR_END = START + 52 * 7 * DAY
LABELLED = ["effusion", "cardiomegaly", "nodule"]
SITES = {"Main": 0.6, "Annex": 0.25, "Clinic": 0.15}
# England's in 2024, with a closure from Christmas Day to the Sunday after it.
HOLIDAYS = [101, 329, 401, 506, 527, 826, 1225, 1226, 1227]
# The shares of a working day's films. The clinic has none on a day off.
DAY_OFF, AROUND_CHRISTMAS = 0.4, 0.6


class Hospital:
    """NIH's patients, arriving at a steady rate."""

    def __init__(self, data: Path) -> None:
        scores, truth, details = (
            pd.read_csv(data / name, index_col="Image Index")
            for name in (
                "predictions/chexnet_preds.csv.gz",
                "predictions/chexnet_truth.csv.gz",
                "labels/nih/Data_Entry_2017_v2020.csv.gz",
            )
        )
        scores = scores.rename(columns=lambda name: SCORE + canonical_name(name[5:])).sort_index()
        labels = truth.rename(columns=canonical_name)[LABELLED].add_prefix(LABEL).astype(float)
        details[TAG + "view"] = details["View Position"]
        details[TAG + "age"] = age_bands(details["Patient Age"].astype("str"))
        films = scores.join(labels).join(details.filter(like=TAG))
        self.films = films[films[TAG + "age"] != "under 18"]
        _, self.first, self.count = np.unique(
            self.films.index.str[:8], return_index=True, return_counts=True
        )
        self.thresholds = {name.removeprefix(SCORE): scores[name].quantile(0.85) for name in scores}

    def patients(self, random: np.random.Generator, count: int, most_films: int) -> pd.DataFrame:
        drawn = random.integers(len(self.first), size=count)
        counts = self.count[drawn].clip(None, most_films)
        patient = np.arange(count).repeat(counts)
        rows = (
            self.first[drawn][patient]
            + np.arange(len(patient))
            - (counts.cumsum() - counts)[patient]
        )
        ids = random.integers(2**62) + np.array([patient, np.arange(len(rows))])
        films = self.films.iloc[rows].reset_index(drop=True)
        films[TAG + "site"] = random.choice(list(SITES), count, p=list(SITES.values()))[patient]
        return films.assign(patient_id=ids[0], film=ids[1], image_id=ids[1], time=pd.NaT)

    def weeks(self, random: np.random.Generator, weeks: int, design: "Design") -> pd.DataFrame:
        # Patients have been coming for years, so some return in the very first week.
        earlier = 156 if design.days_between else 0
        # Days off take about a fifth of the films away again.
        rate = 1.25 * FILMS_A_WEEK / self.count.clip(None, design.most_films).mean()
        films = self.patients(random, round(rate * (weeks + earlier)), design.most_films)
        patient = films["patient_id"].factorize()[0]
        days = random.uniform(-7 * earlier, 7 * weeks, patient.max() + 1)[patient]
        gaps = pd.Series(design.days_between * random.lognormal(0, 1.5, len(films)))
        days += gaps.groupby(patient).cumsum() - gaps
        films = films.assign(time=START + days * DAY)[(days >= 0) & (days < 7 * weeks)]
        return films.sort_values("time", kind="stable", ignore_index=True)

    def year(self, seed: int, design: "Design") -> tuple[Films, Films]:
        random = np.random.default_rng(seed)
        films = self.weeks(random, design.silent_weeks + 52, design)
        films["time"] -= 7 * design.silent_weeks * DAY
        films = films[random.random(len(films)) < chance_of_coming(films, design)]
        before, after = films[films["time"] < START], films[films["time"] >= START].copy()
        if not design.silent_weeks:
            before = self.patients(random, design.reference_patients, design.most_films)
            before = before.drop(columns=TAG + "site")
        is_unread = random.random(len(after)) > design.labelled
        after.loc[is_unread, [LABEL + name for name in LABELLED]] = np.nan
        return Films(before, self.thresholds), Films(after.reset_index(drop=True), {})


def chance_of_coming(films: pd.DataFrame, design: "Design") -> np.ndarray:
    """Thin the films on days off, and around Christmas."""
    times = films["time"].dt
    day = 100 * times.month + times.day
    is_off = (times.day_of_week > 4) | day.isin(HOLIDAYS)
    chance = np.where(is_off, DAY_OFF * (films[TAG + "site"] != "Clinic"), 1.0)
    chance *= np.where((day >= 1221) | (day <= 103), AROUND_CHRISTMAS, 1)
    return np.where(design.wards_never_rest & (films[TAG + "view"] == "AP"), 1, chance)


@dataclass(frozen=True)
class Design:
    days_between: float = 0
    """The median gap between a patient's films."""
    most_films: int = 1000
    reference_patients: int = 1000
    silent_weeks: int = 0
    labelled: float = 1
    """The share of the recent films that get labels, at random."""
    wards_never_rest: bool = False
    """Whether days off spare the AP films, so that holidays change the mix of patients."""


DESIGNS = {
    "one film a patient": Design(most_films=1),
    "all of a patient's films at once": Design(),
    "patients return": Design(days_between=5),
    "patients return, silent run of 13 weeks": Design(days_between=5, silent_weeks=13),
    "patients return, reference of 200": Design(days_between=5, reference_patients=200),
    "patients return, a third labelled": Design(days_between=5, labelled=1 / 3),
    "silent run, days off spare AP films": Design(5, silent_weeks=13, wards_never_rest=True),
}


def false_alarms(hospital: Hospital, years: int) -> None:
    """Count the years that are not all clear, whether for an alarm or for labels set aside."""
    for name, design in DESIGNS.items():
        alarmed, naive = [], 0
        for seed in range(years):
            before, after = hospital.year(1000 + seed, design)
            report = watch(before, after, budget=0.05, until=YEAR_END)
            if not report.all_clear:
                alarmed.append([*report.alarms["signal"], "labels set aside"][0])
            naive += seed < 50 and weekly_ks_alarms(before.table, after.table)
        interval = stats.binomtest(len(alarmed), years).proportion_ci()
        print(
            f"{name}: {len(alarmed)} of {years} years alarm ({interval.low:.1%} to "
            f"{interval.high:.1%}); weekly KS tests, {naive} of {min(years, 50)}. {alarmed[:8]}",
            flush=True,
        )


def weekly_ks_alarms(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """The usual practice, on a single finding."""
    weeks = after[SCORE + "effusion"].groupby((after["time"] - START) // (7 * DAY))
    known = before[SCORE + "effusion"]
    return any(stats.ks_2samp(known, week, method="asymp").pvalue < 0.05 for _, week in weeks)


def shift(columns: list[str], by: float):
    def change(before, after, late, random):
        after.loc[late, columns] = special.expit(special.logit(after.loc[late, columns]) + by)

    return change


def more_ap_views(before, after, late, random):
    for films, share in ((before, 0.12), (after, np.where(late, 0.5, 0.12))):
        films[TAG + "view"] = np.where(random.random(len(films)) < share, "AP", "PA")


def blind_to_effusion(before, after, late, random):
    after.loc[late, LABEL + "effusion"] = random.permutation(after.loc[late, LABEL + "effusion"])


def children_arrive(before, after, late, random):
    after.loc[late & (random.random(len(after)) < 0.1), TAG + "age"] = "under 18"


def lose(share: float, site: str | None = None):
    def change(before, after, late, random):
        lost = late & (random.random(len(after)) < share)
        # The monitor leaves out a film that has no time.
        after.loc[lost & (after[TAG + "site"] == site) if site else lost, "time"] = pd.NaT

    return change


def days_to_catch_a_dead_feed(year: tuple[Films, Films], died: pd.Timestamp) -> float:
    before, after = year
    dead = after.where(after.table["time"] < died)
    alarms = watch(before, dead, budget=0.05, until=died + 28 * DAY).alarms
    return (alarms.query("topic == 'Feed' and time > @died")["time"].min() - died) / DAY


def delays(hospital: Hospital, years: int) -> None:
    changes = {
        "every logit +0.5": (shift(list(hospital.films.filter(like=SCORE)), 0.5), "score|calls"),
        "effusion's logit +0.5": (shift([SCORE + "effusion"], 0.5), "effusion"),
        "effusion's logit -0.5": (shift([SCORE + "effusion"], -0.5), "effusion"),
        "AP views from 12% to 50%": (more_ap_views, "view"),
        "effusion's AUC to 0.5": (blind_to_effusion, "effusion (AUC|sensitivity)"),
        "a tenth are children": (children_arrive, "under 18"),
        "four films in five are lost": (lose(0.8), "film count"),
        "the clinic stops": (lose(1, "Clinic"), "Clinic"),
    }
    onset = START + 7 * CHANGE_WEEK * DAY
    for name, design in list(DESIGNS.items())[:4]:
        weeks, days = {what: [] for what in changes}, []
        for seed in range(years):
            year = hospital.year(10_000 + seed, design)
            days.append(days_to_catch_a_dead_feed(year, onset + (seed % 7 + 0.5) * DAY))
            for what, (change, signals) in changes.items():
                before, after = (replace(films, table=films.table.copy()) for films in year)
                late = after.table["time"] >= onset
                change(before.table, after.table, late, np.random.default_rng(seed))
                alarms = watch(before, after, budget=0.05, until=YEAR_END).alarms
                caught = [
                    time
                    for time, signal in alarms[["time", "signal"]].to_numpy()
                    if time >= onset and re.search(signals, signal)
                ]
                weeks[what].append(np.ceil((min(caught) - onset) / (7 * DAY)) if caught else np.inf)
        print(f"{name}: a dead feed, at most {np.max(days):g} days. Median and most weeks:")
        for what, found in weeks.items():
            print(f"  {what}: {np.median(found):g}, {max(found):g}", flush=True)


def speed(hospital: Hospital) -> None:
    """Time the whole command, in a process of its own."""
    random = np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        for name, count in {"reference": 3600, "recent": 1_000_000}.items():
            films = hospital.patients(random, count // 3, 1000)[:count]
            times = START + np.sort(random.integers(365 * 86400, size=count)) * np.timedelta64(
                1, "s"
            )
            films = films.drop(columns=["time", *films.filter(like=LABEL)])
            films = films.rename(columns=lambda name: name.split(":")[-1])
            films = films.drop(columns="film")
            films = films.assign(time=times) if name == "recent" else films
            csv.write_csv(
                pa.Table.from_pandas(films, preserve_index=False), f"{scratch}/{name}.csv"
            )
        findings = [f"--finding={name}" for name in hospital.thresholds]
        command = ["monitor", "recent.csv", "--reference=reference.csv", "--out=out", *findings]
        command.append(f"--until={YEAR_END:%Y-%m-%d}")
        started = time.monotonic()
        subprocess.run(
            [sys.executable, "-c", "from cxrgate.cli import main; main()", *command],
            cwd=scratch,
            check=False,
        )
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(
            f"A million films: {used.ru_utime + used.ru_stime:.0f} CPU s, "
            f"{time.monotonic() - started:.0f} s, {used.ru_maxrss / 2**20:.2f} GiB"
        )


if __name__ == "__main__":
    nih, parts = Hospital(Path(sys.argv[1])), sys.argv[2:3] or ["alarms", "delays", "speed"]
    count = int(sys.argv[3]) if len(sys.argv) > 3 else None
    if "alarms" in parts:
        false_alarms(nih, count or 200)
    if "delays" in parts:
        delays(nih, count or 7)
    if "speed" in parts:
        speed(nih)
