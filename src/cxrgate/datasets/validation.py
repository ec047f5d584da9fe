"""Check a cohort with Great Expectations before anything is trained on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import great_expectations as gx
import great_expectations.expectations as expect
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from cxrgate.data.cohort import Cohort
from cxrgate.data.counts import PassedCheck, ValidationReport
from cxrgate.data.sheets import list_values
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import IN_PIXELS, KEY, are_fractions
from cxrgate.errors import InputError

# Boxes that were scaled with their film overshoot its edge by a rounding error.
EDGE_TOLERANCE_PIXELS = 0.5
BOX = 'the {finding} box ({x_min:g}, {y_min:g}, {x_max:g}, {y_max:g}) on "{image_id}"'


@dataclass(frozen=True)
class _Check:
    name: str
    table: pd.DataFrame
    expectation: expect.Expectation
    problem: str  # A template, filled in from the first offending row.
    remedy: str


def validate(cohort: Cohort, *, origin: str) -> ValidationReport:
    """Raise at the first check that fails. `origin` names the cohort in the message."""
    # An ephemeral context writes no Data Docs, which would quote ids and load remote scripts.
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("cohort").add_dataframe_asset("table")
    batches = asset.add_batch_definition_whole_dataframe("whole")

    passed = []
    for check in _checks(cohort):
        # Great Expectations hashes every cell that it is given, twice.
        column = getattr(check.expectation, "column", None)
        batch = batches.get_batch({"dataframe": check.table[[column] if column else []]})
        if not batch.validate(check.expectation, result_format="BOOLEAN_ONLY").success:
            outcome = batch.validate(check.expectation, result_format="COMPLETE")
            raise InputError(f"{origin}: {_describe(check, outcome.result)}.\n{check.remedy}")
        passed.append(PassedCheck(name=check.name, rows=len(check.table)))
    return ValidationReport(passed=passed)


def _describe(check: _Check, result: dict[str, list[int]]) -> str:
    offenders = result.get("unexpected_index_list")
    if not offenders:
        return check.problem
    first = check.table.loc[offenders[0]].to_dict()
    problem = f"{check.problem.format_map(first)} (rows affected: {result['unexpected_count']:,})"
    films = check.table.loc[offenders, "image_id"].unique()
    return f"{problem}. The films are {list_values(films)}" if len(films) > 1 else problem


def _checks(cohort: Cohort) -> Iterator[_Check]:
    """Yield checks one by one, since each may rely on those before it having passed."""
    yield from _image_checks(cohort.images)
    yield from _label_checks(cohort.truth)
    if not cohort.boxes.empty:
        yield from _box_checks(cohort)


def _image_checks(images: pd.DataFrame) -> Iterator[_Check]:
    yield _Check(
        "has films",
        images,
        expect.ExpectTableRowCountToBeBetween(min_value=1),
        "there are no usable films",
        "Check the cohort's source and its rejected.csv.",
    )
    for column in ("image_id", "path"):
        yield _Check(
            f"{column} is unique",
            images,
            expect.ExpectColumnValuesToBeUnique(column=column),
            f'the {column} "{{{column}}}" is listed more than once',
            "Keep one row per film.",
        )


def _label_checks(truth: pd.DataFrame) -> Iterator[_Check]:
    known = truth.dropna(subset="label")
    yield _Check(
        "has labels",
        known,
        expect.ExpectTableRowCountToBeBetween(min_value=1),
        "every label is empty",
        "Fill in 1 or 0 for the findings that are known.",
    )
    yield _Check(
        "labels are 1, 0 or unknown",
        known,
        expect.ExpectColumnValuesToBeInSet(column="label", value_set=[0, 1]),
        'the {finding} label of "{image_id}" is {label}',
        "Use 1, 0 or an empty cell.",
    )


def _box_checks(cohort: Cohort) -> Iterator[_Check]:
    films = cohort.images.reindex(columns=["image_id", "path", "width", "height"])
    boxes = cohort.boxes.merge(films, how="left")
    boxes = boxes.merge(cohort.truth, on=KEY, how="left")
    low, high = boxes[["x_min", "y_min"]].to_numpy(), boxes[["x_max", "y_max"]].to_numpy()
    boxes = boxes.assign(
        shortest_side=(high - low).min(axis=1),
        overshoot=np.maximum(-low, high - boxes[["width", "height"]].to_numpy()).max(axis=1),
        label=boxes["label"].astype("str").fillna("unknown"),
        is_fraction=are_fractions(boxes),
    )
    cause = mismatch_cause(boxes["image_id"][boxes["path"].isna()], cohort.images["image_id"])
    yield _Check(
        "boxes are on listed films",
        boxes,
        expect.ExpectColumnValuesToNotBeNull(column="path"),
        f"{BOX} belongs to no listed film",
        cause or "Correct its image_id, or add the film.",
    )
    yield _Check(
        "boxes are not fractions",
        boxes,
        expect.ExpectColumnValuesToBeInSet(column="is_fraction", value_set=[False]),
        f"{BOX} is in fractions of the film",
        IN_PIXELS,
    )
    yield _Check(
        "boxes have an area",
        boxes,
        expect.ExpectColumnValuesToBeBetween(column="shortest_side", min_value=0, strict_min=True),
        f"{BOX} has no area",
        "Give corners as x_min, y_min, x_max, y_max, not as a width and a height.",
    )
    if boxes["overshoot"].notna().any():
        yield _Check(
            "boxes are inside their film",
            boxes,
            expect.ExpectColumnValuesToBeBetween(
                column="overshoot", max_value=EDGE_TOLERANCE_PIXELS
            ),
            BOX + " lies outside its film of {width:g} x {height:g} pixels",
            "Give boxes in pixels of the image file, or correct this one.",
        )
    yield _Check(
        "boxes agree with labels",
        boxes,
        expect.ExpectColumnValuesToBeInSet(column="label", value_set=["1"]),
        BOX + " contradicts the film's label, which is {label}",
        "Set the label to 1, or delete the box.",
    )
