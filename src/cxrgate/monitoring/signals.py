"""The signals that are compared with the reference: scores, calls, refusals, tags and accuracy.

The reference alone decides which there are, so that later films cannot change the limits.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from cxrgate.data.details import group_key
from cxrgate.metrics.subgroups import AGE_BANDS
from cxrgate.monitoring.films import LABEL, REPORT_LABEL, SCORE, TAG, Films
from cxrgate.monitoring.scan import Visits, is_first
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray

# A group is named only if it has this many patients, here as in the dossier.
FEWEST_PATIENTS_NAMED = 10
MOST_GROUPS = 12
FEWEST_PATIENTS_WITH_A_LABEL = 30
FEWEST_NEGATIVES_IN_A_WEEK = 5
NOT_STATED = "not stated"
LABEL_KINDS = {LABEL: "", REPORT_LABEL: " by report labels"}
SCORE_WEIGHT = 8
# Late labels have a window judged again and again, which raises its false alarms about tenfold.
LOOKS_AT_LABELS = 10
# How many standard errors a group must stand out by, to be named as the place of a change.
STANDS_OUT = 3.5


@dataclass(frozen=True)
class Stream:
    """Films, with the week of each as a number from 0."""

    table: pd.DataFrame
    findings: list[str]
    weeks: IntArray
    timed: bool
    """Whether the reference has times, and so shows how returning patients differ."""

    @cached_property
    def patients(self) -> IntArray:
        codes, ids = self.table["patient_id"].factorize()
        return np.where((ids == "")[codes], len(ids) + np.arange(len(codes)), codes)

    @cached_property
    def visits(self) -> Visits:
        return Visits.of(self.patients, self.weeks)

    @cached_property
    def unscored(self) -> BoolArray:
        return np.any([np.isnan(self.column(SCORE + name)) for name in self.findings], axis=0)

    @cached_property
    def groups(self) -> dict[str, pd.Categorical]:
        """Each tag's values, spelled one way. A film has none if it lacks a score or the column."""
        groups = {}
        for tag in Films(self.table, {}).named(TAG):
            codes, texts = self.table[TAG + tag].mask(self.unscored).factorize()
            keys, names = pd.Index([group_key(text) or NOT_STATED for text in texts]).factorize()
            codes = np.append(keys, -1)[codes]
            groups[tag] = pd.Categorical.from_codes(codes, pd.Index(names))
        return groups

    def spelled(self, tag: str, group: str) -> str:
        """Spell a group as its first film does."""
        texts = self.table[TAG + tag].dropna().unique()
        return next((text for text in texts if group_key(text) == group), group)

    def column(self, name: str) -> FloatArray:
        if name not in self.table:
            return np.full(len(self.table), np.nan)
        return self.table[name].to_numpy("float64")

    def count_patients(self, films: BoolArray) -> int:
        return len(np.unique(self.patients[films]))

    def count_labelled(self, column: str) -> tuple[int, int]:
        """Count the positive and the negative patients who have a score."""
        labels = np.where(self.unscored, np.nan, self.column(column))
        return self.count_patients(labels == 1), self.count_patients(labels == 0)

    def cuts(self, finding: str, thresholds: Mapping[str, float]) -> tuple[float, float]:
        """Give the median score, and the threshold or else the start of the top tenth."""
        known = self.column(SCORE + finding)[~self.unscored]
        median, top = np.nextafter(np.quantile(known, [0.5, 0.9]), np.inf)
        return median, thresholds.get(finding, top)

    def large_groups(
        self, tag: str, films: BoolArray | slice = slice(None), most: int = MOST_GROUPS
    ) -> list[str]:
        """List a tag's groups that have enough patients to be named, largest first."""
        groups = pd.Series(self.groups[tag][films])
        sizes = pd.Series(self.patients[films]).groupby(groups).nunique()
        return list(sizes[sizes >= FEWEST_PATIENTS_NAMED].nlargest(most).index)


@dataclass(frozen=True)
class Signal:
    """A mean over films that is watched, and how it is tested."""

    name: str
    topic: str
    values: Callable[[Stream], FloatArray]
    """A number for each film, or NaN where the film says nothing of this."""
    is_share: bool = True
    is_logit: bool = False
    directions: tuple[int, ...] = (1, -1)
    weight: float = 1
    """Its part of the budget in each direction, beside the other signals'."""
    looks: int = 1
    variance_factor: float = 1
    tag: str | None = None

    def shown(self, value: FloatArray) -> FloatArray:
        """Put a mean back on the scale of the scores."""
        return special.expit(value) if self.is_logit else value


def signals_of(reference: Stream, thresholds: Mapping[str, float]) -> list[Signal]:
    """List every signal that the reference can support."""
    films = Films(reference.table, thresholds)
    signals: list[Signal] = []
    for finding in reference.findings:
        signals += _of_scores(reference, finding, thresholds)
    signals.append(
        Signal(
            "refusals", "Films", lambda films: films.unscored.astype(np.float64), directions=(1,)
        )
    )
    if not np.isnan(reference.column("unfamiliar")).all():
        marks = partial(Stream.column, name="unfamiliar")
        signals.append(Signal("unfamiliar films", "Films", marks, directions=(1,)))
    for tag in reference.groups:
        signals += _of_tag(reference, tag)
    for kind in LABEL_KINDS:
        for finding in films.named(kind):
            signals += _of_labels(reference, finding, kind, thresholds.get(finding))
    return signals


def _of_scores(
    reference: Stream, finding: str, thresholds: Mapping[str, float]
) -> Iterator[Signal]:
    known = reference.column(SCORE + finding)[~reference.unscored]
    ends = known.min(), known.max()
    is_probability = bool(ends[0] >= 0 and ends[1] <= 1)
    margin = ends[1] - ends[0] or 1

    def scores(films: Stream) -> FloatArray:
        values = films.column(SCORE + finding)
        if is_probability:
            return special.logit(values.clip(1e-6, 1 - 1e-6))
        # So that one wild value cannot hide a shift, by swelling the variance.
        return values.clip(ends[0] - margin, ends[1] + margin)

    yield Signal(f"{finding} score", "Scores", scores, False, is_probability, weight=SCORE_WEIGHT)
    # Even with no threshold, since a mean alone would miss scores that spread out or collapse.
    name = "calls" if finding in thresholds else "high scores"
    _, threshold = reference.cuts(finding, thresholds)
    yield Signal(f"{finding} {name}", "Calls", partial(_calls, finding, threshold))


def _calls(finding: str, threshold: float, films: Stream) -> FloatArray:
    return np.heaviside(films.column(SCORE + finding) - threshold, 1)


def _of_tag(reference: Stream, tag: str) -> Iterator[Signal]:
    """Watch each group for a rise. Where one falls, another rises."""

    def among(groups: list[str], films: Stream, *, inside: bool) -> FloatArray:
        if tag not in films.groups:
            return np.full(len(films.table), np.nan)
        values = films.groups[tag]
        belongs = values.categories.isin(groups) == inside
        return np.append(belongs, np.nan)[values.codes]

    if (large := reference.large_groups(tag)) == [NOT_STATED]:
        return
    if tag == "age":
        # Every band by name, since the one that matters most is one that the reference lacks.
        shares = {band: partial(among, [band], inside=True) for band in (*AGE_BANDS, NOT_STATED)}
    else:
        shares = {group: partial(among, [group], inside=True) for group in large}
        shares["any other"] = partial(among, large, inside=False)
    for group, values in shares.items():
        yield Signal(
            f"{tag}: {reference.spelled(tag, group)}", "Films", values, directions=(1,), tag=tag
        )


def _of_labels(
    reference: Stream, finding: str, kind: str, threshold: float | None
) -> Iterator[Signal]:
    positives, negatives = reference.count_labelled(kind + finding)
    if min(positives, negatives) < FEWEST_PATIENTS_WITH_A_LABEL:
        return
    signal = partial(Signal, topic="Labels", directions=(-1,), looks=LOOKS_AT_LABELS)
    yield signal(
        f"{finding} AUC{LABEL_KINDS[kind]}",
        values=partial(_placements, finding, kind),
        is_share=False,
        # The negatives' share of DeLong's variance.
        variance_factor=1 + positives / negatives,
    )
    if threshold is not None:

        def found(films: Stream) -> FloatArray:
            is_positive = films.column(kind + finding) == 1
            return np.where(is_positive, _calls(finding, threshold, films), np.nan)

        yield signal(f"{finding} sensitivity{LABEL_KINDS[kind]}", values=found)


def _placements(finding: str, kind: str, films: Stream) -> FloatArray:
    """Give each positive film the share of its week's negatives that it outscores.

    Their mean is the AUC, and a shift of all the scores leaves it as it is.
    """
    scores, visits = films.column(SCORE + finding), films.visits
    labels = np.where(np.isnan(scores), np.nan, films.column(kind + finding))
    counted = is_first(visits.patient)[visits.of_film] | films.timed
    # Returning negatives score higher, so they stand in only where a week has too few new ones.
    new = np.bincount(films.weeks, counted & (labels == 0))
    counted |= new[films.weeks] < FEWEST_NEGATIVES_IN_A_WEEK
    negatives, positives = np.flatnonzero((labels == 0) & counted), np.flatnonzero(labels == 1)
    # Sorted by this, the films are in order of week, and then of score.
    span = len(scores) + 1
    places = films.weeks * span + np.unique(scores, return_inverse=True)[1]
    negatives = negatives[np.argsort(places[negatives])]
    of_film = visits.of_film[negatives]
    visits_before = np.append(0, (1 / np.bincount(of_film)[of_film]).cumsum())

    def below(limits: IntArray) -> FloatArray:
        return visits_before[np.searchsorted(places[negatives], limits)]

    own, week = places[positives], films.weeks[positives] * span
    in_week = below(week + span) - below(week)
    outscored = (below(own) + below(own + 1)) / 2 - below(week)
    enough = in_week.round() >= FEWEST_NEGATIVES_IN_A_WEEK
    placements = np.full(len(scores), np.nan)
    placements[positives[enough]] = outscored[enough] / in_week[enough]
    return placements


def place_of_change(
    signal: Signal, before: Stream, after: Stream, window: BoolArray, sign: int
) -> str:
    """Name the group that moved further than the others, if one clearly did."""
    then, now = signal.values(before), np.where(window, signal.values(after), np.nan)
    everyone = np.ones(len(then), bool)
    variance = max(_by_patient(after, now, window).var(), np.nanvar(then), 1e-9)

    def change(old: BoolArray, new: BoolArray) -> tuple[float, float]:
        means = _by_patient(after, now, new), _by_patient(before, then, old)
        if len(means[1]) < FEWEST_PATIENTS_NAMED:
            means = means[0], _by_patient(before, then, everyone)
        if len(means[0]) < FEWEST_PATIENTS_NAMED:
            return 0, np.inf
        return means[0].mean() - means[1].mean(), 1 / len(means[0]) + 1 / len(means[1])

    best, name = STANDS_OUT, ""
    for tag in sorted(after.groups.keys() - {signal.tag}):
        for group in after.large_groups(tag, window):
            new = np.asarray(after.groups[tag] == group)
            old = np.asarray(before.groups[tag] == group) if tag in before.groups else ~everyone
            (inside, error), (outside, other_error) = change(old, new), change(~old, ~new)
            spread = np.sqrt(variance * (error + other_error))
            if (contrast := sign * (inside - outside) / spread) > best:
                best, name = contrast, f"{tag}: {after.spelled(tag, group)}"
    return name


def _by_patient(films: Stream, values: FloatArray, chosen: BoolArray) -> FloatArray:
    chosen = chosen & ~np.isnan(values)
    patients = films.patients[chosen]
    counts = np.bincount(patients)
    return np.bincount(patients, values[chosen])[counts > 0] / counts[counts > 0]
