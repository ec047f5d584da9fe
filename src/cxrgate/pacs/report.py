"""A film's results as a structured report (PS3.16 TID 1500)."""

from collections.abc import Iterator

import numpy as np
from highdicom import sr

from cxrgate.imaging.triage import OUR_NAME
from cxrgate.io.files import hash_text
from cxrgate.pacs.results import FilmResult, FindingResult, uid_for

type Group = (
    sr.MeasurementsAndQualitativeEvaluations | sr.PlanarROIMeasurementsAndQualitativeEvaluations
)

SERIES_NUMBER = 9901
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
        [result.source], content[0], is_complete=True, **result.header("report", SERIES_NUMBER)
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
