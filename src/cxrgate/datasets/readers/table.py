"""A sheet with a row per film or per study, a column per finding, and optionally one of boxes."""

import logging
import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.details import with_usual_headings
from cxrgate.data.files import escaped, is_utf8
from cxrgate.data.findings import DEFAULT_FINDINGS, can_supply, canonical_name, with_parts
from cxrgate.data.inputs import Layout, film_ids, read_labels, refuse_repeated_films
from cxrgate.data.settings import Finding, Section
from cxrgate.data.sheets import Sheet, list_values
from cxrgate.data.sheets.sheet import PLACEHOLDER, mismatch_cause
from cxrgate.data.tables import BOXES, CORNERS, KEY, LABEL_OF, conform
from cxrgate.datasets.reader import CohortConfig, Listing, list_films
from cxrgate.datasets.settings import HedgePolicy, ReportSheet, ReportSource
from cxrgate.errors import InputError
from cxrgate.imaging.faults import UnreadableFilmError
from cxrgate.imaging.tags import text_of
from cxrgate.runtime.progress import with_progress

log = logging.getLogger(__name__)

KEYWORDS = {
    "accession_number": "AccessionNumber",
    "study_instance_uid": "StudyInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "sop_instance_uid": "SOPInstanceUID",
}
IS_DISPUTED = "is disputed"


def spelled_as_on_disk(paths: "pd.Series[str]", folder: Path) -> "pd.Series[str]":
    """Mend what Windows forgives in a path: backslashes, and letter case."""
    paths = paths.str.replace("\\", "/").map(posixpath.normpath).astype("str")
    if (absent := ~paths.map(lambda path: _exists(folder / path)).astype(bool)).any():
        on_disk = {_as_typed(path).casefold(): escaped(path) for path in list_films(folder)}
        paths[absent] = paths[absent].map(lambda path: on_disk.get(path.casefold(), path))
    return paths


def index_headers(folder: Path, join: str) -> pd.DataFrame:
    """List the DICOM files that have the tag, by its value in lower case."""
    columns = ["key", "path", "patient_id", "issuer", "is_set_aside"]
    headers = pd.DataFrame(_headers(folder, KEYWORDS[join]), columns=columns)
    if headers.empty:
        return headers.drop(columns="issuer")
    patients = _told_apart_by_issuer(headers["patient_id"], headers.pop("issuer"))
    of_films = patients.where((patients != "") & ~headers["is_set_aside"])
    # A scanned form often names no patient. It is set aside, so it need not stop the run.
    nameless = (patients == "") & headers["is_set_aside"]
    of_study = of_films.groupby(headers["key"]).transform("first").fillna("")
    return headers.assign(patient_id=patients.mask(nameless, of_study))


def _told_apart_by_issuer(ids: "pd.Series[str]", issuers: "pd.Series[str]") -> "pd.Series[str]":
    """Add the issuer, as HL7 writes it, only to an id that several have issued.

    Many headers leave the issuer out, so adding it everywhere would cut patients in two.
    """
    named = issuers.str.upper().where((issuers != "") & (ids != ""))
    shared = named.groupby(ids.str.lower()).transform("nunique") > 1
    return ids.mask(shared & named.notna(), ids + "^^^" + named)


def _headers(folder: Path, keyword: str) -> Iterator[tuple[str, str, str, str, bool]]:
    # Here, since every stage imports this module for its settings, and few need pydicom.
    from cxrgate.imaging.radiograph import reading_header
    from cxrgate.imaging.triage import why_set_aside

    paths = list_films(folder)
    for path in with_progress(paths, "Reading headers", total=len(paths)):
        # No row can claim such a file, so ingest will list it among the rejected.
        try:
            with reading_header(folder / path) as header:
                key = text_of(header, keyword).lower()
                patient, issuer = text_of(header, "PatientID"), text_of(header, "IssuerOfPatientID")
                set_aside = why_set_aside(header) is not None
        except UnreadableFilmError:
            continue
        if key:
            yield key, escaped(path), patient, issuer, set_aside


def _as_typed(path: str) -> str:
    """Read a name that a zip from Windows left in its code page, as the sheet would spell it."""
    return path if is_utf8(path) else os.fsencode(path).decode("cp1252", errors="replace")


def _exists(path: Path) -> bool:
    # A cell of free text can be too long to be a file's name.
    with suppress(OSError):
        return path.exists()
    return False


# Other ways to say unknown. -1 is among them only on request, since some write it for "no".
UNCERTAIN_WORDS = ("-1", "uncertain")
type Join = Literal[
    "path", "accession_number", "study_instance_uid", "series_instance_uid", "sop_instance_uid"
]


class BoxSheet(Section):
    sheet: Path
    """A sheet of boxes, in pixels of the image files."""
    columns: dict[Finding, str] = Field(default_factory=dict)
    """Its headings."""
    findings: dict[str, Finding | None] = Field(default_factory=dict)
    """The finding that each of its terms means, or `null`."""


class TableReader(CohortConfig):
    sheet: Path | None = None
    """The sheet within `source`, by default `labels.csv`."""
    images: Path = Path()
    """The folder that paths start from, or that a join searches."""
    join: Join = "path"
    """How a row finds its films."""
    columns: dict[Finding, str] = Field(default_factory=dict)
    """Your headings, as in `{patient_id: MRN, effusion: Fluid}`."""
    values: dict[str, Literal[0, 1] | None] = Field(default_factory=dict)
    """Your words for labels, as in `{seen: 1, unsure: null}`."""
    uncertain: HedgePolicy | None = None
    """What `-1` and `uncertain` mean. Unset, they are refused."""
    blank: Literal["unknown", "negative"] | None = None
    """What an empty label means, by default unknown."""
    boxes: BoxSheet | None = None
    reports: ReportSheet | None = None

    @property
    def mapped_names(self) -> set[str]:
        return {*self.columns, *filter(None, self.boxes.findings.values() if self.boxes else ())}

    @property
    def layout(self) -> Layout:
        return Layout.of(self.columns, self.values).set_under("the cohort's")

    @property
    def report_source(self) -> ReportSource | None:
        if self.reports is None:
            return None
        return ReportSource(
            sheet=self.source / self.reports.sheet,
            labeller=self.reports.labeller,
            lexicon=self.reports.lexicon,
            hedged=self.reports.hedged,
            review=self.reports.review,
            key="image_id" if self.join == "path" else self.join,
        )

    @model_validator(mode="after")
    def _leave_blanks_to_the_reports(self) -> Self:
        if self.reports and self.blank == "negative":
            raise ValueError(
                '"reports" fills the blank labels, so none is negative. Remove "blank".'
            )
        return self

    def read(self, findings: Sequence[str]) -> Listing:
        name = self.sheet or Path("labels.csv")
        layout, notes = self._layout()
        key, join = str(self.join), _by_path if self.join == "path" else _by_header
        required = ["path", "patient_id"] if self.join == "path" else [self.join]
        if self.films is False:
            sheet = _open_labels_alone(self.source / name, layout, self.join)
            key, join = "image_id" if "image_id" in sheet.cells else key, _by_name
        else:
            sheet = layout.open(self.source / name, *required)
        layout.refuse_unused()
        known = with_parts(findings)
        sheet, labels = read_labels(sheet, findings, layout, key)
        if labels.columns.empty and not self.reports:
            raise InputError(
                f"{sheet.path} has no column for any of {', '.join(sorted(known))}.\n"
                "Add one, or map a heading to a finding under the cohort's `columns`."
            )
        within = name.parent / self.images
        films, image_id_of = join(sheet, self.source / within, self.join)
        disputed = _pop_disputed(films, self.join)
        own_columns = with_usual_headings(sheet).drop(columns=[*labels, *films], errors="ignore")
        films = pd.concat([films, own_columns.loc[films.index]], axis="columns")
        found = films["path"] != ""
        films.loc[found, "path"] = [
            posixpath.normpath(posixpath.join(within, path)) for path in films["path"][found]
        ]

        boxes = conform([], BOXES)
        if self.boxes:
            boxes = _read_boxes(self.source, self.boxes, known)
            spelled = boxes["image_id"].str.replace("\\", "/").map(posixpath.normpath).astype("str")
            meant = spelled.str.lower().map(image_id_of).fillna(spelled)
            boxes["image_id"] = meant.mask(spelled.isin(films["image_id"]), spelled).astype("str")
        facts = CohortFacts(names_patients=self.films is not False or "patient_id" in sheet.cells)
        return Listing(films, labels.loc[films.index], boxes, notes, disputed=disputed, facts=facts)

    def _layout(self) -> tuple[Layout, list[str]]:
        """Give the sheet's headings and words, and say how blank and uncertain labels are read."""
        blank = self.blank or "unknown"
        words = {"": LABEL_OF[blank]}
        notes = [] if self.reports else [f"A blank label is {blank}."]
        if self.uncertain:
            words |= dict.fromkeys(UNCERTAIN_WORDS, LABEL_OF[self.uncertain])
            notes.append(f"An uncertain label is {self.uncertain}.")
        return Layout.of(self.columns, words | self.values).set_under("the cohort's"), notes


def _open_labels_alone(path: Path, layout: Layout, join: str) -> Sheet:
    """Open a sheet that names its films by image_id, as `check` does, or else by the join."""
    try:
        return layout.open(path, "image_id")
    except InputError:
        with suppress(InputError):
            return layout.open(path, join)
        raise


def _by_path(sheet: Sheet, folder: Path, _: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Give the films, indexed by their row, and the ids that a sheet of boxes may call them by."""
    paths = spelled_as_on_disk(sheet.names("path"), folder)
    has_ids = "image_id" in sheet.cells
    ids = film_ids(sheet) if has_ids else paths
    films = pd.DataFrame({"image_id": ids, "patient_id": sheet.patients(), "path": paths})
    return films, _unambiguous(pd.concat([paths, ids]), pd.concat([ids, ids]))


def _by_name(sheet: Sheet, folder: Path, join: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Do as `_by_path` does, for a cohort with no films: a row stands for one."""
    named = [column for column in ("image_id", join) if column in sheet.cells]
    refuse_repeated_films(sheet, named[0])
    ids, paths = film_ids(sheet, named[0]), film_ids(sheet, named[-1 if join == "path" else 0])
    patients = sheet.patients() if "patient_id" in sheet.cells else ids
    films = pd.DataFrame({"image_id": ids, "patient_id": patients, "path": paths})
    return films, _unambiguous(pd.concat([paths, ids]), pd.concat([ids, ids]))


def _by_header(sheet: Sheet, folder: Path, join: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """Do as `_by_path` does. A row's labels go to every film that bears its number.

    If several patients' films bear it, those whose patient the row doesn't name are disputed.
    """
    keys = sheet.names(join)
    headers = index_headers(folder, join)
    sheet.refuse(
        ~keys.str.lower().isin(headers["key"])
        & keys.str.lstrip("0").isin(headers["key"].astype("str").str.lstrip("0")),
        join,
        "matches a film but for leading zeros",
        "Export the sheet again with that column as text.",
    )
    unmatched = ~keys.str.lower().isin(headers["key"])
    if cause := mismatch_cause(keys[unmatched], headers["key"].astype("str")):
        sheet.refuse(unmatched, join, "matches no film", cause)
    rows = pd.DataFrame({"key": keys.str.lower(), "number": keys}).rename_axis("row").reset_index()
    matched = rows.merge(headers.astype({"key": "str"}), how="left").set_index("row")
    found = matched["path"].notna()
    in_header = matched["patient_id"].astype("str").str.lower()
    is_film = found & ~matched["is_set_aside"].eq(True)
    is_named = is_film & (in_header != "") & ~in_header.str.fullmatch(PLACEHOLDER)
    patients_of_number = in_header.where(is_named).groupby(matched["key"].to_numpy())
    is_disputed = is_film & (patients_of_number.transform("nunique") > 1)
    if "patient_id" in sheet.cells:
        matched["patient_id"] = sheet.patients().loc[matched.index].to_numpy()
        is_disputed &= matched["patient_id"].str.lower() != in_header
    else:
        _refuse_nameless_films(matched[found], folder, sheet)
    films = pd.DataFrame(
        {
            "image_id": matched["path"].where(found, matched["number"]),
            "patient_id": matched["patient_id"].fillna(""),
            "path": matched["path"].fillna(""),
        },
        dtype="str",
    )
    films[IS_DISPUTED] = is_disputed
    frontal = (~matched["is_set_aside"].eq(True)).to_numpy()
    names = pd.concat([matched["key"][frontal], films["image_id"]])
    return films, _unambiguous(names, pd.concat([films["image_id"][frontal], films["image_id"]]))


def _pop_disputed(films: pd.DataFrame, join: str) -> dict[str, str]:
    if IS_DISPUTED not in films:
        return {}
    detail = f"its {KEYWORDS[join]} is on another patient's film too; give each row its PatientID"
    return dict.fromkeys(films["image_id"][films.pop(IS_DISPUTED)], detail)


def _refuse_nameless_films(films: pd.DataFrame, folder: Path, sheet: Sheet) -> None:
    patients = films["patient_id"].astype("str")
    if not (nameless := films[(patients == "") | patients.str.fullmatch(PLACEHOLDER)]).empty:
        path, patient = nameless.iloc[0][["path", "patient_id"]]
        problem = f'the placeholder "{patient}" for a' if patient else "no"
        raise InputError(
            f"{folder / path} has {problem} PatientID ({len(nameless):,} such films: "
            f"{list_values(nameless['path'])}).\nGive {sheet.path} a column patient_id."
        )


def _unambiguous(names: "pd.Series[str]", image_ids: "pd.Series[str]") -> dict[str, str]:
    pairs = pd.DataFrame({"name": names.str.lower().to_numpy(), "id": image_ids.to_numpy()})
    pairs = pairs.drop_duplicates().drop_duplicates("name", keep=False)
    return dict(zip(pairs["name"], pairs["id"], strict=True))


def _read_boxes(source: Path, layout: BoxSheet, known: set[str]) -> pd.DataFrame:
    sheet = Layout.of(layout.columns).open(source / layout.sheet, *KEY, *CORNERS, may_be_empty=True)
    terms = sheet.terms("finding")
    meanings: dict[str, str | None] = {
        term: term for term in terms.unique() if can_supply(term, {*known, *DEFAULT_FINDINGS})
    }
    meanings |= {canonical_name(term): finding for term, finding in layout.findings.items()}
    sheet.refuse(
        ~terms.isin(meanings),
        "finding",
        "is not a finding",
        "Correct it, or map it under the cohort's `boxes.findings` (to null, to leave it out).",
    )
    boxes = sheet.corners().assign(image_id=sheet.names("image_id"), finding=terms.map(meanings))
    return conform(boxes.dropna(subset="finding"), BOXES)
