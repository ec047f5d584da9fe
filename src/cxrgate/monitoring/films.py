"""Read prediction tables, ours or a vendor's, into one row per film."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data import inputs
from cxrgate.data.details import group_keys, spell_details, with_usual_headings
from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets import MISSING, NamedFrame, Sheet, TableSource
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import BY_MODEL
from cxrgate.errors import InputError
from cxrgate.imaging.faults import OUR_OWN_OUTPUT

log = logging.getLogger(__name__)

TAGS = ("view", "manufacturer", "site")
SCORE, LABEL, REPORT_LABEL, TAG = "score:", "label:", "report_label:", "tag:"
"""How the columns of a table of films start."""
REFUSED = "rejected.csv"
LABEL_IDS = ("sop_instance_uid", "accession_number", "study_instance_uid", "image_id")
CARRIED = ("model_version", "reason", "sha256", *LABEL_IDS[:-1])
SURE_IDS = ["sha256", "sop_instance_uid"]
"""They say better than a name which film it is, and the last says it best."""
UTC_OFFSET = r"([:T ]\d{2,6}(\.\d+)?|^\d{8}) ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"
SAME_SCORE = 0.001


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
        *,
        needs_time: bool,
        versions: Sequence[str] = (),
    ) -> Self:
        """With no `findings`, read all those of a long table."""
        parts = []
        thresholds: dict[str, float] = {}
        for source in sources:
            for table in _tables_in(source):
                sheet, numbers = _open(table, findings)
                if others := len(sheet.cells) - len(own := scored_by(sheet.cells, versions)):
                    log.warning(f"{table}: {others:,} rows are another model's, and are left out.")
                    sheet = replace(sheet, cells=own)
                films = _described(sheet, tags, needs_time=needs_time)
                parts.append(_with_scores(films, sheet, numbers, findings))
                thresholds |= _thresholds_in(sheet)
        return cls(each_film_once(parts), thresholds)

    def named(self, prefix: str) -> list[str]:
        columns = map(str, self.table.columns)
        return [name.removeprefix(prefix) for name in columns if name.startswith(prefix)]

    def where(self, rows: "pd.Series[bool]") -> Self:
        return self if rows.all() else replace(self, table=self.table[rows].reset_index(drop=True))

    def with_labels(self, source: TableSource, layout: inputs.Layout) -> Self:
        """A label replaces an earlier one of its kind. Its id may name a film, or a whole study."""
        sheet = layout.open(source, "image_id")
        offered = inputs.findings_in(sheet)
        if not (findings := [name for name in self.named(SCORE) if name in offered]):
            raise InputError(
                f"{source} labels none of {', '.join(self.named(SCORE))}. Check their names."
            )
        truth = inputs.read_cohort_tables(sheet, findings, layout).truth.dropna(subset="label")
        truth = truth.assign(label_source=truth.get("label_source", ""))
        ids = self._ids_among(listed := sheet.names("image_id").drop_duplicates())
        if ids.isna().all():
            raise InputError(
                f'{source} labels none of the films. Its ids are like "{listed.iloc[0]}".\n'
                + (
                    mismatch_cause(listed, self.table["image_id"])
                    or "Give each film's image_id, instance UID or accession number as image_id."
                )
            )
        if strangers := (~listed.isin(ids.dropna())).sum():
            log.warning(f"{source}: {strangers:,} ids are of no film so far, and are passed over.")
        by_model = truth["label_source"].str.lower().str.startswith(BY_MODEL)
        columns = {}
        for name, rows in truth.groupby(np.where(by_model, REPORT_LABEL, LABEL) + truth["finding"]):
            given = ids.map(rows.set_index("image_id")["label"].astype("float32"))
            columns[str(name)] = given.fillna(self.table.get(name, np.nan))
        return replace(self, table=self.table.assign(**columns))

    def _ids_among(self, listed: "pd.Series[str]") -> "pd.Series[str]":
        found = pd.Series(np.nan, self.table.index, "str")
        for column in self.table.columns.intersection(list(LABEL_IDS)):
            ids = self.table[column]
            # A file's name may come again in another day's export.
            is_clear = column != "image_id" or ~ids.duplicated(keep=False)
            found = found.fillna(ids.where(ids.isin(listed) & is_clear))
        return found.astype("str")


def scored_by(rows: pd.DataFrame, versions: Sequence[str]) -> pd.DataFrame:
    """Keep the rows of these versions, and those that name none."""
    if not versions or "model_version" not in rows:
        return rows
    return rows[rows["model_version"].fillna("").isin(["", *versions])]


def identities(table: pd.DataFrame) -> pd.DataFrame:
    """Tell films apart. Exports reuse names like IM0001, so a bare name holds for its day only."""
    is_bare = (table["film"] == table["image_id"]) & (table["patient_id"] == "")
    is_bare &= table.filter(SURE_IDS).isna().all(axis="columns")
    return table[["film", "patient_id"]].assign(day=table["time"].dt.normalize().where(is_bare))


def each_film_once(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep the earliest row of each film. A refusal gives way to a later score."""
    table = pd.concat(tables, ignore_index=True)
    film, scores = _numbered(table), table.filter(regex=f"^{SCORE}")
    repeats = scores[film.duplicated(keep=False)].groupby(film)
    if changed := (repeats.max() - repeats.min() > SAME_SCORE).any(axis="columns").sum():
        log.warning(f"{changed:,} films came again with other scores. Only the first ones count.")
    order = table[["time"]].assign(film=film, unscored=scores.isna().all(axis="columns"))
    kept = order.sort_values(["unscored", "time"], kind="stable").drop_duplicates("film")
    return table.loc[kept.sort_values("time", kind="stable").index].reset_index(drop=True)


def _numbered(table: pd.DataFrame) -> "pd.Series[int]":
    keys = identities(table)
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup()


def _tables_in(source: TableSource) -> list[TableSource]:
    if isinstance(source, NamedFrame) or not source.is_dir():
        return [source]
    if not (source / REFUSED).exists():
        raise InputError(f"{source} is no folder of `cxrgate predict`. Name the tables in it.")
    return [path for path in (source / "scores.parquet", source / REFUSED) if path.exists()]


def _open(source: TableSource, findings: Sequence[str]) -> tuple[Sheet, pd.DataFrame]:
    """Give a DataFrame's scores apart: to spell and parse them would take most of the time."""
    numbers = pd.DataFrame()
    if isinstance(source, NamedFrame):
        scores = {"score", *findings, *(p + f for p in inputs.SCORE_PREFIXES for f in findings)}
        floats = source.frame.select_dtypes("float").reset_index(drop=True)
        ready = [
            name
            for name, values in floats.items()
            if isinstance(name, str) and canonical_name(name) in scores
            if not np.isinf(values).any()
        ]
        numbers = floats[ready].rename(columns=canonical_name)
        source = NamedFrame(source.name, source.frame.assign(**dict.fromkeys(ready, "")))
    sheet = inputs.Layout().open(source, "image_id", may_be_empty=True)
    if "reason" in sheet.cells:
        # Our own reports may come back with a study. They are no films, and so no refusals.
        sheet = sheet.where(sheet.text("reason") != OUR_OWN_OUTPUT)
    return sheet, numbers


def _described(sheet: Sheet, tags: Sequence[str], *, needs_time: bool) -> pd.DataFrame:
    """Give all but the scores, for each row."""
    films = pd.DataFrame({"image_id": sheet.names("image_id")})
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
        values = spell_details(tag, cells[tag])
        films[TAG + tag] = values.mask(group_keys(values).isin(MISSING), "")
    return films


def _times(sheet: Sheet, *, required: bool) -> "pd.Series[pd.Timestamp]":
    """Read the hospital's wall clock: an offset from UTC would only move the week's end."""
    if "time" not in sheet.cells and required:
        raise InputError(f'{sheet.path} has no column "time". Add when each film was taken.')
    text = sheet.text("time") if "time" in sheet.cells else pd.Series("", sheet.cells.index, "str")
    plain = text.where(text.str.match(r"\d{4}[-/.]\d\d?[-/.]\d|\d{8}"))
    plain = plain.str.replace(r"^(\d{8})(\d{2,6})", r"\1T\2", regex=True)
    plain = plain.str.replace(UTC_OFFSET, r"\1", regex=True)
    times = pd.to_datetime(plain, format="ISO8601", errors="coerce").dt.as_unit("us")
    sheet.refuse(
        times.isna() & (required | (text != "")),
        "time",
        "is no time that can be read in only one way",
        "Write the year first, as in 2026-03-31 or 2026-03-31 14:05.",
    )
    return times


def _with_scores(
    films: pd.DataFrame, sheet: Sheet, numbers: pd.DataFrame, findings: Sequence[str]
) -> pd.DataFrame:
    def scores_in(column: str) -> "pd.Series[float]":
        if column in numbers:
            return numbers[column].astype("float64").reindex(films.index)
        filled = _is_filled(sheet, column)
        return (sheet if filled.all() else sheet.where(filled)).numbers(column).reindex(films.index)

    if _lists_refusals(sheet) or films.empty:
        return films
    offered = inputs.findings_in(sheet)
    if lacking := [name for name in findings if name not in offered]:
        raise InputError(
            f"{sheet.path} has no scores for {', '.join(lacking)}. It has: {', '.join(offered)}.\n"
            "Add them, or name the findings to watch with `findings`."
        )
    if "finding" not in sheet.cells:
        if not findings:
            raise InputError(f"{sheet.path}: say which of its columns are scores, with `findings`.")
        columns = inputs.findings_in(sheet)
        return films.assign(**{SCORE + name: scores_in(columns[name]) for name in findings})
    if "score" not in sheet.cells:
        raise InputError(f'{sheet.path} has a column "finding" but none named "score".')
    film = _numbered(films)
    wide = scores_in("score").groupby([film, sheet.terms("finding")]).first().unstack()
    rows = films[~film.duplicated()].reset_index(drop=True)
    return rows.join(wide[list(findings or offered)].add_prefix(SCORE))


def _thresholds_in(sheet: Sheet) -> dict[str, float]:
    if not {"finding", "threshold"} <= set(sheet.cells):
        return {}
    stated = sheet.where(_is_filled(sheet, "threshold") & ~sheet.text("finding").duplicated())
    return dict(zip(stated.terms("finding"), stated.numbers("threshold"), strict=True))


def _lists_refusals(sheet: Sheet) -> bool:
    return isinstance(sheet.path, Path) and sheet.path.name == REFUSED


def _is_filled(sheet: Sheet, column: str) -> "pd.Series[bool]":
    return ~sheet.text(column).str.lower().isin(["", *MISSING])
