"""Write a report and a picture for each scored film, into an outbox."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydicom

from cxrgate.errors import InputError
from cxrgate.findings import parts_of
from cxrgate.imaging.radiograph import read_radiograph, without_warnings
from cxrgate.inference.api import ScoredFilms, thresholds_of
from cxrgate.inference.model import Model
from cxrgate.inference.predict import marks_to_show
from cxrgate.io.files import hash_file, replacing
from cxrgate.io.tables import CORNERS, DETECTIONS, conform
from cxrgate.pacs import results
from cxrgate.pacs.capture import secondary_capture
from cxrgate.pacs.report import structured_report
from cxrgate.runtime.progress import with_progress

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
    notices = [results.RESEARCH_ONLY, "This says nothing of any finding that it does not list."]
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
        warning = [results.UNFAMILIAR] if film["unfamiliar"] else []
        try:
            names = _write_both(film, version, found, [*warning, *notices], outbox)
        except results.UnfileableError as error:
            rows.append((film["image_id"], "", "", str(error)))
        else:
            rows.append((film["image_id"], *names, ""))
    return conform(rows, LISTING)


def _finding(
    name: str, scores: pd.DataFrame, marks: pd.DataFrame, film: dict[Any, Any]
) -> results.FindingResult:
    score, threshold = (float(scores[column][name]) for column in ("score", "threshold"))
    own = marks[marks["finding"].isin([name, *parts_of(name)]) & (score >= threshold)]
    shown = marks_to_show(own, threshold)
    corners = shown[CORNERS].to_numpy().clip(0, [film["width"], film["height"]] * 2)
    return results.FindingResult(name, score, threshold, np.column_stack([corners, shown["score"]]))


def _write_both(
    film: dict[Any, Any],
    version: str,
    findings: Sequence[results.FindingResult],
    notices: Sequence[str],
    outbox: Path,
) -> list[str]:
    path = Path(film["path"])
    if not film["sop_instance_uid"]:
        raise results.UnfileableError("it is no DICOM file with a SOPInstanceUID")
    if film["shares_its_uid"]:
        raise results.UnfileableError("a different file has the same SOPInstanceUID")
    if not path.is_file() or hash_file(path) != film["sha256"]:
        raise results.UnfileableError("its file has changed since it was scored")
    with without_warnings():
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        result = results.FilmResult(results.filing_of(header), version, findings, notices)
        makers = {
            f"{result.uid('report')}.dcm": lambda: structured_report(result),
            f"{result.uid('picture')}.dcm": lambda: secondary_capture(
                result, read_radiograph(path), header
            ),
        }
        for name, make in makers.items():
            if not (outbox / name).exists():
                with replacing(outbox / name) as partial:
                    make().save_as(partial, enforce_file_format=True)
    return list(makers)
