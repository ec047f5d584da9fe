"""`architecture: scores`: a folder with a vendor's table for each cohort."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pydantic import Field

from cxrgate.data.findings import can_supply, canonical_name, parts_of
from cxrgate.data.settings import Finding
from cxrgate.data.sheets import NamedFrame, Sheet, read_sheet
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import (
    BOXES,
    CORNERS,
    DETECTIONS,
    KEY,
    SCORES,
    Cohort,
    Predictions,
    conform,
)
from cxrgate.data.test_set import JoinedTables
from cxrgate.datasets.reader import FILM_SUFFIX, IN_PIXELS, are_fractions
from cxrgate.errors import InputError, suggest
from cxrgate.gates.mix_ups import refuse_labels_as_scores
from cxrgate.metrics import inputs
from cxrgate.metrics.input_tables import Reading
from cxrgate.models.ready_made import Prescored

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
BOXES_OF = "{}.boxes"


class ScoresArchitecture(Prescored):
    description = "a model that is known only by the scores that its maker returned"

    columns: dict[Finding, str] = Field(default_factory=dict)
    join: Finding = "image_id"

    def files(self, source: Path) -> dict[str, Path]:
        return {
            path.name: path
            for path in sorted(source.glob("[!.~]*"))
            if path.name.lower().endswith(SUFFIXES)
        }

    @property
    def input_description(self) -> str:
        return "Not known: cxrgate has never run this model."

    def check_for(self, source: Path, cohort: str) -> None:
        self._scores_file(source, cohort)

    def read(
        self,
        source: Path,
        cohort: str,
        images: pd.DataFrame,
        truth: pd.DataFrame,
        findings: Sequence[str],
    ) -> Predictions:
        sheet = self._open(self._scores_file(source, cohort))
        offered = inputs.offered_findings(sheet)
        for finding in findings:
            if not can_supply(finding, offered):
                raise InputError(
                    f"{sheet.path} has no scores for {finding}. It has: {', '.join(offered)}.\n"
                    "Map a heading to it under the model's `columns`, or remove it from `findings`."
                )
        labelled = images[images["image_id"].isin(truth.dropna(subset="label")["image_id"])]
        films = self._films_named(sheet, labelled, cohort)
        own = _rows_of(sheet, films)
        if own.cells.empty:
            return Predictions(conform([], SCORES))
        given = inputs.read_scores(own, findings, films["name"])
        scores = _under_our_ids(_for_findings(given, findings), films)
        scores = scores.groupby(KEY, as_index=False).agg(
            score=("score", "max"), parts=("score", "size")
        )
        # A film that lacks one part of a merged finding has no score for it.
        needed = {one: 1 if one in offered else len(parts_of(one)) for one in findings}
        scores = scores[scores["parts"] == scores["finding"].map(needed)]
        predictions = Predictions(conform(scores, SCORES))
        _refuse_labels(Cohort(labelled, truth, conform([], BOXES)), predictions, own, findings)

        if (path := self._table(source, BOXES_OF.format(cohort))) is None:
            return predictions
        boxes = self._open(path, "finding", *CORNERS, "score")
        ours = {canonical_name(theirs): name for name, theirs in self.columns.items()}
        # A part keeps its name, or the merged finding would lose its other parts' boxes.
        ours = {theirs: name for theirs, name in ours.items() if theirs not in parts_of(name)}
        marked = self._films_named(boxes, labelled, cohort)
        return replace(predictions, detections=_read_marks(boxes, marked, findings, ours))

    def _scores_file(self, source: Path, cohort: str) -> Path:
        if path := self._table(source, cohort):
            return path
        held = ", ".join(self.files(source)) or "no table"
        raise InputError(
            f"{source} has no {cohort}.csv. It holds: {held}.\n"
            "Give the model's scores on each cohort in a table that is named after that cohort."
        )

    def _table(self, source: Path, stem: str) -> Path | None:
        names = [stem.lower() + suffix for suffix in SUFFIXES]
        found = [path for name, path in self.files(source).items() if name.lower() in names]
        if len(found) > 1:
            raise InputError(f"{source} has both {found[0].name} and {found[1].name}. Keep one.")
        return found[0] if found else None

    def _open(self, path: Path, *columns: str) -> Sheet:
        """Only a table of boxes names `columns`, and it may be empty."""
        renamed = {} if self.join == "image_id" else {"image_id": self.join}
        renamed |= {
            ours: theirs
            for ours, theirs in self.columns.items()
            if ours == "image_id" or not columns
        }
        return read_sheet(
            path,
            required=["image_id", *columns],
            renamed=renamed,
            synonyms=inputs.SYNONYMS,
            may_be_empty=bool(columns),
        )

    def _films_named(self, sheet: Sheet, images: pd.DataFrame, cohort: str) -> pd.DataFrame:
        """Pair each film's id with what the table calls it: that id, its path or its file."""
        if self.join not in images:
            raise InputError(
                f'The model\'s `join` is "{self.join}", and {cohort} has no such column. '
                + suggest(self.join, images.columns)
            )
        listed, own = _names(sheet), images[self.join]
        spellings = [own]
        if self.join == "image_id":
            files = images["path"].str.replace("^.*/", "", regex=True)
            stems = files.str.replace(f"(?i){FILM_SUFFIX.pattern}", "", regex=True)
            spellings += [one for one in (images["path"], files, stems) if one.is_unique]
        names = max(spellings, key=lambda one: one.isin(listed).sum())
        is_listed = names.isin(listed)
        if cause := mismatch_cause(names[~is_listed], listed[~listed.isin(names)]):
            raise InputError(f"{sheet.path}: its ids do not match those of {cohort}.\n{cause}")
        if others := listed[~listed.isin(names)].nunique():
            log.info(f"{sheet.path.name}: {others:,} films are not among those asked for.")
        return pd.DataFrame({"name": names, "ours": images["image_id"]})[is_listed]


def _names(sheet: Sheet) -> "pd.Series[str]":
    return sheet.names("image_id").str.replace("\\", "/")


def _rows_of(sheet: Sheet, films: pd.DataFrame) -> Sheet:
    names = _names(sheet)
    return replace(sheet, cells=sheet.cells.assign(image_id=names)).where(names.isin(films["name"]))


def _under_our_ids(table: pd.DataFrame, films: pd.DataFrame) -> pd.DataFrame:
    named = table.merge(films, left_on="image_id", right_on="name")
    return named.assign(image_id=named["ours"])


def _for_findings(table: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
    """Give a merged finding the rows of its parts, unless the table has its own."""
    offered = set(table["finding"])
    return pd.concat(
        table[table["finding"].isin([one] if one in offered else parts_of(one))].assign(finding=one)
        for one in findings
    )


def _read_marks(
    sheet: Sheet, films: pd.DataFrame, findings: Sequence[str], renamed: Mapping[str, str]
) -> pd.DataFrame:
    if films.empty and not sheet.cells.empty:
        log.warning(f"{sheet.path} marks none of these films. Check that it is this cohort's.")
    marks = inputs.read_detections(_rows_of(sheet, films), films["name"])
    marks["finding"] = marks["finding"].replace(dict(renamed))
    if not marks.empty and are_fractions(marks).all():
        raise InputError(f"{sheet.path} gives its boxes as fractions of the film.\n{IN_PIXELS}")
    wanted = _for_findings(marks, findings)
    if wanted.empty and not marks.empty:
        named = ", ".join(map(canonical_name, marks["finding"].unique()))
        raise InputError(
            f"{sheet.path} marks none of {', '.join(findings)}. It has: {named}.\n"
            "Spell its findings as params.yaml does."
        )
    if others := sorted(set(marks["finding"].drop(wanted.index))):
        log.info(f"{sheet.path.name}: boxes of {', '.join(others)} are of no finding of the study.")
    return conform(_under_our_ids(wanted, films), DETECTIONS)


def _refuse_labels(
    cohort: Cohort, predictions: Predictions, sheet: Sheet, findings: Sequence[str]
) -> None:
    joined = JoinedTables(
        cohort.subset(predictions.scores["image_id"]), {sheet.path.name: predictions}
    )
    for cases in map(joined.cases, joined.labelled(findings)):
        (scores,) = cases.scores.values()
        films = pd.DataFrame({"label": cases.labelled.labels, "score": scores})
        table = NamedFrame(str(sheet.path), sheet.cells)
        refuse_labels_as_scores(films, cases.finding, table, Reading())
