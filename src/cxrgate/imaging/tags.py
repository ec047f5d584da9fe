"""The few DICOM attributes that we keep. No name, number, date or free text is among them."""

import re

from pydicom import Dataset

KEPT_AS_THEY_ARE = {
    "sex": "PatientSex",
    "age": "PatientAge",
    "manufacturer": "Manufacturer",
    "modality": "Modality",
    "burned_in_annotation": "BurnedInAnnotation",
}
FRONTAL_WORDS = {"PA", "AP", "FRONTAL"}
LATERAL_WORDS = {"L", "LL", "RL", "LAT", "LATERAL", "LLAT", "RLAT"}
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


def is_lateral(view: str) -> bool:
    """Judge a view as a tag or a sheet gives it.

    >>> [is_lateral(view) for view in ("LL", "left lateral", "AP lateral decubitus", "")]
    [True, True, False, False]
    """
    words = _words(view)
    return bool(words & LATERAL_WORDS) and not words & FRONTAL_WORDS


def _is_other_body_part(body_part: str) -> bool:
    words = _words(body_part)
    return bool(words & OTHER_BODY_PARTS) and not words & CHEST_WORDS


def _is_other_modality(modality: str) -> bool:
    return modality.upper() in OTHER_MODALITIES


# A tag, its test, and the reason that a film is then turned away with.
RULED_OUT = (
    ("view", is_lateral, "lateral"),
    ("body_part", _is_other_body_part, "not a chest"),
    ("modality", _is_other_modality, "not a chest"),
)


def _view(film: Dataset) -> str:
    if position := text_of(film, "ViewPosition"):
        return position
    # A film whose rows run towards the patient's front or back was taken from the side.
    sideways = next(iter(film.get("PatientOrientation") or ""), "").startswith(("A", "P"))
    described = _code_meaning(film, "ViewCodeSequence") or text_of(film, "SeriesDescription")
    return "LATERAL" if sideways or is_lateral(described) else ""


def _body_part(film: Dataset) -> str:
    if part := text_of(film, "BodyPartExamined") or _code_meaning(film, "AnatomicRegionSequence"):
        return part
    words = _words(f"{text_of(film, 'StudyDescription')} {text_of(film, 'SeriesDescription')}")
    return min(words & CHEST_WORDS or words & OTHER_BODY_PARTS, default="")


def _code_meaning(film: Dataset, keyword: str) -> str:
    return next((text_of(code, "CodeMeaning") for code in film.get(keyword) or ()), "")


def _words(text: str) -> set[str]:
    return set(re.findall("[A-Z]+", text.upper()))
