"""`draw_sample`, and the `DrawnSample` that it gives: the films to read, in one wave or several."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from cxrgate.data.files import Record
from cxrgate.data.findings import can_supply, canonical_names, sources_of
from cxrgate.data.inputs import (
    Columns,
    Layout,
    Words,
    film_ids,
    patients_by_film,
    read_labels,
    read_scores,
    refuse_repeated_films,
)
from cxrgate.data.settings import parse_as
from cxrgate.data.sheets import Sheet, Table, table_source, write_sheet
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import is_among, load_table, save_table
from cxrgate.data.test_set import merged_labels
from cxrgate.errors import InputError
from cxrgate.sampling.design import AT_RANDOM, Stratification, allocate, draw, stratify
from cxrgate.stats.estimates import FloatArray

log = logging.getLogger(__name__)

RECORD_FILE, FRAME_FILE, FILMS_FILE = "sample.json", "frame.parquet", "sample.csv"
ACCESSION = "accession_number"


class SampleRecord(Record):
    format_version: Literal[1] = 1
    findings: list[str]
    seed: int
    readers: tuple[str, ...] = ()


@dataclass(frozen=True)
class DrawnSample:
    """The films that were drawn from a hospital's, and all that is needed to draw more.

    Attributes:
        frame: A row for each of the hospital's films, with its stratum. A film that was drawn has
            its wave, and its number in the order of the draw. The others have 0 for both.
        record: The findings, the seed and the readers.
    """

    frame: pd.DataFrame
    record: SampleRecord

    @property
    def films(self) -> pd.DataFrame:
        """Each film drawn: image_id, stratum, its `chance` of being drawn, weight and wave."""
        drawn = self.frame[self.frame["wave"] > 0].sort_values("number")
        weight = drawn["stratum"].map(self._strata.sizes / drawn["stratum"].value_counts())
        named = drawn.filter(["image_id", "patient_id", ACCESSION, "stratum"])
        films = named.assign(chance=1 / weight, weight=weight, wave=drawn["wave"])
        return films.reset_index(drop=True)

    @property
    def waves(self) -> int:
        return int(self.frame["wave"].max())

    @property
    def is_random(self) -> bool:
        """Whether every film had the same chance."""
        return bool((self.frame["stratum"] == AT_RANDOM).all())

    def strata(self) -> pd.DataFrame:
        """Give each stratum's films, how many were drawn, and how many each of those stands for."""
        sizes, drawn = self._strata.sizes, self._drawn
        table = pd.DataFrame({"films": sizes, "drawn": drawn, "weight": sizes / drawn})
        return table.rename_axis("stratum").reset_index()

    def more(self, reads: int) -> Self:
        """Draw a further wave. The result has every wave's films, with weights for them together.

        No label has a say in which films come next, so the weights stay exact.
        """
        reads = parse_as(PositiveInt, reads, origin="`reads`")
        frame, strata, before = self.frame.copy(), self._strata, self._drawn
        left = np.flatnonzero(frame["wave"] == 0)
        if not len(left):
            raise InputError(f"All {len(frame):,} films have been drawn. Score more films.")
        total = before.sum() + reads
        counts = allocate(strata.sizes, strata.shares, total, before if self.waves else None)
        patients = pd.factorize(frame.get("patient_id", frame["image_id"]))[0]
        random = np.random.default_rng([self.record.seed, self.waves])
        chosen = left[draw(strata.names.iloc[left], counts - before, patients[left], random)]
        rows = frame.index[chosen]
        frame.loc[rows, "wave"] = self.waves + 1
        frame.loc[rows, "number"] = before.sum() + 1 + np.arange(len(chosen))
        return replace(self, frame=frame)

    def save(self, folder: Path) -> None:
        """Write the record last, so that a folder that has it is whole."""
        save_table(self.frame, folder / FRAME_FILE)
        write_sheet(self.films, folder / FILMS_FILE)
        self.record.save(folder / RECORD_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        for name in (RECORD_FILE, FRAME_FILE):
            if not (folder / name).is_file():
                raise InputError(
                    f"{folder} has no {name}. Give the folder that `cxrgate sample draw` wrote."
                )
        return cls(load_table(folder / FRAME_FILE), SampleRecord.load(folder / RECORD_FILE))

    @property
    def _strata(self) -> Stratification:
        return Stratification(self.frame["stratum"], self.frame["worth"].to_numpy())

    @property
    def _drawn(self) -> "pd.Series[int]":
        return (self.frame["wave"] > 0).astype(int).groupby(self.frame["stratum"]).sum()


type Drawn = DrawnSample | Table


def draw_sample(
    scores: Table | Mapping[str, Table],
    *,
    findings: Iterable[str],
    reads: int,
    reports: Table | None = None,
    images: Table | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    label_words: Words | None = None,
) -> DrawnSample:
    """Choose the films that tell most about a model for so many reads by a radiologist.

    Args:
        scores: A model's scores on all of the hospital's films, or several models' by name.
        findings: The findings that will be judged.
        reads: How many films to draw.
        reports: Labels read from the films' reports, in any layout that `truth` may have. Without
            useful ones, the sample is a random one.
        images: Patient ids and accession numbers, unless another table has them.
        seed: The same seed and tables give the same films, in whatever order the rows are.
        columns: For any of our column names, the heading or headings that it has in your tables.
        label_words: What other words for labels mean: 1, 0, or None for unknown.

    Returns:
        The sample, to give to `check` or `evaluate`. Its `films` have the columns image_id,
        stratum and weight, and `more(reads)` draws a further wave.

    Raises:
        InputError: A table is faulty, or the reads are too few for the strata.

    Examples:
        >>> scores = pd.DataFrame({"image_id": range(1000), "mass": np.linspace(0, 1, 1000)})
        >>> reports = scores.assign(mass=scores["mass"] > 0.98)
        >>> sample = cxrgate.draw_sample(scores, findings=["mass"], reads=50, reports=reports)
        >>> sample.strata()[["stratum", "films", "drawn"]]
                    stratum  films  drawn
        0     mass reported     20     15
        1  nothing reported    980     35
    """
    layout, asked = Layout.of(columns, label_words), list(canonical_names(findings))
    reads = parse_as(PositiveInt, reads, origin="`reads`")
    record = SampleRecord(findings=asked, seed=parse_as(NonNegativeInt, seed, origin="`seed`"))
    by_model = scores if isinstance(scores, Mapping) else {"model": scores}
    if not (asked and by_model):
        raise InputError("Give at least one of `findings`, and one table of `scores`.")
    scored = [
        layout.open(table_source(table, f"{model} scores"), "image_id")
        for model, table in by_model.items()
    ]
    described, reported = (
        None if table is None else layout.open(table_source(table, name), "image_id")
        for name, table in (("images", images), ("reports", reports))
    )
    layout.refuse_unused()
    frame = film_frame(scored[0], [sheet for sheet in (described, reported, *scored) if sheet])
    ids = frame["image_id"]
    per_model = [scores_by_finding(sheet, ids, asked, layout) for sheet in scored]
    strata = stratify(
        {finding: np.array([own[finding] for own in per_model]) for finding in asked},
        _reported(reported, ids, asked, layout) if reported else {},
        reads,
    )
    frame = frame.assign(stratum=strata.names, worth=strata.worth, wave=0, number=0)
    sample = DrawnSample(frame, record).more(reads)
    if sample.is_random:
        why = "These reports would save few reads" if reported else "There are no reports"
        log.warning(f"{why}, so a random sample is about as good as any, and one was drawn.")
    return sample


def films_of(sample: Drawn | None) -> Table | None:
    return sample.films if isinstance(sample, DrawnSample) else sample


def film_frame(scores: Sheet, sheets: Sequence[Sheet]) -> pd.DataFrame:
    """List the scored films, with the details of the first table that has each."""
    ids = film_ids(scores).drop_duplicates().sort_values(ignore_index=True)
    frame = pd.DataFrame({"image_id": ids})
    for column in ("patient_id", ACCESSION):
        if sheet := next((sheet for sheet in sheets if column in sheet.cells), None):
            _refuse_absent(sheet, ids, f"{column} for")
            if column == ACCESSION:
                details = sheet.names(column).groupby(film_ids(sheet)).first()
            else:
                details = patients_by_film(sheet)
            frame[column] = ids.map(details)
    return frame


def scores_by_finding(
    sheet: Sheet, ids: "pd.Series[str]", findings: Sequence[str], layout: Layout
) -> dict[str, FloatArray]:
    long = read_scores(sheet, findings, layout)
    wide = long.pivot(index="image_id", columns="finding", values="score").reindex(ids)
    if len(lacking := wide.index[wide.isna().any(axis="columns")]):
        raise InputError(
            f'{sheet.path} lacks a score for {len(lacking):,} films, such as "{lacking[0]}".\n'
            "Have each model score every film for every finding."
        )
    return {
        finding: wide[list(sources_of(finding, wide.columns))].to_numpy(np.float64).max(axis=1)
        for finding in findings
    }


def _reported(
    sheet: Sheet, ids: "pd.Series[str]", findings: Sequence[str], layout: Layout
) -> dict[str, FloatArray]:
    """Give 1, 0 or, for a film with no report or an unclear one, NaN."""
    rows, labels = read_labels(sheet, findings, layout)
    refuse_repeated_films(rows)
    listed = film_ids(rows)
    if not is_among(ids, listed).any() or mismatch_cause(ids[~is_among(ids, listed)], listed):
        _refuse_absent(rows, ids, "report for")
    labels, reported = labels.set_axis(pd.Index(listed)).reindex(ids), {}
    for finding in findings:
        if not can_supply(finding, labels.columns):
            log.warning(f"{sheet.path} has no labels for {finding}, which will need more reads.")
            continue
        reported[finding] = merged_labels(labels, finding)
    return reported


def _refuse_absent(sheet: Sheet, ids: "pd.Series[str]", what: str) -> None:
    listed = film_ids(sheet)
    if not (absent := ids[~is_among(ids, listed)]).empty:
        raise InputError(
            f"{sheet.path} has no {what} {len(absent):,} of the {len(ids):,} scored films, "
            f'such as "{absent.iloc[0]}".\n{mismatch_cause(absent, listed) or "Add them."}'
        )
