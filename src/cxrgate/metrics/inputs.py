"""Read a user's truth and prediction tables. Nothing is dropped without a word."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pandas as pd

from cxrgate.data.details import group_keys, with_usual_headings
from cxrgate.data.findings import can_supply, parts_of
from cxrgate.data.sheets import Sheet, TableSource, list_values, read_sheet
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import BOXES, CORNERS, DETECTIONS, KEY, SCORES, TRUTH, conform
from cxrgate.datasets.reader import IN_PIXELS, are_fractions
from cxrgate.errors import InputError

SYNONYMS = {"image_index": "image_id", "patientid": "patient_id", "reader_id": "reader"}
NOT_FINDINGS = ["image_id", "patient_id", "reader", "label_source"]
SCORE_PREFIXES = ("prob_", "probability_", "score_")
TRUTH_TABLE = "the truth table"
READS = {**TRUTH, "reader": "str"}

type Words = Mapping[str, int | None]
"""A user's own spellings of labels."""
type Headings = Mapping[str, str]
"""A user's own headings, in canonical form, and our name for each."""


def checked_words(words: Words | None) -> Words:
    for word, meaning in (words or {}).items():
        if meaning not in (1, 0, None):
            raise InputError(f'`label_words` gives "{word}" as {meaning!r}. Use 1, 0 or None.')
    return {str(word): meaning for word, meaning in (words or {}).items()}


def open_sheet(
    path: TableSource, *columns: str, may_be_empty: bool = False, headings: Headings | None = None
) -> Sheet:
    required, synonyms = ["image_id", *columns], {**SYNONYMS, **(headings or {})}
    return read_sheet(path, required=required, synonyms=synonyms, may_be_empty=may_be_empty)


def offered_findings(sheet: Sheet) -> list[str]:
    """List the findings of a long table, or every column of a wide one that might be a finding."""
    if "finding" in sheet.cells:
        return list(sheet.terms("finding").unique())
    return list(wide_columns(sheet))


def read_truth(sheet: Sheet, findings: Sequence[str], words: Words) -> pd.DataFrame:
    truth = _long(sheet, findings, "label", _label_parser(sheet, words))
    has_sources = "label_source" in sheet.cells
    sources = sheet.text("label_source") if has_sources else pd.Series("", sheet.cells.index)
    return conform(truth, TRUTH).assign(label_source=sources.loc[truth.index].to_numpy())


def read_scores(sheet: Sheet, findings: Sequence[str], known: "pd.Series[str]") -> pd.DataFrame:
    _refuse_unknown_films(sheet, known)
    return conform(_long(sheet, findings, "score", sheet.numbers), SCORES)


def read_reads(
    path: TableSource,
    findings: Sequence[str],
    known: "pd.Series[str]",
    words: Words,
    *,
    among: str = TRUTH_TABLE,
) -> pd.DataFrame:
    """Read radiologists' calls, for those of the findings that they were asked about."""
    sheet = open_sheet(path, "reader")
    _refuse_unknown_films(sheet, known, among)
    asked = [finding for finding in findings if finding in offered_findings(sheet)]
    if not asked:
        raise InputError(
            f"{path} has no reads of {', '.join(findings)}. Check the findings' names."
        )
    return conform(_long(sheet, asked, "label", _label_parser(sheet, words), "reader"), READS)


def read_images(
    path: TableSource, known: "pd.Series[str]", headings: Headings | None = None
) -> tuple[pd.DataFrame, int]:
    """Read the rows of the films in the truth table, and count the other rows."""
    sheet = open_sheet(path, headings=headings)
    image_ids = sheet.names("image_id")
    sheet.refuse(image_ids.duplicated(), "image_id", "is listed twice", "Keep one row per film.")
    if not (absent := known[~known.isin(image_ids)]).empty:
        others = f" The others: {list_values(absent[1:])}." if len(absent) > 1 else ""
        raise InputError(
            f"{path} lacks {len(absent):,} of the truth table's {len(known):,} films, "
            f'such as "{absent.iloc[0]}".{others}\n'
            + (mismatch_cause(absent, image_ids) or "Add them.")
        )
    sheet, image_ids = sheet.where(wanted := image_ids.isin(known)), image_ids[wanted]
    images = with_usual_headings(sheet).assign(image_id=image_ids)
    if "patient_id" in sheet.cells:
        images["patient_id"] = sheet.patients()
    return images.reset_index(drop=True), int((~wanted).sum())


def read_patients(sheet: Sheet) -> "pd.Series[str]":
    """Give each film's patient, from a table that may have several rows for a film."""
    rows = pd.DataFrame({"image_id": sheet.names("image_id"), "patient_id": sheet.patients()})
    is_second = rows["image_id"].duplicated() & ~rows.duplicated()
    sheet.refuse(is_second, "image_id", "has two patient ids", "Give each film one patient.")
    return rows.drop_duplicates().set_index("image_id")["patient_id"]


def read_boxes(
    path: TableSource, truth: pd.DataFrame, headings: Headings | None = None
) -> pd.DataFrame:
    sheet = open_sheet(path, "finding", *CORNERS, may_be_empty=True, headings=headings)
    boxes = _read_corners(sheet, truth["image_id"], may_be_flat=False)
    if not (fractions := are_fractions(boxes)).all():
        problem = "starts a box in fractions of the film, among boxes in pixels"
        sheet.refuse(fractions & (boxes[CORNERS] % 1 > 0).any(axis=1), "x_min", problem, IN_PIXELS)
    sheet.refuse(boxes.duplicated(), "image_id", "has the same box twice", "Keep one row per box.")
    labels = boxes.merge(truth, on=KEY, how="left")["label"].set_axis(boxes.index)
    contradicted = boxes["finding"].isin(truth["finding"]) & (labels.fillna(0) == 0).astype(bool)
    sheet.refuse(
        contradicted,
        "image_id",
        "has a box, but is not positive for that finding in the truth table",
        "Set its label to 1, or delete the box.",
    )
    return conform(boxes, BOXES)


def open_detections(path: TableSource, headings: Headings | None = None) -> Sheet:
    return open_sheet(path, "finding", *CORNERS, "score", may_be_empty=True, headings=headings)


def read_detections(sheet: Sheet, known: "pd.Series[str]") -> pd.DataFrame:
    marks = _read_corners(sheet, known, may_be_flat=True).assign(score=sheet.numbers("score"))
    sheet.refuse(
        marks.duplicated(), "image_id", "has the same mark twice", "Keep one row per mark."
    )
    return conform(marks, DETECTIONS)


def _read_corners(sheet: Sheet, known: "pd.Series[str]", *, may_be_flat: bool) -> pd.DataFrame:
    image_ids = _refuse_unknown_films(sheet, known)
    corners = sheet.corners()
    remedy = "Give corners as x_min, y_min, x_max, y_max, not as a width and a height."
    if are_fractions(corners).all():
        remedy += f" These are also fractions of the film, as YOLO writes them. {IN_PIXELS}"
    for axis in "xy":
        side = corners[f"{axis}_max"] - corners[f"{axis}_min"]
        sheet.refuse(
            side < 0 if may_be_flat else side <= 0,
            f"{axis}_max",
            f"is not above {axis}_min",
            remedy,
        )
    return corners.assign(image_id=image_ids, finding=sheet.terms("finding"))


def _long(
    sheet: Sheet,
    findings: Sequence[str],
    value: str,
    parse: Callable[[str], pd.Series],
    *more_keys: str,
) -> pd.DataFrame:
    """Return a row per film and finding, from a long table or a wide one."""
    offered = offered_findings(sheet)
    for finding in findings:
        if not can_supply(finding, offered):
            raise InputError(
                f"{sheet.path} has no {value}s for {finding}. It has: {', '.join(offered)}.\n"
                "Add them, or name the findings to evaluate with `findings`."
            )
    keys = pd.DataFrame({"image_id": sheet.names("image_id")})
    for key in more_keys:
        names = sheet.names(key)
        keys[key] = names.groupby(group_keys(names)).transform(lambda own: own.mode()[0])
    if "finding" in sheet.cells:
        if value not in sheet.cells:
            raise InputError(f'{sheet.path} has a column "finding" but none named "{value}".')
        keys["finding"] = sheet.terms("finding")
    sheet.refuse(keys.duplicated(), "image_id", "repeats an earlier row", "Keep one of each.")
    if "finding" in keys:
        return keys.assign(**{value: parse(value)})

    wanted = {name for finding in findings for name in (finding, *parts_of(finding))}
    columns = {name: column for name, column in wide_columns(sheet).items() if name in wanted}
    values = sheet.each(columns.values(), parse)
    return pd.concat(
        keys.assign(finding=finding, **{value: values[column]})
        for finding, column in columns.items()
    )


def wide_columns(sheet: Sheet) -> dict[str, str]:
    """Map each finding to its column."""
    columns: dict[str, str] = {}
    for column in sheet.cells.columns.drop(NOT_FINDINGS, errors="ignore"):
        prefix = next((prefix for prefix in SCORE_PREFIXES if column.startswith(prefix)), "")
        if (twin := columns.setdefault(column.removeprefix(prefix), column)) != column:
            raise InputError(
                f'{sheet.path} has both "{sheet.headings[twin]}" and "{sheet.headings[column]}". '
                "Keep one column per finding."
            )
    return columns


def _label_parser(sheet: Sheet, words: Words) -> Callable[[str], pd.Series]:
    return partial(sheet.labels, values=words, remedy=", or give its meaning with `label_words`")


def _refuse_unknown_films(
    sheet: Sheet, known: "pd.Series[str]", among: str = TRUTH_TABLE
) -> "pd.Series[str]":
    image_ids = sheet.names("image_id")
    unknown = ~image_ids.isin(known.unique())
    remedy = mismatch_cause(image_ids[unknown], known) or "Correct it or delete the row."
    sheet.refuse(unknown, "image_id", f"is not in {among}", remedy)
    return image_ids
