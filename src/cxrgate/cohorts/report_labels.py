"""Fill a cohort's empty labels with those that a model read from its reports."""

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.findings import parts_of
from cxrgate.io.sheets.ids import mismatch_cause
from cxrgate.io.tables import BY_MODEL, KEY


def with_report_labels(
    labels: pd.DataFrame, films: pd.DataFrame, boxes: pd.DataFrame, read: pd.DataFrame, key: str
) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Give the labels, which of them are the model's, and a note on that.

    `read` is a truth table whose ids are values of the films' column `key`. The sheet's own labels
    stand, and a box makes its film positive.
    """
    read = read.assign(image_id=_plain(read["image_id"])).drop_duplicates(KEY, keep=False)
    wide, keys = read.set_index(KEY)["label"].unstack(), _plain(films[key])
    has_report, has_film = keys.isin(wide.index), wide.index.isin(keys)
    if cause := mismatch_cause(keys[~has_report], wide.index[~has_film].to_series()):
        raise InputError(f"Some films and reports fail to match on {key}.\n{cause}")
    if not has_report.any():
        raise InputError(
            f'No report belongs to a listed film: the {key} of one report is "{wide.index[0]}", '
            f'and that of one film is "{keys.iloc[0]}".\nUse the same ids in both sheets.'
        )
    theirs = wide.reindex(keys).set_axis(labels.index)
    known = labels.reindex(columns=labels.columns.union(theirs.columns)).astype("Int8")
    for finding, boxed in boxes[boxes["finding"].isin(known.columns)].groupby("finding"):
        is_boxed = films["image_id"].isin(boxed["image_id"])
        known[finding] = known[finding].mask(is_boxed & known[finding].isna(), 1)
    filled = known.fillna(theirs).astype("Int8")
    note = (
        "Labels that the sheet leaves empty are model-labelled, from reports. Films with no "
        f"report: {(~has_report).sum():,}. Reports with no film: {(~has_film).sum():,}."
    )
    return filled, known.isna() & filled.notna(), note


def label_sources(truth: pd.DataFrame, by_model: pd.DataFrame) -> "pd.Series[str]":
    """`by_model` is indexed by image_id. A merged finding is the model's if any part of it is."""
    sources = truth.get("label_source", pd.Series("", truth.index, dtype="str")).copy()
    for finding, rows in truth.dropna(subset="label").groupby("finding"):
        columns = by_model.columns.intersection([str(finding), *parts_of(str(finding))])
        is_models = by_model.loc[rows["image_id"], columns].any(axis="columns").to_numpy()
        sources[rows.index[is_models]] = BY_MODEL
    return sources


def _plain(ids: "pd.Series[str]") -> "pd.Series[str]":
    return ids.str.replace("\\", "/").str.lower()
