"""Match a sheet's rows to files: by path, or by a number in the DICOM headers."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.sources import list_films
from cxrgate.imaging.radiograph import UnreadableFilmError, blaming, read_header
from cxrgate.imaging.tags import is_lateral, kept_tags, text_of
from cxrgate.runtime.progress import with_progress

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
        on_disk = {path.casefold(): path for path in list_films(folder)}
        paths[absent] = paths[absent].map(lambda path: on_disk.get(path.casefold(), path))
    return paths


def index_headers(folder: Path, join: str) -> pd.DataFrame:
    """List the DICOM files that have the tag, by its value in lower case."""
    columns = ["key", "path", "patient_id", "is_lateral"]
    return pd.DataFrame(_headers(folder, KEYWORDS[join]), columns=columns)


def _headers(folder: Path, keyword: str) -> Iterator[tuple[str, str, str, bool]]:
    paths = list_films(folder)
    for path in with_progress(paths, "Reading headers", total=len(paths)):
        # No row can claim such a file, so ingest will list it among the rejected.
        with suppress(UnreadableFilmError), blaming(path):
            header = read_header(folder / path)
            if key := text_of(header, keyword).lower():
                view = kept_tags(header).get("view", "")
                yield key, path, text_of(header, "PatientID"), is_lateral(view)


def _exists(path: Path) -> bool:
    # A cell of free text can be too long to be a file's name.
    with suppress(OSError):
        return path.exists()
    return False
