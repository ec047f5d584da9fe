"""A sheet with a row per film and a column per finding, and optionally a sheet of boxes."""

from collections.abc import Sequence

import pandas as pd

from cxrgate.cohorts.readers.shared import stack_labels
from cxrgate.config.cohorts import BoxSheet, CohortConfig
from cxrgate.errors import InputError
from cxrgate.findings import DEFAULT_FINDINGS, canonical_name
from cxrgate.sheets import read_sheet
from cxrgate.tables import BOXES, CORNERS, KEY, Cohort, conform


def read_table(config: CohortConfig, findings: Sequence[str]) -> Cohort:
    sheet = read_sheet(
        config.source / config.sheet, required=["path", "patient_id"], renamed=config.columns
    )
    labelled = [finding for finding in findings if finding in sheet.cells]
    if not labelled:
        raise InputError(
            f"{sheet.path} has no column for any of {', '.join(findings)}.\n"
            "Add one, or map a heading to a finding under the cohort's `columns`."
        )

    paths = _with_forward_slashes(sheet.names("path"))
    image_ids = (
        _with_forward_slashes(sheet.names("image_id")) if "image_id" in sheet.cells else paths
    )
    images = sheet.cells.drop(columns=labelled).assign(
        image_id=image_ids,
        patient_id=sheet.names("patient_id"),
        path=paths.map(lambda path: (config.sheet.parent / config.images / path).as_posix()),
    )
    remedy = ", or map it under the cohort's `values`"
    labels = {name: sheet.labels(name, values=config.values, remedy=remedy) for name in labelled}
    boxes = _read_boxes(config, config.boxes, findings) if config.boxes else conform([], BOXES)
    return Cohort(images, stack_labels(image_ids, labels), boxes)


def _read_boxes(config: CohortConfig, layout: BoxSheet, findings: Sequence[str]) -> pd.DataFrame:
    sheet = read_sheet(
        config.source / layout.sheet,
        required=[*KEY, *CORNERS],
        renamed=layout.columns,
        may_be_empty=True,
    )
    meanings = {finding: finding for finding in findings} | {
        canonical_name(term): finding for term, finding in layout.findings.items()
    }
    terms = sheet.terms("finding")
    sheet.refuse(
        ~terms.isin([*meanings, *DEFAULT_FINDINGS]),
        "finding",
        "is not a finding",
        "Correct it, or map it under the cohort's `boxes.findings` (to null, to leave it out).",
    )
    boxes = sheet.corners().assign(
        image_id=_with_forward_slashes(sheet.names("image_id")), finding=terms.map(meanings)
    )
    return conform(boxes[boxes["finding"].isin(findings)], BOXES)


def _with_forward_slashes(paths: "pd.Series[str]") -> "pd.Series[str]":
    return paths.str.replace("\\", "/")
