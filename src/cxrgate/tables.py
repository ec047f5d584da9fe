"""The tables that stages exchange. Ids are text, and boxes are in pixels of the source file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cxrgate.errors import InputError
from cxrgate.files import hash_files

FORMAT_VERSION = 1

CORNERS = ["x_min", "y_min", "x_max", "y_max"]
KEY = ["image_id", "finding"]
SPLITS = ("train", "validation", "test")

type Schema = Mapping[str, str]

TRUTH: Schema = {"image_id": "str", "finding": "str", "label": "Int8"}
BOXES: Schema = {"image_id": "str", "finding": "str"} | dict.fromkeys(CORNERS, "float64")
SCORES: Schema = {"image_id": "str", "finding": "str", "score": "float64"}
DETECTIONS: Schema = {**BOXES, "score": "float64"}
METRICS: Schema = (
    dict.fromkeys(["cohort", "model", "finding", "metric"], "str")
    | dict.fromkeys(["estimate", "se", "ci_low", "ci_high"], "float64")
    | {"n_pos": "int64", "n_neg": "int64", "reason": "str"}
    | {"patients_pos": "int64", "patients_neg": "int64"}
)
COMPARISONS: Schema = (
    dict.fromkeys(["cohort", "model_a", "model_b", "finding", "metric"], "str")
    | dict.fromkeys(["difference", "se", "ci_low", "ci_high", "p_value"], "float64")
    | {"p_holm": "float64", "reason": "str"}
)


def conform(rows: pd.DataFrame | Sequence[Any], schema: Schema) -> pd.DataFrame:
    """Give rows the schema's columns and types, even when there are none."""
    return pd.DataFrame(rows, columns=list(schema)).astype(dict(schema)).reset_index(drop=True)


def save_table(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    stamped = table.copy(deep=False)
    stamped.attrs = {"format_version": FORMAT_VERSION}
    stamped.to_parquet(path, index=False)


def load_table(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if table.attrs.pop("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} comes from a newer cxrgate. Upgrade cxrgate to read it.")
    return table


def load_metrics(path: Path) -> pd.DataFrame:
    # Only an empty cell is missing: a cohort may well be called "NA".
    return pd.read_csv(
        path, dtype=dict(METRICS), keep_default_na=False, na_values="", float_precision="round_trip"
    )


@dataclass(frozen=True)
class Cohort:
    """Films, their labels and their boxes."""

    images: pd.DataFrame
    truth: pd.DataFrame
    boxes: pd.DataFrame

    @staticmethod
    def files(folder: Path) -> list[Path]:
        return [folder / f"{table}.parquet" for table in ("images", "truth", "boxes")]

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*map(load_table, cls.files(folder)))

    @classmethod
    def content_hash(cls, folder: Path) -> str:
        """Cover the pixels too, since the images table holds each film's hash."""
        return hash_files(cls.files(folder))

    def save(self, folder: Path) -> None:
        for table, path in zip(self.tables, self.files(folder), strict=True):
            save_table(table, path)

    @property
    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        return self.images, self.truth, self.boxes

    def subset(self, image_ids: Iterable[str]) -> Self:
        kept = set(image_ids)
        return type(self)(
            *(table[table["image_id"].isin(kept)].reset_index(drop=True) for table in self.tables)
        )

    def in_splits(self, *splits: str) -> Self:
        return self.subset(self.images.loc[self.images["split"].isin(splits), "image_id"])


@dataclass(frozen=True)
class Predictions:
    """One model's output on one cohort. A model that gives no boxes has no detections table."""

    scores: pd.DataFrame
    detections: pd.DataFrame | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        detections = folder / "detections.parquet"
        return cls(
            load_table(folder / "scores.parquet"),
            load_table(detections) if detections.exists() else None,
        )

    def save(self, folder: Path) -> None:
        save_table(self.scores, folder / "scores.parquet")
        if self.detections is not None:
            save_table(self.detections, folder / "detections.parquet")
