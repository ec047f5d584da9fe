"""Match a sheet's rows to files: by path, or by a number in the DICOM headers."""

import logging
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.sources import list_films
from cxrgate.imaging.radiograph import UnreadableFilmError, reading_header
from cxrgate.imaging.tags import text_of
from cxrgate.imaging.triage import why_set_aside
from cxrgate.io.files import escaped, is_utf8
from cxrgate.runtime.progress import with_progress

log = logging.getLogger(__name__)

KEYWORDS = {
    "accession_number": "AccessionNumber",
    "study_instance_uid": "StudyInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "sop_instance_uid": "SOPInstanceUID",
}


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
    if shared := (of_films.str.lower().groupby(headers["key"]).nunique() > 1).sum():
        log.warning(
            f"{folder}: {shared:,} values of {KEYWORDS[join]} are each on films of several "
            "patients, and a row's labels go to all of them. Check those, or join on a UID."
        )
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
