"""What a radiologist is told of one film, and the study that it is filed under."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, config, datadict, uid
from pydicom.valuerep import DA, TM, validate_value

from cxrgate import __version__
from cxrgate.imaging.tags import text_of
from cxrgate.imaging.triage import OUR_NAME

RESEARCH_ONLY = "For research only. Not a medical device, and not for clinical use."
UNFAMILIAR = "This film is unlike those that the model learned from. Do not rely on these results."
NAMESPACE = uuid.UUID("6f1d0c0e-52b7-4c55-9a0b-7c1f3f6f2a41")
# A result that lacks one of these, or misspells any of the next, could reach the wrong record.
REQUIRED = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
COPIED_EXACTLY = ("PatientName", "AccessionNumber")
EMPTIED_IF_INVALID = (
    *("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"),
    "ReferringPhysicianName",
)
DROPPED_IF_INVALID = ("IssuerOfPatientID", "StudyDescription")
# A film that is moved to another patient or study gets new results.
FILED_UNDER = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID")


class UnfileableError(Exception):
    """Says why no valid object can be filed beside a film. It quotes none of the film's values."""


@dataclass(frozen=True)
class FindingResult:
    name: str
    score: float
    threshold: float
    boxes: NDArray[np.float64]
    """A row of x_min, y_min, x_max, y_max and score for each. The film's corner is 0, 0."""

    @property
    def is_called(self) -> bool:
        return self.score >= self.threshold

    @property
    def words(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class FilmResult:
    source: Dataset
    """From `filing_of`."""
    version: str
    findings: Sequence[FindingResult]
    notices: Sequence[str]

    def uid(self, *role: object) -> str:
        """The same film and model always give the same UID, so a PACS keeps only one copy."""
        # A film may be processed again under its old UID, and then be called otherwise.
        calls = [bool(one.is_called) for one in self.findings]
        return self._uid_in_study(str(self.source.SOPInstanceUID), calls, *role)

    def _uid_in_study(self, *role: object) -> str:
        # A version's number may be given again after a database is lost, but not its thresholds.
        model = self.version, [(one.name, one.threshold) for one in self.findings]
        return uid_for([text_of(self.source, keyword) for keyword in FILED_UNDER], model, role)

    def header(self, kind: str, series_number: int) -> dict[str, Any]:
        """Give the arguments that both of highdicom's classes take."""
        return {
            "series_instance_uid": self._uid_in_study(kind, "series"),
            "series_number": series_number,
            "series_description": f"AI results, research only: {kind}",
            "sop_instance_uid": self.uid(kind),
            "instance_number": 1,
            "manufacturer": OUR_NAME,
            "manufacturer_model_name": self.version[-64:],
            "software_versions": __version__,
            "specific_character_set": "ISO_IR 192",
        }


def uid_for(*parts: object) -> str:
    """Derive a UID from a UUID, which needs no registered root (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(NAMESPACE, repr(parts)).int}"


def filing_of(header: Dataset) -> Dataset:
    """Copy just what files a result with its film, since highdicom would copy faults too."""
    source, declares_letters = Dataset(), bool(text_of(header, "SpecificCharacterSet"))
    for keyword in (*REQUIRED, *COPIED_EXACTLY, *EMPTIED_IF_INVALID, *DROPPED_IF_INVALID):
        value = text_of(header, keyword)
        if keyword in REQUIRED and not value:
            raise UnfileableError(f"it has no {keyword}")
        # Its letters could only be guessed, or were not those of the set that it declares.
        is_garbled = "\ufffd" in value or not (declares_letters or value.isascii())
        if is_garbled or not _is_valid(keyword, value):
            if keyword in (*REQUIRED, *COPIED_EXACTLY):
                raise UnfileableError(f"its {keyword} is not valid DICOM")
            value = ""
        if value or keyword not in DROPPED_IF_INVALID:
            setattr(source, keyword, value)
    if "Image Storage" not in uid.UID(source.SOPClassUID).name:
        raise UnfileableError("its SOPClassUID is no standard image's")
    if len({source.StudyInstanceUID, source.SeriesInstanceUID, source.SOPInstanceUID}) < 3:
        raise UnfileableError("its study, series and instance do not each have their own UID")
    return source


def _is_valid(keyword: str, value: str) -> bool:
    if keyword == "PatientSex":
        return value in ("M", "F", "O", "")
    try:
        validate_value(kind := datadict.dictionary_VR(keyword), value, config.RAISE)
        # That check passes a range, which only a query may hold, and the 31st of February.
        {"DA": DA, "TM": TM}.get(kind, str)(value)
    except ValueError:
        return False
    return value.isprintable() and not value.startswith("[")
