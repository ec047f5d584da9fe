"""Write each film's results as a DICOM structured report and a picture."""

import textwrap
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from cxrgate.data.files import hash_file, hash_text, replacing
from cxrgate.data.findings import parts_of
from cxrgate.data.tables import CORNERS, DETECTIONS, conform
from cxrgate.deployment.predict import ScoredFilms, thresholds_of
from cxrgate.errors import InputError
from cxrgate.imaging.greyscale import Pixels
from cxrgate.imaging.radiograph import orientation_of, read_radiograph, without_warnings
from cxrgate.imaging.tags import text_of
from cxrgate.imaging.triage import OUR_NAME
from cxrgate.models.model import Model
from cxrgate.models.predict import marks_to_show
from cxrgate.runtime.progress import with_progress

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


type Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.PlanarROIMeasurementsAndQualitativeEvaluations
)

REPORT_SERIES = 9901
OUR_SCHEME = "99CXRGATE"
SNOMED = {
    "cardiomegaly": ("8186001", "Cardiomegaly"),
    "effusion": ("60046008", "Pleural effusion"),
    "mass": ("4147007", "Mass"),
    "nodule": ("27925004", "Nodule"),
    "pneumonia": ("233604007", "Pneumonia"),
    "pneumothorax": ("36118008", "Pneumothorax"),
}
CHEST_FILM = sr.CodedConcept("399208008", "SCT", "Plain chest X-ray")
POSITIVE = sr.CodedConcept("10828004", "SCT", "Positive")
NEGATIVE = sr.CodedConcept("260385009", "SCT", "Negative")
# A score is not called a probability, since it need not be calibrated.
SCORE = sr.CodedConcept("score", OUR_SCHEME, "Model score")
THRESHOLD = sr.CodedConcept("threshold", OUR_SCHEME, "Decision threshold")
NO_UNITS = sr.CodedConcept("1", "UCUM", "no units")
DEVICE = sr.CodedConcept("121007", "DCM", "Device")
EVALUATIONS = sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
COMMENT = sr.CodedConcept("121106", "DCM", "Comment")


def structured_report(result: FilmResult) -> sr.ComprehensiveSR:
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
        [sr.TextContentItem(COMMENT, one, "CONTAINS") for one in result.notices]
    )
    content[0].ContentSequence.append(notices)
    return sr.ComprehensiveSR(
        [result.source], content[0], is_complete=True, **result.header("report", REPORT_SERIES)
    )


def _groups(result: FilmResult, finding: FindingResult) -> Iterator[Group]:
    """Give a group for the whole film, and one for each box."""
    film, code = (result.source.SOPClassUID, result.source.SOPInstanceUID), _code_of(finding)
    algorithm = sr.AlgorithmIdentification(OUR_NAME, result.version)
    # It has no finding type, which a viewer would show as found even if the call is negative.
    yield sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(result.uid(finding.name), finding.words),
        algorithm_id=algorithm,
        measurements=[_number(SCORE, finding.score), _number(THRESHOLD, finding.threshold)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(code, POSITIVE if finding.is_called else NEGATIVE)
        ],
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
    """`pixels` have bone bright, as a viewer shows the film whose `header` this is."""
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
    return capture


def _picture(result: FilmResult, pixels: Pixels) -> Image.Image:
    """Keep each pixel in its place. The text goes below the film, where it hides no anatomy."""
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
        (
            f"{one.words}: {'POSITIVE' if one.is_called else 'negative'} "
            f"(score {one.score:.3g}, threshold {one.threshold:.3g})",
            MARK_COLOUR if one.is_called else "white",
        )
        for one in result.findings
    ]
    texts += [(text, NOTICE_COLOUR) for text in (*result.notices, f"Model: {result.version}")]
    lines = [(line, ink) for text, ink in texts for line in textwrap.wrap(text, LETTERS_ACROSS)]
    leading = round(1.35 * size)
    picture = Image.new("RGB", (width, film.height + leading * (len(lines) + 1)))
    picture.paste(film)
    for row, (line, ink) in enumerate(lines):
        ImageDraw.Draw(picture).text((size, film.height + leading * (row + 0.5)), line, ink, font)
    return picture


LISTING = dict.fromkeys(["image_id", "report", "picture", "refusal"], "str")


def reportable_findings(model: Model) -> list[str]:
    approved = getattr(model, "approved_findings", None) or []
    if not (findings := [name for name in approved if name in thresholds_of(model)]):
        raise InputError(
            "DICOM results hold only findings that have a threshold and passed the gates, and "
            "this model is not known to have any.\nGive models:/NAME@champion as the model."
        )
    return findings


def write_results(scored: ScoredFilms, model: Model, outbox: Path) -> pd.DataFrame:
    """List each film's two files, or why it has none. A file that is there is left as it is."""
    findings, version = reportable_findings(model), str(getattr(model, "version", None))
    notices = [RESEARCH_ONLY, "This says nothing of any finding that it does not list."]
    if notice := getattr(model, "notice", None):
        notices.append(f"The model's training: {notice}")
    marks = conform([], DETECTIONS) if scored.detections is None else scored.detections
    scores_of, marks_of = (table.groupby("image_id").indices for table in (scored.scores, marks))

    outbox.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[str, ...]] = []
    files = scored.images.groupby("sop_instance_uid")["sha256"].transform("nunique")
    films = scored.images.assign(shares_its_uid=files > 1).to_dict("records")
    for film in with_progress(films, "Writing DICOM results", total=len(films)):
        scores = scored.scores.iloc[scores_of[film["image_id"]]].set_index("finding")
        boxes = marks.iloc[marks_of.get(film["image_id"], [])]
        found = [_finding(name, scores, boxes, film) for name in findings]
        warning = [UNFAMILIAR] if film["unfamiliar"] else []
        try:
            names = _write_both(film, version, found, [*warning, *notices], outbox)
        except UnfileableError as error:
            rows.append((film["image_id"], "", "", str(error)))
        else:
            rows.append((film["image_id"], *names, ""))
    return conform(rows, LISTING)


def _finding(
    name: str, scores: pd.DataFrame, marks: pd.DataFrame, film: dict[Any, Any]
) -> FindingResult:
    score, threshold = (float(scores[column][name]) for column in ("score", "threshold"))
    own = marks[marks["finding"].isin([name, *parts_of(name)]) & (score >= threshold)]
    shown = marks_to_show(own, threshold)
    corners = shown[CORNERS].to_numpy().clip(0, [film["width"], film["height"]] * 2)
    return FindingResult(name, score, threshold, np.column_stack([corners, shown["score"]]))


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
                with replacing(outbox / name) as partial:
                    make().save_as(partial, enforce_file_format=True)
    return list(makers)
