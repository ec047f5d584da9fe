"""Gather prediction tables, ours or a vendor's, into one row per film."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data.details import group_keys, spell_details, with_usual_headings
from cxrgate.data.findings import canonical_name, parts_of
from cxrgate.data.inputs import SCORE_PREFIXES, Layout, film_ids, findings_in, score_columns
from cxrgate.data.sheets import MISSING, NamedFrame, Sheet, TableSource
from cxrgate.errors import InputError
from cxrgate.imaging.faults import OUR_OWN_OUTPUT
from cxrgate.metrics.subgroups import groups_in

log = logging.getLogger(__name__)

TAGS = ("view", "manufacturer", "site", "age")
SCORE, LABEL, REPORT_LABEL, TAG, TWICE = "score:", "label:", "report_label:", "tag:", "twice:"
"""How the columns of a table of films start."""
REFUSED = "rejected.csv"
LABEL_IDS = ("sop_instance_uid", "accession_number", "study_instance_uid", "image_id")
CARRIED = ("model_version", "reason", "sha256", *LABEL_IDS[:-1])
SURE_IDS = ["sha256", "sop_instance_uid"]
"""They say better than a name which film it is, and the last says it best."""
UTC_OFFSET = r"([:T ]\d{2,6}(\.\d+)?|^\d{8}) ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
# A dummy that is no day of the calendar, or a time of day alone.
NO_DATE = r"(0000|9999)[-/.\d].*|\d\d?:\d\d(:\d\d)?(\.\d+)?|\d{6}\.\d+"
# Programs write 0001, 1899, 1900, 1970 or 1980 for no date.
EARLIEST_DATE = pd.Timestamp("1990-01-01")
# Rounding and another processor move a score by less.
SAME_SCORE = 0.01


@dataclass(frozen=True)
class Films:
    """One row per film, in order of time, and any thresholds that came with the scores."""

    table: pd.DataFrame
    thresholds: Mapping[str, float]

    @classmethod
    def read(
        cls,
        sources: Iterable[TableSource],
        findings: Sequence[str],
        tags: Sequence[str],
        layout: Layout,
        *,
        needs_time: bool,
        versions: Sequence[str] = (),
    ) -> Self:
        """Read tables, and folders of `predict`. With no `findings`, take a long table's own."""
        parts, stated = [], []
        for source in sources:
            for sheet, numbers in _sheets_in(source, findings, layout):
                own = scored_by(sheet.cells, versions)
                if others := len(sheet.cells) - len(own):
                    log.warning(
                        f"{sheet.path}: {others:,} rows are another model's, and are left out."
                    )
                kept = replace(sheet, cells=own)
                films = _described(kept, tags, needs_time=needs_time)
                parts.append(_with_scores(films, kept, numbers, findings, layout))
                stated += _thresholds_in(kept, findings)
        # Before repeats go, since a challenger scores the same films as its champion.
        refuse_several_versions(parts, versions)
        return cls(each_film_once(parts), one_threshold_each(stated))

    @property
    def versions(self) -> frozenset[str]:
        """The model versions that the films name."""
        return frozenset(self.table.get("model_version", pd.Series()).dropna().unique())

    def named(self, prefix: str) -> list[str]:
        """List the findings or tags that have a column of this kind."""
        columns = map(str, self.table.columns)
        return [name.removeprefix(prefix) for name in columns if name.startswith(prefix)]

    def where(self, rows: "pd.Series[bool]") -> Self:
        return self if rows.all() else replace(self, table=self.table[rows].reset_index(drop=True))


def scored_by(rows: pd.DataFrame, versions: Sequence[str]) -> pd.DataFrame:
    """Keep the rows of these versions, and those that name none."""
    if not versions or "model_version" not in rows:
        return rows
    return rows[rows["model_version"].fillna("").isin(["", *versions])]


def refuse_several_versions(tables: Iterable[pd.DataFrame], chosen: Sequence[str]) -> None:
    """Refuse to mix two models' scores. The `chosen` versions are one model's names."""
    named = sorted({name for table in tables for name in Films(table, {}).versions})
    if len(named) > 1 and not chosen:
        raise InputError(
            f"The films were scored by {len(named)} versions: {', '.join(named)}.\n"
            "Name the one to watch with `versions`, and give a reference that it scored."
        )


def one_threshold_each(stated: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Map each finding to its threshold, and refuse one that has two."""
    thresholds: dict[str, float] = {}
    for finding, threshold in stated:
        if not np.isclose(first := thresholds.setdefault(finding, threshold), threshold, atol=1e-3):
            raise InputError(
                f"The tables give {finding} two thresholds, {first:g} and {threshold:g}, as two "
                "versions of a model would.\nWatch each in its own folder, with its own reference."
            )
    return thresholds


def identities(table: pd.DataFrame) -> pd.DataFrame:
    """Tell films apart. Exports reuse names like IM0001, so a bare name holds for its day only."""
    is_bare = (table["film"] == table["image_id"]) & (table["patient_id"] == "")
    is_bare &= table.filter(SURE_IDS).isna().all(axis="columns")
    return table[["film", "patient_id"]].assign(day=table["time"].dt.normalize().where(is_bare))


def each_film_once(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the earliest row of each film, and mark those that came again with another score.

    A refusal gives way to a later score.
    """
    table = pd.concat(tables, ignore_index=True)
    film, scores = _numbered(table), table.filter(regex=f"^{SCORE}")
    repeats = scores[film.duplicated(keep=False)].groupby(film)
    for column, differs in (repeats.max() - repeats.min() > SAME_SCORE).items():
        if differs.any():
            marks = TWICE + str(column).removeprefix(SCORE)
            table.loc[film.isin(differs.index[differs]), marks] = 1.0
    for marks in table.filter(regex=f"^{TWICE}").columns:
        table[marks] = table[marks].groupby(film).transform("max")
    order = table[["time"]].assign(film=film, unscored=scores.isna().all(axis="columns"))
    kept = order.sort_values(["unscored", "time"], kind="stable").drop_duplicates("film")
    return table.loc[kept.sort_values("time", kind="stable").index].reset_index(drop=True)


def _numbered(table: pd.DataFrame) -> "pd.Series[int]":
    keys = identities(table)
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup()


def _sheets_in(
    source: TableSource, findings: Sequence[str], layout: Layout
) -> list[tuple[Sheet, pd.DataFrame]]:
    opened = [_open(table, findings, layout) for table in _tables_in(source)]
    is_folder = isinstance(source, Path) and source.is_dir()
    if is_folder and all(sheet.cells.empty for sheet, _ in opened):
        raise InputError(
            f"{source} lists no film, scored or refused, so the run that wrote it did not finish.\n"
            "Run `cxrgate predict` on those films again."
        )
    return [(_without_our_own_output(sheet), numbers) for sheet, numbers in opened]


def _without_our_own_output(sheet: Sheet) -> Sheet:
    """Drop our own results, which may come back with a study and are neither films nor refusals."""
    return sheet.where(sheet.text("reason") != OUR_OWN_OUTPUT) if "reason" in sheet.cells else sheet


def _tables_in(source: TableSource) -> list[TableSource]:
    if isinstance(source, NamedFrame) or not source.is_dir():
        return [source]
    if not (source / REFUSED).exists():
        raise InputError(f"{source} is no folder of `cxrgate predict`. Name the tables in it.")
    scores = [path for kind in ("parquet", "csv") if (path := source / f"scores.{kind}").exists()]
    # While films are being added, the Parquet file lags behind.
    newest = sorted(scores, key=lambda path: -path.stat().st_mtime)
    return [*newest[:1], source / REFUSED]


def _open(
    source: TableSource, findings: Sequence[str], layout: Layout
) -> tuple[Sheet, pd.DataFrame]:
    """Open a table, and give a DataFrame's scores apart: as text they take most of the time."""
    numbers = pd.DataFrame()
    if isinstance(source, NamedFrame) and not layout.columns:
        scores = {"score", *(start + name for start in ("", *SCORE_PREFIXES) for name in findings)}
        floats = source.frame.select_dtypes("float").reset_index(drop=True)
        ready = [
            name
            for name, values in floats.items()
            if isinstance(name, str) and canonical_name(name) in scores
            if not np.isinf(values).any()
        ]
        numbers = floats[ready].rename(columns=canonical_name)
        source = NamedFrame(source.name, source.frame.assign(**dict.fromkeys(ready, "")))
    return layout.open(source, "image_id", may_be_empty=True), numbers


def _described(sheet: Sheet, tags: Sequence[str], *, needs_time: bool) -> pd.DataFrame:
    """Give all but the scores, for each row."""
    films = pd.DataFrame({"image_id": film_ids(sheet)})
    for column in sheet.cells.columns.intersection(list(CARRIED)):
        films[column] = sheet.text(column).where(_is_filled(sheet, column))
    films["film"] = films["image_id"]
    if _lists_refusals(sheet):
        # A file that could not be opened has the time of each run, and is still one file.
        films["film"] = f"{REFUSED}/" + films["film"]
    for column in SURE_IDS:
        films["film"] = films.get(column, films["film"]).fillna(films["film"])
    films["patient_id"] = ""
    if "patient_id" in sheet.cells:
        named = sheet.where(sheet.text("patient_id") != "").patients().str.lower()
        films["patient_id"] = named.reindex(films.index, fill_value="")
    films["time"] = _times(sheet, required=needs_time)
    if "unfamiliar" in sheet.cells:
        films["unfamiliar"] = sheet.labels("unfamiliar").astype("float32")
    cells = with_usual_headings(sheet)
    for tag in cells.columns.intersection(list(tags)):
        values = age_bands(cells[tag]) if tag == "age" else spell_details(tag, cells[tag])
        films[TAG + tag] = values.mask(group_keys(values).isin(MISSING), "")
    return films


def age_bands(ages: "pd.Series[str]") -> "pd.Series[str]":
    """Name each age's band, or give an empty text."""
    distinct = pd.DataFrame({"age": ages.dropna().unique()})
    bands = groups_in(distinct, "age").set_axis(pd.Index(distinct["age"]))
    return ages.map(bands).astype("str").fillna("")


def _times(sheet: Sheet, *, required: bool) -> "pd.Series[pd.Timestamp]":
    """Read the hospital's wall clock: an offset from UTC would only move the week's end."""
    if "time" not in sheet.cells:
        if required:
            raise InputError(
                f'{sheet.path} has no column "time".\n'
                "Add when each film was taken, or map its heading with `columns`."
            )
        return pd.Series(pd.NaT, sheet.cells.index, "datetime64[us]")
    text = sheet.text("time")
    plain = text.where(text.str.match(r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}"))
    plain = plain.str.replace(r"^(\d{8})(\d{2,6})", r"\1T\2", regex=True)
    plain = plain.str.replace(UTC_OFFSET, r"\1", regex=True)
    times = pd.to_datetime(plain, format="ISO8601", errors="coerce").dt.as_unit("us")
    sheet.refuse(
        times.isna() & _is_filled(sheet, "time") & ~text.str.fullmatch(NO_DATE),
        "time",
        "is no time that can be read in only one way",
        "Write the year first, as in 2026-03-31 or 2026-03-31 14:05.",
    )
    return times.where(times >= EARLIEST_DATE)


def _with_scores(
    films: pd.DataFrame,
    sheet: Sheet,
    numbers: pd.DataFrame,
    findings: Sequence[str],
    layout: Layout,
) -> pd.DataFrame:
    """Add a column of scores for each finding. An empty score is a refusal."""

    def scores_in(column: str) -> "pd.Series[float]":
        if column in numbers:
            return numbers[column].astype("float64").reindex(films.index)
        filled = _is_filled(sheet, column)
        return (sheet if filled.all() else sheet.where(filled)).numbers(column).reindex(films.index)

    if _lists_refusals(sheet) or films.empty:
        return films
    is_long = "finding" in sheet.cells
    if not (findings or is_long):
        raise InputError(f"{sheet.path}: say which of its columns are scores, with `findings`.")
    findings = findings or list(findings_in(sheet))
    held = score_columns(sheet, findings, layout)
    if not is_long:
        wide = pd.DataFrame({name: scores_in(column) for name, column in held.items()})
    elif "score" not in sheet.cells:
        raise InputError(f'{sheet.path} has a column "finding" but none named "score".')
    else:
        film, terms, scores = _numbered(films), sheet.terms("finding"), scores_in("score")
        # A finding's second row for a film starts a second row of ours, so that it is noticed.
        turn = scores.groupby([film, terms]).cumcount()
        wide = scores.groupby([film, turn, terms]).first().unstack()
        wide = wide[list(held.values())].set_axis(list(held), axis="columns")
        of_rows = wide.index.get_level_values(0)
        wide = wide.fillna(wide.groupby(of_rows).transform("first")).reset_index(drop=True)
        films = films[~film.duplicated()].iloc[of_rows].reset_index(drop=True)
    for merged in set(findings) - set(held):
        wide[merged] = wide[parts_of(merged)].max(axis="columns", skipna=False)
    return films.join(wide[list(findings)].add_prefix(SCORE))


def _thresholds_in(sheet: Sheet, findings: Sequence[str]) -> list[tuple[str, float]]:
    if not {"finding", "threshold"} <= set(sheet.cells):
        return []
    is_new = ~sheet.cells.duplicated(["finding", "threshold"])
    stated = sheet.where(is_new & _is_filled(sheet, "threshold"))
    ours = {theirs: name for name, theirs in findings_in(stated, findings).items()}
    pairs = zip(stated.terms("finding").map(ours), stated.numbers("threshold"), strict=True)
    return [(name, threshold) for name, threshold in pairs if name in findings or not findings]


def _lists_refusals(sheet: Sheet) -> bool:
    return isinstance(sheet.path, Path) and sheet.path.name == REFUSED


def _is_filled(sheet: Sheet, column: str) -> "pd.Series[bool]":
    return ~sheet.text(column).str.lower().isin(["", *MISSING])
