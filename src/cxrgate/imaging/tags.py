"""The DICOM attributes that cxrgate keeps, and those that tie a result to its study."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from cxrgate.data.files import hash_text
from cxrgate.data.sheets.sheet import PLACEHOLDER

if TYPE_CHECKING:
    from pydicom import Dataset

KEPT_AS_THEY_ARE = {
    "sex": "PatientSex",
    "age": "PatientAge",
    "manufacturer": "Manufacturer",
    "modality": "Modality",
    "burned_in_annotation": "BurnedInAnnotation",
}
FRONTAL_WORDS = {"PA", "AP", "FRONTAL"}
LATERAL_WORDS = {"L", "LL", "RL", "LAT", "LATERAL", "LLAT", "RLAT", "SEITLICH", "PROFIL"}
DECUBITUS_WORDS = {"DECUBITUS", "DECUB"}
OTHER_PROJECTIONS = {
    *("OBLIQUE", "OBL", "RLO", "LLO", "RAO", "LAO", "RPO", "LPO"),
    *("RLD", "LLD", *DECUBITUS_WORDS, "LORDOTIC", "AXIAL", "TANGENTIAL", "SWIMMERS"),
    # PadChest's word for a view of the ribs.
    "COSTAL",
}
BEDSIDE_WORDS = {"PORTABLE", "PORT", "MOBILE", "BEDSIDE", "SUPINE"}
SPELLINGS = {
    r"\bP\. ?A\b|POSTERO\W?ANTERIOR|POSTERIOR\WANTERIOR": "PA",
    r"\bA\. ?P\b|ANTERO\W?POSTERIOR|ANTERIOR\WPOSTERIOR": "AP",
    # These only mean lying on the back.
    r"DECUBITUS (DORSAL|SUPIN)\w*|(DORSAL|SUPINE) DECUBITUS": "SUPINE",
}
# From PS3.16 CID 4010, as SNOMED CT and as the older SNOMED RT. A code's meaning may be translated.
VIEW_CODES = {
    **dict.fromkeys(["272479007", "R-10214", "R-40888"], "PA"),
    **dict.fromkeys(["399348003", "R-10206"], "AP"),
    **dict.fromkeys(["399033003", "R-10202"], "FRONTAL"),
    **dict.fromkeys(["399067008", "R-102CD", "399173006", "R-10236"], "LATERAL"),
    **dict.fromkeys(["399198007", "R-10232"], "LATERAL"),
    **dict.fromkeys(["399182000", "R-102C1"], "OBLIQUE"),
}
CHEST_WORDS = {"CHEST", "THORAX", "TORAX", "CXR", "LUNG", "LUNGS", "HEART", "RIB", "RIBS"}
# These two list what is ruled out, so that a word that we don't know loses no film.
OTHER_BODY_PARTS = {
    *("ABDOMEN", "KUB", "PELVIS", "SPINE", "CSPINE", "TSPINE", "LSPINE", "SSPINE", "COCCYX"),
    *("NECK", "SKULL", "HEAD", "BRAIN", "JAW", "TEETH", "BREAST", "EXTREMITY"),
    *("CLAVICLE", "SHOULDER", "ARM", "HUMERUS", "ELBOW", "FOREARM", "WRIST", "HAND", "FINGER"),
    *("HIP", "LEG", "THIGH", "FEMUR", "KNEE", "TIBIA", "ANKLE", "FOOT", "TOE"),
}
OTHER_MODALITIES = {"CT", "MR", "US", "MG", "NM", "PT", "XA", "RF", "IO", "PX", "ES", "BMD"}


def kept_tags(film: Dataset) -> dict[str, str]:
    tags = {name: text_of(film, keyword) for name, keyword in KEPT_AS_THEY_ARE.items()}
    tags |= {"view": _view(film), "body_part": _body_part(film)}
    return {name: value for name, value in tags.items() if value}


def text_of(film: Dataset, keyword: str) -> str:
    return str(film.get(keyword) or "").strip()


def words_of(text: str) -> set[str]:
    """Split text into words in upper case, without accents, and with a view spelled one way."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).upper()
    for pattern, spelling in SPELLINGS.items():
        text = re.sub(pattern, f" {spelling} ", text)
    return set(re.findall("[A-Z]+", text))


def is_frontal(view: str) -> bool:
    """Tell whether a view is PA, AP or frontal. An unknown one is neither this nor ruled out."""
    words = words_of(view)
    return bool(words & FRONTAL_WORDS) and not words & (LATERAL_WORDS - {"L"} | OTHER_PROJECTIONS)


def is_lateral(view: str) -> bool:
    """Tell whether a view, as a tag or a sheet gives it, is lateral.

    >>> [is_lateral(view) for view in ("LL", "left lateral", "p.a. + lat.", "portable L", "")]
    [True, True, False, False, False]
    """
    words = words_of(view)
    # At the bedside, a lone L is the side marker.
    lateral = LATERAL_WORDS - {"L"} if words & BEDSIDE_WORDS else LATERAL_WORDS
    return bool(words & lateral) and not words & (FRONTAL_WORDS | OTHER_PROJECTIONS)


def is_other_projection(view: str) -> bool:
    """Tell whether a view is oblique, decubitus or otherwise neither frontal nor lateral.

    >>> [is_other_projection(view) for view in ("RLO", "AP lateral decubitus", "PA + oblique")]
    [True, True, False]
    """
    # A list of a study's views doesn't say which of them this film is.
    listed = re.split(r"[+&]|\b(?:AND|UND|ET)\b", view.upper())
    return bool(words_of(view) & OTHER_PROJECTIONS) and not any(map(is_frontal, listed))


def _is_other_body_part(body_part: str) -> bool:
    words = words_of(body_part)
    return bool(words & OTHER_BODY_PARTS) and not words & CHEST_WORDS


def _is_other_modality(modality: str) -> bool:
    return modality.upper() in OTHER_MODALITIES


# A tag, its test, and the reason that a film is then turned away with.
RULED_OUT = (
    ("view", is_lateral, "lateral"),
    ("body_part", _is_other_body_part, "not a chest"),
    ("modality", _is_other_modality, "not a chest"),
    ("view", is_other_projection, "other projection"),
)


def _view(film: Dataset) -> str:
    """Read the view from its own tags, or else the orientation, or else the description."""
    position, coded = text_of(film, "ViewPosition"), _coded_view(film)
    # Where the two disagree, the film is not known to be frontal.
    for view in (position, coded):
        if _not_frontal(view):
            return view
    for view in (position, coded):
        if is_frontal(view):
            return view
    # A film whose rows run towards the patient's front or back was taken from the side.
    if next(iter(film.get("PatientOrientation") or ""), "").startswith(("A", "P")):
        return "LATERAL"
    return _not_frontal(text_of(film, "SeriesDescription")) or position


def _coded_view(film: Dataset) -> str:
    for code in film.get("ViewCodeSequence") or ():
        meaning = text_of(code, "CodeMeaning")
        named = _not_frontal(meaning) or max(words_of(meaning) & FRONTAL_WORDS, default="")
        return VIEW_CODES.get(text_of(code, "CodeValue"), named)
    return ""


def _not_frontal(text: str) -> str:
    """Give the one word that rules a view out, so that no free text is kept."""
    if is_other_projection(text):
        return min(words_of(text) & OTHER_PROJECTIONS)
    return "LATERAL" if is_lateral(text) else ""


def _body_part(film: Dataset) -> str:
    if part := text_of(film, "BodyPartExamined") or _code_meaning(film, "AnatomicRegionSequence"):
        return part
    words = words_of(f"{text_of(film, 'StudyDescription')} {text_of(film, 'SeriesDescription')}")
    return min(words & CHEST_WORDS or words & OTHER_BODY_PARTS, default="")


def _code_meaning(film: Dataset, keyword: str) -> str:
    return next((text_of(code, "CodeMeaning") for code in film.get(keyword) or ()), "")


COPIED = {
    "study_instance_uid": "StudyInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "sop_instance_uid": "SOPInstanceUID",
    "accession_number": "AccessionNumber",
}
IDENTIFIERS = [*COPIED, "patient_id", "view", "manufacturer", "site", "station"]
# De-identifiers write such dates as 0001-01-01, 1900-01-01 and 1970-01-01.
EARLIEST_FILM = datetime(1971, 1, 1)
# A film's clock may be in another time zone.
CLOCKS_DIFFER = timedelta(days=2)
YEARS_PER_UNIT = {"Y": 1, "M": 1 / 12, "W": 1 / 52, "D": 1 / 365}
OLDEST = 120


def identifiers_of(header: Dataset) -> dict[str, str]:
    found = {name: text_of(header, keyword) for name, keyword in COPIED.items()} | kept_tags(header)
    found |= {"patient_id": _patient(header), "site": text_of(header, "InstitutionName")}
    found |= {"station": text_of(header, "StationName")}
    return {name: found.get(name, "") for name in IDENTIFIERS}


def time_of(header: Dataset) -> datetime | None:
    """Give the time at which the film was taken, by the clock of its hospital.

    A dummy date, a future one and a time with no date are passed over.
    """
    pairs = (
        date + text_of(header, f"{event}Time")
        for event in ("Acquisition", "Study", "Series", "Content")
        if (date := text_of(header, f"{event}Date"))
    )
    for text in (text_of(header, "AcquisitionDateTime"), *pairs):
        if (time := _parsed(text)) and EARLIEST_FILM <= time <= datetime.now() + CLOCKS_DIFFER:
            return time
    return None


def age_of(header: Dataset) -> float | None:
    """Give the patient's age in years, as the header states it or else from the date of birth."""
    years = None
    if stated := re.fullmatch(r"(\d{1,3}) ?([YMWD]?)", text_of(header, "PatientAge").upper()):
        years = int(stated[1]) * YEARS_PER_UNIT[stated[2] or "Y"]
    elif (born := _parsed(text_of(header, "PatientBirthDate"))) and (taken := time_of(header)):
        years = (taken - born).days / 365.25
    if years is None or not 0 <= years <= OLDEST:
        return None
    # Whole years, since a finer age beside the film's time would give the date of birth away.
    return float(int(years)) if years >= 1 else round(years, 1)


def _parsed(text: str) -> datetime | None:
    # Before DICOM 3, a date had dots and a time had colons.
    if digits := re.match(r"\d{8,14}", re.sub("[.:]", "", text)):
        with suppress(ValueError):
            return datetime.strptime(digits[0].ljust(14, "0"), "%Y%m%d%H%M%S")
    return None


def _patient(header: Dataset) -> str:
    """Hash the id and its issuer. Ids can be guessed, so key the hash before it is written down."""
    patient = text_of(header, "PatientID")
    if not patient or re.fullmatch(PLACEHOLDER, patient):
        return ""
    return "p" + hash_text(f"{text_of(header, 'IssuerOfPatientID')}\\{patient}")[:20]
