"""Write each film's results as a DICOM structured report and a picture."""

import textwrap
import unicodedata
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydicom
from highdicom import sc, sr
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, config, datadict, uid
from pydicom.valuerep import DA, TM, validate_value

from cxrgate import __version__
from cxrgate.data.files import hash_file, hash_text, replacing_durably
from cxrgate.data.tables import CORNERS, conform
from cxrgate.deployment.calls import source_of, thresholds_of
from cxrgate.deployment.predict import ScoredFilms
from cxrgate.imaging.greyscale import Pixels
from cxrgate.imaging.radiograph import orientation_of, read_radiograph, without_warnings
from cxrgate.imaging.tags import text_of
from cxrgate.imaging.triage import OUR_NAME
from cxrgate.models.model import Model

RESEARCH_ONLY = "For research only. Not a medical device, and not for clinical use."
NAMESPACE = uuid.UUID("6f1d0c0e-52b7-4c55-9a0b-7c1f3f6f2a41")
# A result that lacks one of these, or misspells any of the next, could reach the wrong record.
REQUIRED = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
COPIED_EXACTLY = ("PatientName", "AccessionNumber")
EMPTIED_IF_INVALID = (
    *("PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"),
    "ReferringPhysicianName",
)
DROPPED_IF_INVALID = ("IssuerOfPatientID", "StudyDescription")
ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
ISSUERS_NAMES = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")
SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
# A film that is moved to another patient or study gets new results.
FILED_UNDER = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID")


class UnfileableError(Exception):
    """Says why no valid object can be filed beside a film. It quotes none of the film's values."""


@dataclass(frozen=True)
class FindingResult:
    """One finding's call on one film, as `make_calls` allowed it."""

    name: str
    score: float
    threshold: float
    is_called: bool | None
    """None if it was not assessed. Its score is then left out, since that would pass for a call."""
    boxes: NDArray[np.float64]
    """A row of x_min, y_min, x_max, y_max and score for each. The film's corner is 0, 0."""

    @property
    def words(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class FilmResult:
    """All that a film's two objects say."""

    source: Dataset
    """From `filing_of`."""
    version: str
    findings: Sequence[FindingResult]
    notices: Sequence[str]

    def uid(self, *role: object) -> str:
        """Derive a UID from the film, the model and the calls, so a PACS keeps only one copy."""
        # A film may be processed again under its old UID, and then be called otherwise.
        calls = [finding.is_called for finding in self.findings]
        return self._uid_in_study(str(self.source.SOPInstanceUID), calls, *role)

    def _uid_in_study(self, *role: object) -> str:
        # A version's number may be given again after a database is lost, but not its thresholds.
        model = self.version, [(finding.name, finding.threshold) for finding in self.findings]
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
    for keyword in ISSUERS:
        if issuer := _issuer(header.get(keyword)):
            setattr(source, keyword, [issuer])
    return source


def _issuer(items: Sequence[Dataset] | None) -> Dataset:
    issuer = Dataset()
    for keyword in ISSUERS_NAMES if items else ():
        if items and (value := text_of(items[0], keyword)) and _is_valid(keyword, value):
            setattr(issuer, keyword, value)
    return issuer


def _with_the_films_clock(result: Dataset, header: Dataset) -> Dataset:
    """Keep the film's time zone, by which the study's time is read, and give our times in it."""
    offset = text_of(header, "TimezoneOffsetFromUTC")
    with suppress(ValueError):
        now = datetime.now(datetime.strptime(offset, "%z").tzinfo)
        result.TimezoneOffsetFromUTC = f"{now:%z}"
        for event in ("InstanceCreation", "Content", "Series"):
            if f"{event}Time" in result:
                setattr(result, f"{event}Date", f"{now:%Y%m%d}")
                setattr(result, f"{event}Time", f"{now:%H%M%S}")
    return result


def _is_valid(keyword: str, value: str) -> bool:
    if keyword == "PatientSex":
        return value in ("M", "F", "O", "")
    try:
        validate_value(kind := datadict.dictionary_VR(keyword), value, config.RAISE)
        # That check passes a range, which only a query may hold, and the 31st of February.
        {"DA": DA, "TM": TM}.get(kind, str)(value)
    except ValueError:
        return False
    # Not `isprintable`, which refuses the wide spaces and joiners of Japanese and Persian names.
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in value)
    return not has_controls and not value.startswith("[")


type Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.PlanarROIMeasurementsAndQualitativeEvaluations
)

REPORT_SERIES = 9901
OUR_SCHEME = "99CXRGATE"
SNOMED = {
    "aortic_calcification": ("237897009", "Vascular calcification"),
    "cardiomegaly": ("8186001", "Cardiomegaly"),
    "effusion": ("60046008", "Pleural effusion"),
    "fracture": ("125605004", "Fracture of bone"),
    "mass": ("4147007", "Mass"),
    "nodule": ("27925004", "Nodule"),
    "pneumonia": ("233604007", "Pneumonia"),
    "pneumothorax": ("36118008", "Pneumothorax"),
    "tuberculosis": ("56717001", "Tuberculosis"),
}
SITES = {"aortic_calcification": sr.CodedConcept("15825003", "SCT", "Aorta")}
CHEST_FILM = sr.CodedConcept("399208008", "SCT", "Plain chest X-ray")
POSITIVE = sr.CodedConcept("10828004", "SCT", "Positive")
NEGATIVE = sr.CodedConcept("260385009", "SCT", "Negative")
NOT_ATTEMPTED = sr.CodedConcept("111225", "DCM", "Not Attempted")
CALLS = {True: POSITIVE, False: NEGATIVE, None: NOT_ATTEMPTED}
# A score is not called a probability, since it need not be calibrated.
SCORE = sr.CodedConcept("score", OUR_SCHEME, "Model score")
THRESHOLD = sr.CodedConcept("threshold", OUR_SCHEME, "Decision threshold")
NO_UNITS = sr.CodedConcept("1", "UCUM", "no units")
DEVICE = sr.CodedConcept("121007", "DCM", "Device")
EVALUATIONS = sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
COMMENT = sr.CodedConcept("121106", "DCM", "Comment")


def structured_report(result: FilmResult) -> sr.ComprehensiveSR:
    """Make a measurement report (PS3.16 TID 1500) of the calls, the boxes and the notices."""
    device = sr.DeviceObserverIdentifyingAttributes(
        uid_for(result.version), manufacturer_name=OUR_NAME, model_name=result.version
    )
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(DEVICE, device)),
        CHEST_FILM,
        [group for finding in result.findings for group in _groups(result, finding)],
    )
    notices = sr.ContainerContentItem(EVALUATIONS, relationship_type="CONTAINS")
    notices.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(COMMENT, notice, "CONTAINS") for notice in result.notices]
    )
    content[0].ContentSequence.append(notices)
    return sr.ComprehensiveSR(
        [result.source], content[0], is_complete=True, **result.header("report", REPORT_SERIES)
    )


def _groups(result: FilmResult, finding: FindingResult) -> Iterator[Group]:
    """Give a group for the whole film, and one for each box."""
    film, code = (result.source.SOPClassUID, result.source.SOPInstanceUID), _code_of(finding)
    algorithm = sr.AlgorithmIdentification(OUR_NAME, result.version)
    sites = [sr.FindingSite(SITES[finding.name])] if finding.name in SITES else None
    numbers = [_number(SCORE, finding.score), _number(THRESHOLD, finding.threshold)]
    # It has no finding type, which a viewer would show as found even if the call is negative.
    yield sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(result.uid(finding.name), finding.words),
        algorithm_id=algorithm,
        finding_sites=sites,
        measurements=None if finding.is_called is None else numbers,
        qualitative_evaluations=[sr.QualitativeEvaluation(code, CALLS[finding.is_called])],
        source_images=[sr.SourceImageForMeasurementGroup(*film)],
    )
    for number, (left, top, right, bottom, score) in enumerate(finding.boxes, start=1):
        outline = np.array(
            [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        )
        yield sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(result.uid(finding.name, number), f"{finding.words} {number}"),
            sr.ImageRegion("POLYLINE", outline, sr.SourceImageForRegion(*film)),
            finding_type=code,
            finding_sites=sites,
            algorithm_id=algorithm,
            measurements=[_number(SCORE, score)],
        )


def _number(name: sr.CodedConcept, value: float) -> sr.Measurement:
    return sr.Measurement(name, float(f"{value:.6g}"), NO_UNITS)


def _code_of(finding: FindingResult) -> sr.CodedConcept:
    if finding.name in SNOMED:
        value, meaning = SNOMED[finding.name]
        return sr.CodedConcept(value, "SCT", meaning)
    return sr.CodedConcept(hash_text(finding.name)[:16], OUR_SCHEME, finding.words[:64])


CAPTURE_SERIES = 9902
MARK_COLOUR, BACKING_COLOUR, NOTICE_COLOUR = "#ffb000", "#301800", "#8fd3ff"
LETTERS_ACROSS = 72
# The words must be legible under the smallest film.
LEAST_WIDTH = 480


def secondary_capture(result: FilmResult, pixels: Pixels, header: Dataset) -> sc.SCImage:
    """Draw the calls on a film. `pixels` are upright, with bone bright, as a viewer shows them."""
    source = result.source
    capture = sc.SCImage(
        np.asarray(_picture(result, pixels)),
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        study_instance_uid=source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **result.header("picture", CAPTURE_SERIES),
    )
    capture.copy_patient_and_study_information(source)
    # highdicom insists on an orientation, and a guess could label the wrong side.
    capture.PatientOrientation = []
    capture.ConversionType, capture.BodyPartExamined = "WSD", "CHEST"
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.SOPInstanceUID
    capture.SourceImageSequence = [reference]
    for keyword, inherited in {"LossyImageCompression": "01", "BurnedInAnnotation": "YES"}.items():
        if header.get(keyword) == inherited:
            setattr(capture, keyword, inherited)
    if shape := _shape_of_pixels(header):
        capture.PixelAspectRatio = shape
    return capture


def _shape_of_pixels(header: Dataset) -> list[int] | None:
    """Give the upright film's pixels' height and width, unless they are square."""
    for keyword in SPACINGS:
        with suppress(ArithmeticError, TypeError, ValueError):
            height, width = map(float, header.get(keyword))
            if orientation_of(header).is_transposed:
                width, height = height, width
            ratio = round(1000 * height / width)
            return [ratio, 1000] if 0 < ratio != 1000 else None
    return None


def _picture(result: FilmResult, pixels: Pixels) -> Image.Image:
    """Draw the boxes on the film's own pixels, and the text below, where it hides nothing."""
    film = Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).convert("RGB")
    width = max(film.width, LEAST_WIDTH)
    font = ImageFont.load_default(size := width // 40)
    pen = ImageDraw.Draw(film)
    for finding in result.findings:
        for left, top, right, bottom in finding.boxes[:, :4].round():
            corners = left, top, max(right - 1, left), max(bottom - 1, top)
            pen.rectangle(corners, outline=MARK_COLOUR, width=1 + film.width // 600)
            across = min(left, film.width - font.getlength(finding.words))
            above = top - 1.3 * size
            place = across, above if above > 0 else bottom
            pen.rectangle(pen.textbbox(place, finding.words, font), BACKING_COLOUR)
            pen.text(place, finding.words, MARK_COLOUR, font)

    texts = [
        (_in_words(finding), MARK_COLOUR if finding.is_called else "white")
        for finding in result.findings
    ]
    texts += [(text, NOTICE_COLOUR) for text in (*result.notices, f"Model: {result.version}")]
    lines = [(line, ink) for text, ink in texts for line in textwrap.wrap(text, LETTERS_ACROSS)]
    leading = round(1.35 * size)
    picture = Image.new("RGB", (width, film.height + leading * (len(lines) + 1)))
    picture.paste(film)
    for row, (line, ink) in enumerate(lines):
        ImageDraw.Draw(picture).text((size, film.height + leading * (row + 0.5)), line, ink, font)
    return picture


def _in_words(finding: FindingResult) -> str:
    if finding.is_called is None:
        return f"{finding.words}: not assessed"
    return (
        f"{finding.words}: {'POSITIVE' if finding.is_called else 'negative'} "
        f"(score {finding.score:.3g}, threshold {finding.threshold:.3g})"
    )


LISTING = dict.fromkeys(["image_id", "report", "picture", "refusal"], "str")


def write_results(
    scored: ScoredFilms, model: Model, outbox: Path, *, clashing: Collection[str] = ()
) -> pd.DataFrame:
    """Write each film's two objects, unless they are there. List them, or why it has none.

    `clashing` are the films whose SOPInstanceUID an earlier, different file had.
    """
    findings = [name for name in scored.approval.findings if name in thresholds_of(model)]
    version = source_of(model).version
    notices = [RESEARCH_ONLY, "This says nothing of any finding that it does not list."]
    if notice := getattr(model, "notice", None):
        notices.append(f"The model's training: {notice}")
    calls = {(row["image_id"], row["finding"]): row for row in scored.scores.to_dict("records")}
    boxes, boxes_of = (
        scored.boxes[[*CORNERS, "score"]].to_numpy(),
        scored.boxes.groupby(["image_id", "finding"]).indices,
    )

    outbox.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[str, ...]] = []
    files = scored.images.groupby("sop_instance_uid")["sha256"].transform("nunique")
    shares_its_uid = (files > 1) | scored.images["image_id"].isin(clashing)
    for film in scored.images.assign(shares_its_uid=shares_its_uid).to_dict("records"):
        keys = [(film["image_id"], name) for name in findings]
        found = [_finding(calls[key], boxes[boxes_of.get(key, [])], film) for key in keys]
        notes = sorted({f"N{note[1:]}." for key in keys if (note := calls[key]["note"])})
        try:
            if scored.approval.refusal or not findings:
                raise UnfileableError(scored.approval.refusal or "the model has no threshold")
            names = _write_both(film, version, found, [*notes, *notices], outbox)
        except UnfileableError as error:
            rows.append((film["image_id"], "", "", str(error)))
        else:
            rows.append((film["image_id"], *names, ""))
    return conform(rows, LISTING)


def _finding(
    call: dict[Any, Any], boxes: NDArray[np.float64], film: dict[Any, Any]
) -> FindingResult:
    corners = boxes[:, :4].clip(0, [film["width"], film["height"]] * 2)
    is_called = None if pd.isna(call["decision"]) else bool(call["decision"])
    within = np.column_stack([corners, boxes[:, 4]])
    return FindingResult(call["finding"], call["score"], call["threshold"], is_called, within)


def _as_stored(result: FilmResult, header: Dataset) -> FilmResult:
    """Move the boxes from the upright film to the stored pixels, which a report refers to."""
    findings = []
    for finding in result.findings:
        corners, scores = np.hsplit(finding.boxes, [4])
        corners = orientation_of(header).boxes_as_stored(corners, header.Columns, header.Rows)
        findings.append(replace(finding, boxes=np.hstack([corners, scores])))
    return replace(result, findings=findings)


def _write_both(
    film: dict[Any, Any],
    version: str,
    findings: Sequence[FindingResult],
    notices: Sequence[str],
    outbox: Path,
) -> list[str]:
    path = Path(film["path"])
    if not film["sop_instance_uid"]:
        raise UnfileableError("it is no DICOM file with a SOPInstanceUID")
    if film["shares_its_uid"]:
        raise UnfileableError("a different file has the same SOPInstanceUID")
    if not path.is_file() or hash_file(path) != film["sha256"]:
        raise UnfileableError("its file has changed since it was scored")
    with without_warnings():
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        result = FilmResult(filing_of(header), version, findings, notices)
        makers = {
            f"{result.uid('report')}.dcm": lambda: structured_report(_as_stored(result, header)),
            f"{result.uid('picture')}.dcm": lambda: secondary_capture(
                result, read_radiograph(path), header
            ),
        }
        for name, make in makers.items():
            if not (outbox / name).exists():
                try:
                    made = _with_the_films_clock(make(), header)
                # highdicom checks more than `filing_of` does. One film must not stop the others.
                except (AttributeError, KeyError, TypeError, ValueError) as error:
                    raise UnfileableError("its header gives no valid object") from error
                with replacing_durably(outbox / name) as partial:
                    made.save_as(partial, enforce_file_format=True)
    return list(makers)
