"""What ties a new film's results to its study. Unlike the kept tags, these identify a patient."""

import re
from contextlib import suppress
from datetime import datetime

from pydicom import Dataset

from cxrgate.imaging.tags import kept_tags, text_of
from cxrgate.io.files import hash_text
from cxrgate.io.sheets.ids import PLACEHOLDER

COPIED = {
    "study_instance_uid": "StudyInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "sop_instance_uid": "SOPInstanceUID",
    "accession_number": "AccessionNumber",
}
IDENTIFIERS = [*COPIED, "patient_id", "view", "manufacturer", "site"]


def identifiers_of(header: Dataset) -> dict[str, str]:
    found = {name: text_of(header, keyword) for name, keyword in COPIED.items()} | kept_tags(header)
    found |= {"patient_id": _patient(header), "site": text_of(header, "InstitutionName")}
    return {name: found.get(name, "") for name in IDENTIFIERS}


def time_of(header: Dataset) -> datetime | None:
    """Give the time at which the film was taken, by the clock of its hospital."""
    pairs = (
        text_of(header, f"{event}Date") + text_of(header, f"{event}Time")
        for event in ("Acquisition", "Study", "Series", "Content")
    )
    for text in (text_of(header, "AcquisitionDateTime"), *pairs):
        # Before DICOM 3, a date had dots and a time had colons.
        if digits := re.match(r"\d{8,14}", re.sub("[.:]", "", text)):
            with suppress(ValueError):
                return datetime.strptime(digits[0].ljust(14, "0"), "%Y%m%d%H%M%S")
    return None


def _patient(header: Dataset) -> str:
    """A hash is enough to see a patient return. It is no anonymisation: ids can be guessed."""
    patient = text_of(header, "PatientID")
    if not patient or re.fullmatch(PLACEHOLDER, patient):
        return ""
    return "p" + hash_text(f"{text_of(header, 'IssuerOfPatientID')}\\{patient}")[:20]
