"""`compare_versions`: which calls a new version changes, on films that nobody has labelled."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, NonNegativeInt

from cxrgate.data.details import with_usual_headings
from cxrgate.data.findings import canonical_names
from cxrgate.data.inputs import Columns, Layout, Words, film_ids, read_labels, refuse_repeated_films
from cxrgate.data.mix_ups import refuse_a_threshold_off_the_scale
from cxrgate.data.settings import Finding, parse_as
from cxrgate.data.sheets import Sheet, Table, table_source
from cxrgate.data.test_set import merged_labels
from cxrgate.errors import InputError, refuse_unknown
from cxrgate.metrics.subgroups import subgroups_of
from cxrgate.sampling.sample import DrawnSample, SampleRecord, film_frame, scores_by_finding

OLD, NEW = "old", "new"
UNCHANGED = "no call changed"


@dataclass(frozen=True)
class VersionChanges:
    """Two versions' calls on the same films.

    Attributes:
        films: A row for each film, with its ids and details.
        old: The old version's call on each of those, with a column for each finding.
        new: The new version's.
        truth: 1, 0 or NaN in the same layout, for any films that have been read.
    """

    films: pd.DataFrame
    old: pd.DataFrame
    new: pd.DataFrame
    truth: pd.DataFrame

    def counts(self) -> pd.DataFrame:
        """Count the calls that change in each direction, in all films and in each subgroup.

        With a truth, also count how many of those were read, and on how many the new one is right.
        """
        return pd.DataFrame(list(self._rows()))

    def changed(self) -> pd.DataFrame:
        """List each film and finding whose call changes, with the `new_call`."""
        calls = self.new.astype("Int8").where(self.new != self.old)
        long = calls.assign(image_id=self.films["image_id"]).melt(
            "image_id", var_name="finding", value_name="new_call"
        )
        return long.dropna().reset_index(drop=True)

    def draw_sample(self, reads: int, *, seed: int = 0) -> DrawnSample:
        """Choose films to read. Each kind of change gets as many as all unchanged films together.

        The unchanged ones give the sample weights for the whole hospital, and keep readers from
        knowing that a film is disputed.
        """
        strata = pd.Series(UNCHANGED, self.films.index, dtype="str")
        changes = {
            f"{finding} {change}": (self.new[finding] == call) & (self.old[finding] != call)
            for finding in self.new
            for change, call in (("newly called", True), ("no longer called", False))
        }
        # The rarest change comes last, and so keeps a film that has several.
        for name in sorted(changes, key=lambda name: (-changes[name].sum(), name)):
            strata[changes[name]] = name
        ids = self.films.filter(["image_id", "patient_id", "accession_number"])
        frame = ids.assign(
            stratum=strata, worth=1 / strata.map(strata.value_counts()), wave=0, number=0
        )
        seed = parse_as(NonNegativeInt, seed, origin="`seed`")
        return DrawnSample(frame, SampleRecord(findings=list(self.new.columns), seed=seed)).more(
            reads
        )

    def _rows(self) -> Iterator[dict[str, object]]:
        groups = [("", "all", np.ones(len(self.films), dtype=bool))]
        groups += [(own.variable, own.group, own.films) for own in subgroups_of(self.films)]
        for finding in self.new:
            for variable, group, films in groups:
                old, new, truth = (own[finding][films] for own in (self.old, self.new, self.truth))
                row: dict[str, object] = {"finding": finding, "variable": variable, "group": group}
                row |= {"films": len(old), "old_calls": old.sum(), "new_calls": new.sum()}
                for name, changed in (("gained", new & ~old), ("lost", old & ~new)):
                    row[name] = changed.sum()
                    if self.truth.notna().any(axis=None):
                        row[f"{name}_read"] = (changed & truth.notna()).sum()
                        row[f"{name}_rightly"] = (changed & (truth == new)).sum()
                yield row


def compare_versions(
    old: Table,
    new: Table,
    *,
    findings: Iterable[str],
    thresholds: Mapping[str, Mapping[str, float]] | None = None,
    images: Table | None = None,
    truth: Table | None = None,
    columns: Columns | None = None,
    label_words: Words | None = None,
) -> VersionChanges:
    """Say how many calls a new version of a model changes, in which direction and for whom.

    Args:
        old: The scores of the version in use.
        new: The new version's scores on the same films.
        findings: The findings to compare.
        thresholds: Under "old" and "new", each finding's threshold. A table of `predict` has its
            own.
        images: Patient ids, accession numbers and details such as sex, unless the scores have them.
        truth: Labels of any of the films, to count the changes that were right.
        columns: For any of our column names, the heading or headings that it has in your tables.
        label_words: What other words for labels mean: 1, 0, or None for unknown.

    Returns:
        An object whose `counts()` and `changed()` are tables, and whose `draw_sample(reads)`
        chooses films for radiologists to read.

    Raises:
        InputError: A table is faulty, a threshold is missing, or the versions scored other films.

    Examples:
        >>> old = pd.DataFrame({"image_id": list("abcd"), "mass": [0.1, 0.4, 0.6, 0.9]})
        >>> thresholds = {"old": {"mass": 0.5}, "new": {"mass": 0.3}}
        >>> changes = cxrgate.compare_versions(old, old, findings=["mass"], thresholds=thresholds)
        >>> changes.changed()
          image_id finding  new_call
        0        b    mass         1
    """
    layout, asked = Layout.of(columns, label_words), canonical_names(findings)
    stated = parse_as(
        dict[str, dict[Finding, FiniteFloat]], thresholds or {}, origin="`thresholds`"
    )
    refuse_unknown("`thresholds`", stated, "is no version", [OLD, NEW])
    if not asked:
        raise InputError("Give at least one of `findings`.")
    given = {"images": images, OLD: old, NEW: new, "truth": truth}
    sheets = {
        name: layout.open(table_source(table, name), "image_id")
        for name, table in given.items()
        if table is not None
    }
    layout.refuse_unused()
    labelled = sheets.pop("truth", None)
    films = film_frame(sheets[OLD], list(sheets.values()))
    ids = films["image_id"]
    # Films that only the new version scored are refused too.
    scores_by_finding(sheets[OLD], film_ids(sheets[NEW]).drop_duplicates(), asked, layout)
    calls = {}
    for version in (OLD, NEW):
        own = stated.get(version, {})
        refuse_unknown("`thresholds`", own, "is not among `findings`", asked)
        scores = scores_by_finding(sheets[version], ids, asked, layout)
        for finding in asked:
            if finding not in own:
                own[finding] = _threshold_in(sheets[version], finding, version)
            refuse_a_threshold_off_the_scale(version, finding, scores[finding], own[finding])
        calls[version] = pd.DataFrame({name: scores[name] >= own[name] for name in asked})
    for sheet in sheets.values():
        details = with_usual_headings(sheet).set_axis(pd.Index(film_ids(sheet)))
        details = details[~details.index.duplicated()].reindex(ids).set_axis(films.index)
        films = films.join(details.drop(columns=films.columns, errors="ignore"))
    return VersionChanges(films, calls[OLD], calls[NEW], _labels_of(labelled, ids, asked, layout))


def _threshold_in(sheet: Sheet, finding: str, version: str) -> float:
    """Read the threshold from a table of `predict`."""
    if {"finding", "threshold"} <= set(sheet.cells):
        found = sheet.where(sheet.terms("finding") == finding).numbers("threshold").unique()
        if len(found) == 1:
            return float(found[0])
    raise InputError(
        f"{sheet.path} has no single threshold for {finding}.\n"
        f'Give it with `thresholds`, under "{version}".'
    )


def _labels_of(
    sheet: Sheet | None, ids: "pd.Series[str]", findings: list[str], layout: Layout
) -> pd.DataFrame:
    if sheet is None:
        return pd.DataFrame(np.nan, ids.index, findings)
    rows, labels = read_labels(sheet, findings, layout)
    refuse_repeated_films(rows)
    rows.refuse(~film_ids(rows).isin(ids), "image_id", "was not scored", "Check the ids.")
    labels = labels.set_axis(pd.Index(film_ids(rows))).reindex(ids)
    return pd.DataFrame({finding: merged_labels(labels, finding) for finding in findings})
