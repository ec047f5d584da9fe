"""Tell a frontal chest film for presentation from all else that a PACS files under its study."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from cxrgate.imaging.faults import FOR_PROCESSING, NOT_A_RADIOGRAPH, OUR_OWN_OUTPUT
from cxrgate.imaging.tags import RULED_OUT, kept_tags, text_of, words_of

OUR_NAME = "cxrgate"

# Reports, presentation states, key objects, documents, photographs, waveforms and the like.
OTHER_OBJECTS = {"SR", "PR", "KO", "DOC", "SEG", "REG", "FID", "XC", "ECG", "HD", "AU", "RTIMAGE"}
# Scanned document, drawing and synthetic image. Public sets' real films say WSD or DF.
OTHER_CONVERSIONS = {"SD", "DRW", "SYN"}
CAPTURE_TYPES = {"SCREEN", "SCREENSHOT", "SCREENSAVE", "DOSE", "REPORT"}
CAPTURE_WORDS = {
    *CAPTURE_TYPES,
    *("DOSIS", "FORM", "REQUEST", "REQUISITION", "CONSENT", "DOCUMENT", "DOCUMENTS", "PAPERWORK"),
    *("AI", "CAD", "RESULT", "RESULTS", "FINDINGS", "HEATMAP", "OVERLAY", "ANNOTATED", "SUMMARY"),
}
# With the ribs taken out, or only the ribs left, a film is another program's reading of the chest.
SUBTRACTED = re.compile(r"BONE.?SUPPRESS|SUBTRACT")
# Marks in colour are small. A tint, or what JPEG leaves on grey, is weak.
COLOURED_SHARE, COLOUR_STRENGTH = 0.001, 0.25


def why_set_aside(header: Dataset) -> tuple[str, str] | None:
    """Give a reason and its detail, which quotes no free text, or None for a film to keep."""
    if text_of(header, "Manufacturer") == OUR_NAME:
        return OUR_OWN_OUTPUT, ""
    if detail := _other_object(header):
        return NOT_A_RADIOGRAPH, detail
    kept = kept_tags(header)
    for tag, rules_out, reason in RULED_OUT:
        if rules_out(kept.get(tag, "")):
            return reason, f"{tag} is {kept[tag]}"
    if "PROCESSING" in words_of(text_of(header, "PresentationIntentType")):
        return FOR_PROCESSING, "PresentationIntentType is FOR PROCESSING"
    if "For Processing" in (name := _class_name(header)):
        return FOR_PROCESSING, f"the SOP class is {name}"
    if detail := _capture(header):
        return NOT_A_RADIOGRAPH, detail
    return None


def is_coloured(colours: NDArray[Any]) -> bool:
    """Whether an RGB picture holds colour, as a heat map or a drawn box does and no film can."""
    spread = np.ptp(colours, axis=2)
    return bool((spread > COLOUR_STRENGTH * colours.max()).mean() > COLOURED_SHARE)


def _other_object(header: Dataset) -> str:
    if (modality := text_of(header, "Modality").upper()) in OTHER_OBJECTS:
        return f"modality is {modality}"
    if "Storage" in (name := _class_name(header)) and "Image" not in name:
        return f"the SOP class is {name}"
    return ""


def _capture(header: Dataset) -> str:
    if (conversion := text_of(header, "ConversionType").upper()) in OTHER_CONVERSIONS:
        return f"ConversionType is {conversion}"
    image_type, description = text_of(header, "ImageType"), text_of(header, "SeriesDescription")
    if words := _without_low_dose(image_type) & CAPTURE_TYPES:
        return f"ImageType has {min(words)}"
    if SUBTRACTED.search(f"{image_type} {description}".upper()):
        return "its tags say that bone or tissue was subtracted"
    # The class alone says little: RSNA's and SIIM's films are all secondary captures.
    if conversion or "Secondary Capture" in _class_name(header):
        if words := _without_low_dose(description) & CAPTURE_WORDS:
            return f"a secondary capture whose description has {min(words)}"
        if "DERIVED" in words_of(image_type) and (header.get("SamplesPerPixel") or 1) > 1:
            return "a derived secondary capture, stored as colour"
    return ""


def _without_low_dose(text: str) -> set[str]:
    words = words_of(text)
    return words - {"DOSE"} if "LOW" in words else words


def _class_name(header: Dataset) -> str:
    """Name the SOP class, if the standard does. Any other says nothing about the pixels."""
    stated = text_of(header, "SOPClassUID") or text_of(header.file_meta, "MediaStorageSOPClassUID")
    sop_class = uid.UID(stated)
    return sop_class.name if sop_class.type == "SOP Class" else ""
