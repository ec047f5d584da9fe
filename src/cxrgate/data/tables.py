"""The tables that stages exchange. Ids are text, and boxes are in pixels of the source file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cxrgate.data.files import replacing
from cxrgate.errors import InputError

FORMAT_VERSION = 1

CORNERS = ["x_min", "y_min", "x_max", "y_max"]
KEY = ["image_id", "finding"]
SPLITS = ("train", "validation", "test")
EITHER_DEVELOPMENT_SPLIT = "train_val"
INTERNAL = "internal"
"""The cohort name under which results on the internal test split are reported."""
SAME_PATIENT = "same patient"
LABEL_OF = {"positive": 1, "negative": 0, "unknown": None}
# In a truth table's optional column `label_source`.
BY_MODEL = "model"
IN_PIXELS = "Multiply x by the film's width and y by its height, to give pixels."
# Above 1, since a detector's box may overshoot the film's edge.
LARGEST_FRACTION = 1.5

type Schema = Mapping[str, str]

TRUTH: Schema = {"image_id": "str", "finding": "str", "label": "Int8"}
READS: Schema = {**TRUTH, "reader": "str", "in_panel": "Int8"}
"""Radiologists' own calls. `in_panel` says whether one went into the truth, if that is known."""
BOXES: Schema = {"image_id": "str", "finding": "str"} | dict.fromkeys(CORNERS, "float64")
SCORES: Schema = {"image_id": "str", "finding": "str", "score": "float64"}
DETECTIONS: Schema = {**BOXES, "score": "float64"}
PEAKS: Schema = {**SCORES, "x": "float64", "y": "float64"}
OVERLAPS: Schema = dict.fromkeys(["image_id_a", "image_id_b", "reason"], "str")
REJECTED: Schema = dict.fromkeys(["image_id", "path", "reason", "detail"], "str")
METRICS: Schema = (
    dict.fromkeys(["cohort", "model", "finding", "metric"], "str")
    | dict.fromkeys(["estimate", "se", "ci_low", "ci_high"], "float64")
    | {"n_pos": "int64", "n_neg": "int64", "reason": "str"}
    | {"patients_pos": "int64", "patients_neg": "int64"}
)
SUBGROUPS: Schema = {"variable": "str", "group": "str", **METRICS}
COMPARISONS: Schema = (
    dict.fromkeys(["cohort", "model_a", "model_b", "finding", "metric"], "str")
    | dict.fromkeys(["difference", "se", "ci_low", "ci_high", "p_value"], "float64")
    | {"p_holm": "float64", "reason": "str"}
)


def conform(rows: pd.DataFrame | Sequence[Any], schema: Schema) -> pd.DataFrame:
    """Give rows the schema's columns and types, even when there are none."""
    return pd.DataFrame(rows, columns=list(schema)).astype(dict(schema)).reset_index(drop=True)


def are_fractions(boxes: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the boxes whose corners are so small that they must be fractions of the film."""
    reach = boxes[CORNERS].abs().max(axis="columns")
    return (reach > 0) & (reach < LARGEST_FRACTION)


def model_labelled(truth: pd.DataFrame) -> set[str]:
    """Name the findings of which any label comes from a model."""
    if "label_source" not in truth:
        return set()
    by_model = truth["label_source"].fillna("").str.lower().str.startswith(BY_MODEL)
    return set(truth.loc[by_model & truth["label"].notna(), "finding"])


def save_table(table: pd.DataFrame, path: Path) -> None:
    stamped = table.copy(deep=False)
    stamped.attrs = {"format_version": FORMAT_VERSION}
    with replacing(path) as partial:
        stamped.to_parquet(partial, index=False)


def load_table(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if table.attrs.pop("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} comes from a newer cxrgate. Upgrade cxrgate to read it.")
    return table


def load_metrics(path: Path, schema: Schema = METRICS) -> pd.DataFrame:
    # Only an empty cell is missing: a cohort may well be called "NA".
    return pd.read_csv(path, dtype=dict(schema), keep_default_na=False, na_values="")


def is_among(ids: "pd.Series[str]", known: "pd.Series[str] | pd.Index[str]") -> "pd.Series[bool]":
    """Mark the ids that are known. `Series.isin` turns every known id into a Python object."""
    return pd.Series(pd.Index(known).unique().get_indexer(pd.Index(ids)) >= 0, ids.index)
