"""Sheets of reports: with a column per label to learn from, or with an id to be labelled."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.details import spell_details
from cxrgate.config.labeller import Source
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.io.sheets import MISSING, Sheet, TableSource, read_sheet
from cxrgate.io.tables import SPLITS
from cxrgate.labeller.corpus import Report

MAX_CHARACTERS = 100_000
SYNONYMS = {"report": "text", "report_text": "text"}


def open_reports(path: TableSource, *columns: str) -> Sheet:
    sheet = read_sheet(path, required=[*columns, "text"], synonyms=SYNONYMS)
    lengths = sheet.cells["text"].str.len()
    if lengths.max() > MAX_CHARACTERS:
        raise InputError(
            f"{path}, row {lengths.idxmax()}: a report of {lengths.max():,} characters is past "
            f"the limit of {MAX_CHARACTERS:,}.\nLook there for a quote that is never closed."
        )
    # Read as a report, R's NA would be one that mentions nothing, and so all negative.
    texts = sheet.cells["text"]
    is_missing = texts[lengths <= max(map(len, MISSING))].str.lower().isin(MISSING)
    if is_missing.any():
        texts = texts.mask(is_missing.reindex(texts.index, fill_value=False), "")
    return replace(sheet, cells=sheet.cells.assign(text=texts))


def read_texts(path: TableSource, key: str = "image_id") -> "pd.Series[str]":
    """Give each report's text under its id."""
    sheet = open_reports(path, key)
    ids = sheet.names(key)
    sheet.refuse(ids.duplicated(), key, "has two reports", "Join their texts in one row.")
    return sheet.cells["text"].set_axis(ids)


def read_table(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    sheet = open_reports(path)
    meanings: dict[str, str | None] = {label: label for label in labels}
    meanings |= {canonical_name(term): label for term, label in source.terms.items()}
    columns: dict[str, pd.Series] = {}
    for column in map(str, sheet.cells):
        if label := meanings.get(column):
            own = sheet.labels(column).astype("boolean")
            # Kleene's "or", for columns that mean one label.
            columns[label] = own | columns.get(label, False)
    if not columns:
        raise InputError(
            f"{path} has no column for any label.\n"
            "Add one, or map a heading to a label under the source's `terms`."
        )
    details = pd.DataFrame({"text": sheet.cells["text"]})
    if "patient_id" in sheet.cells:
        details["patient"] = sheet.patients()
    if "split" in sheet.cells:
        details["split"] = splits = spell_details("split", sheet.names("split"))
        sheet.refuse(~splits.isin(SPLITS), "split", "is no split", f"Use {', '.join(SPLITS)}.")
        if "patient" in details:
            divided = splits.groupby(details["patient"]).transform("nunique") > 1
            sheet.refuse(divided, "patient_id", "is in two splits", "Put each patient in one.")
    rows = zip(details.to_dict("records"), pd.DataFrame(columns).to_dict("records"), strict=True)
    return [
        Report.model_validate(
            own | {"labels": {label: value for label, value in row.items() if pd.notna(value)}}
        )
        for own, row in rows
    ]
