"""Read a model's scores and boxes from a folder of DICOM measurement reports (PS3.16 TID 1500).

They become the long tables that a vendor might have sent instead, and are joined as those are.
pydicom walks the reports: highdicom's reader refuses the small faults that vendors' files have.
"""

import logging
import re
import struct
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cxrgate.data.files import is_dicom_file
from cxrgate.data.findings import canonical_name, parts_of
from cxrgate.data.inputs import USUAL_HEADINGS, Layout
from cxrgate.data.sheets import NamedFrame
from cxrgate.data.tables import CORNERS, KEY
from cxrgate.errors import InputError, explaining_missing_libraries

if TYPE_CHECKING:
    from pydicom import Dataset

log = logging.getLogger(__name__)

FILM_UID = "sop_instance_uid"
STUDY_TAGS = {"study_instance_uid": "StudyInstanceUID", "accession_number": "AccessionNumber"}
IDENTIFIERS = (FILM_UID, *STUDY_TAGS)
"""What a report can name its film by."""
USUAL_HEADINGS_OF_IDS = [theirs for theirs, ours in USUAL_HEADINGS.items() if ours in IDENTIFIERS]

REPORT_CLASSES = "1.2.840.10008.5.1.4.1.1.88."
MEASUREMENT_GROUP, FINDING = "DCM:125007", "DCM:121071"
FINDING_CATEGORY = ("SCT:276214006", "SRT:R-427CE")
NAMES_A_SCORE = re.compile(r"(?i)(?!.*(threshold|cut)).*(score|probab|certain|confiden|likelihood)")
UNDEFINED_LENGTH = 0xFFFFFFFF
# What pydicom raises for a file that is damaged, or lacks a tag that its template requires.
MALFORMED = (AttributeError, EOFError, LookupError, OSError, TypeError, ValueError, struct.error)


class Code(NamedTuple):
    """A coded concept: its scheme and value, as in SCT:60046008, and its meaning in words."""

    name: str
    meaning: str

    @classmethod
    def of(cls, item: "Dataset", keyword: str = "ConceptNameCodeSequence") -> Self:
        for code in item.get(keyword) or ():
            value = code.get("CodeValue") or code.get("LongCodeValue") or code.get("URNCodeValue")
            return cls(f"{code.get('CodingSchemeDesignator')}:{value}", code.get("CodeMeaning", ""))
        return cls("", "")


@dataclass(frozen=True)
class ReportTables:
    """The reports' content as long tables, with the chosen identifier as `image_id`."""

    scores: NamedFrame
    detections: NamedFrame | None
    """In the stored pixels of each film. None if no report has a region."""


def report_files(folder: Path) -> list[Path]:
    """List the DICOM files under a folder, whatever they are named."""
    return [path for path in sorted(folder.rglob("[!.]*")) if is_dicom_file(path)]


def identifier_for(headings: Sequence[str]) -> str:
    """Choose what names a report's film: the first of these that it has, or else the film's UID."""
    names = (USUAL_HEADINGS.get(name, name) for name in map(canonical_name, headings))
    return next((name for name in names if name in IDENTIFIERS), FILM_UID)


def read_reports(folder: Path, layout: Layout, identifier: str = FILM_UID) -> ReportTables:
    """Read every measurement report under a folder. Other DICOM objects are passed over.

    A finding is named by its code's meaning, unless `layout` maps that code or meaning to one of
    ours. Its score on a film is that of the whole film or, with none, its highest region's.
    """
    vocabulary, rows = _Vocabulary(layout), []
    for path in report_files(folder):
        rows += _read(path, vocabulary, identifier)
    layout.note_seen([*vocabulary.seen, *IDENTIFIERS, *USUAL_HEADINGS_OF_IDS])
    if not rows:
        raise InputError(
            f"{folder} has no measurement report (TID 1500) with a score.\nIf the reports' scores "
            f"have an unusual name, map `score` to its code with {layout.columns_option}."
        )
    table = pd.DataFrame(rows).reindex(columns=["file", "film", *KEY, "score", *CORNERS])
    is_region = table["x_min"].notna()

    # A whole film's score comes before any region's.
    ranked = table.assign(is_whole=~is_region).dropna(subset="score")
    scores = ranked.sort_values(["is_whole", "score"]).drop_duplicates(
        ["file", "film", *KEY], keep="last"
    )
    _refuse_two_scores(scores.drop_duplicates(["film", *KEY, "score"]))
    # A study's score is the highest of its films'.
    scores = scores.groupby(KEY, as_index=False)[["score"]].max()

    regions = table[is_region].merge(scores, on=KEY, suffixes=("", "_of_film"))
    regions["score"] = regions["score"].fillna(regions["score_of_film"])
    marks = regions[[*KEY, *CORNERS, "score"]].drop_duplicates()
    return ReportTables(
        NamedFrame(f"the reports in {folder}", scores),
        None if marks.empty else NamedFrame(f"the regions in {folder}", marks),
    )


class _Vocabulary:
    """The user's mapping from a vendor's codes, or their meanings, to our names."""

    def __init__(self, layout: Layout) -> None:
        self.option = layout.columns_option
        self.names_the_score = "score" in layout.columns
        self.seen: set[str] = set()
        self._ours = {
            theirs: theirs if theirs in parts_of(ours) else ours
            for ours, headings in layout.columns.items()
            for theirs in map(canonical_name, headings)
        }

    def ours(self, code: Code) -> str | None:
        self.seen.update(spellings := list(map(canonical_name, code)))
        return next((self._ours[name] for name in spellings if name in self._ours), None)


def _read(path: Path, vocabulary: _Vocabulary, identifier: str) -> list[dict[str, Any]]:
    with explaining_missing_libraries():
        import pydicom

    try:
        # pydicom's warnings quote tags' values, and those may identify a patient.
        with warnings.catch_warnings(action="ignore"):
            report = pydicom.dcmread(path, stop_before_pixels=True)
            if not report.file_meta.MediaStorageSOPClassUID.startswith(REPORT_CLASSES):
                return []
            _refuse_cut_short(report)
            return list(_rows_of(report, path, vocabulary, identifier))
    except MALFORMED as error:
        raise InputError(
            f"{path} is a damaged report ({type(error).__name__}).\n"
            "Have it sent again, or remove it."
        ) from error


def _rows_of(
    report: "Dataset", path: Path, vocabulary: _Vocabulary, identifier: str
) -> Iterator[dict[str, Any]]:
    evidence = [
        str(film.ReferencedSOPInstanceUID)
        for study in report.get("CurrentRequestedProcedureEvidenceSequence") or ()
        for series in study.get("ReferencedSeriesSequence") or ()
        for film in series.get("ReferencedSOPSequence") or ()
    ]
    groups = [item for item in _within(report) if Code.of(item).name == MEASUREMENT_GROUP]
    if not groups:
        log.warning(f"{path} is no measurement report (TID 1500), and is passed over.")

    def named(film: str) -> dict[str, Any]:
        name = film if identifier == FILM_UID else str(report.get(STUDY_TAGS[identifier]) or "")
        if not name:
            raise InputError(
                f"{path} gives no {identifier} for its film.\n"
                f"Join the reports to the films by another of {', '.join(IDENTIFIERS)}."
            )
        return {"file": path, "film": film, "image_id": name}

    for group in groups:
        films = _films_in(group) or evidence or [""]
        regions = [item for item in _within(group) if item.get("ValueType") == "SCOORD"]
        for finding, score in _scores_in(group, path, vocabulary).items():
            row = {"finding": canonical_name(finding), "score": score}
            for region in regions:
                corners = dict(zip(CORNERS, _extent(region), strict=True))
                yield named((_films_in(region) or films)[0]) | row | corners
            yield from (named(film) | row for film in films if not regions)


def _scores_in(group: "Dataset", path: Path, vocabulary: _Vocabulary) -> Mapping[str, float]:
    """Map each finding of a measurement group to its score, or to NaN if it has none."""
    items = group.get("ContentSequence") or ()
    numbers = [(Code.of(item), _value(item)) for item in items if item.get("ValueType") == "NUM"]
    mapped = [(vocabulary.ours(code), value) for code, value in numbers]
    scores = [value for ours, value in mapped if ours == "score"]
    if not vocabulary.names_the_score:
        scores = [value for code, value in numbers if NAMES_A_SCORE.match(code.meaning)]
    finding = _finding_of(items, vocabulary)

    # Some vendors name each number after its finding.
    if own := {ours: value for ours, value in mapped if ours not in (None, "score")}:
        return {str(ours): value for ours, value in own.items()}
    if finding is None:
        return {code.meaning or code.name: value for code, value in numbers}
    if len(scores) > 1:
        listed = ", ".join(f"{code.name} ({code.meaning})" for code, _ in numbers)
        raise InputError(
            f"{path} has several numbers that may be the score for {finding}: {listed}.\n"
            f"Map `score` to the right one with {vocabulary.option}."
        )
    return {finding: scores[0] if scores else np.nan}


def _finding_of(items: Sequence["Dataset"], vocabulary: _Vocabulary) -> str | None:
    """Name a group's finding: its finding type, or else the one thing that it evaluates."""
    coded = [item for item in items if item.get("ValueType") == "CODE"]
    types = [
        Code.of(item, "ConceptCodeSequence") for item in coded if Code.of(item).name == FINDING
    ]
    evaluated = [
        code
        for item in coded
        if item.get("RelationshipType") == "CONTAINS"
        and (code := Code.of(item)).name not in (FINDING, *FINDING_CATEGORY)
    ]
    for ours in filter(None, [vocabulary.ours(code) for code in (*types, *evaluated)]):
        return ours
    codes = types or evaluated
    return (codes[0].meaning or codes[0].name) if len(codes) == 1 else None


def _value(number: "Dataset") -> float:
    """Read a measurement, of which 29% is 0.29, as in a table. One that failed has no value."""
    for measured in number.get("MeasuredValueSequence") or ():
        value = float(measured.get("FloatingPointValue", measured.NumericValue))
        is_percent = Code.of(measured, "MeasurementUnitsCodeSequence").name == "UCUM:%"
        return value / 100 if is_percent else value
    return np.nan


def _extent(region: "Dataset") -> list[float]:
    """Give the box around a region (PS3.3 C.18.6.1.2), whose pixel corners are counted as ours."""
    points = np.reshape(np.array(region.GraphicData, np.float64), (-1, 2))
    if region.GraphicType == "CIRCLE":
        centre, reach = points[0], np.linalg.norm(points[1] - points[0])
    elif region.GraphicType == "ELLIPSE":
        centre, reach = points.mean(axis=0), np.hypot(*(points[1::2] - points[::2])) / 2
    else:
        return [*points.min(axis=0), *points.max(axis=0)]
    return [*(centre - reach), *(centre + reach)]


def _within(item: "Dataset") -> Iterator["Dataset"]:
    for child in item.get("ContentSequence") or ():
        yield child
        yield from _within(child)


def _films_in(item: "Dataset") -> list[str]:
    images = (child for child in _within(item) if child.get("ValueType") == "IMAGE")
    uids = (str(image.ReferencedSOPSequence[0].ReferencedSOPInstanceUID) for image in images)
    return list(dict.fromkeys(uids))


def _refuse_cut_short(report: "Dataset") -> None:
    """pydicom reads as much of a tag as there is, so a report would lose its last findings."""
    content: Any = report.get_item("ContentSequence")
    if content is None or (
        content.is_raw and content.length not in (UNDEFINED_LENGTH, len(content.value))
    ):
        raise EOFError


def _refuse_two_scores(scores: pd.DataFrame) -> None:
    repeated = scores[scores.duplicated(["film", *KEY], keep=False)]
    for _, own in repeated.groupby(["film", *KEY]):
        first, second = own["file"].iloc[:2]
        raise InputError(
            f"{first} and {second} give one film different scores for {own['finding'].iloc[0]}.\n"
            "Keep one report for each film, and a folder for each version of the model."
        )
