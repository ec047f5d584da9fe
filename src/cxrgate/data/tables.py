"""The tables that stages exchange. Ids are text, and boxes are in pixels of the source file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from cxrgate.data.files import Record, hash_files, replacing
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

type Schema = Mapping[str, str]
type Sources = Path | Mapping[str, Path]
"""The folder that films' paths start from, or one for each value of the `cohort` column."""

TRUTH: Schema = {"image_id": "str", "finding": "str", "label": "Int8"}
BOXES: Schema = {"image_id": "str", "finding": "str"} | dict.fromkeys(CORNERS, "float64")
SCORES: Schema = {"image_id": "str", "finding": "str", "score": "float64"}
DETECTIONS: Schema = {**BOXES, "score": "float64"}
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


def one_spelling(patient_ids: "pd.Series[str]") -> "pd.Series[str]":
    """Take ids that differ only in letter case for one patient's."""
    return patient_ids.groupby(patient_ids.str.lower().to_numpy()).transform("first")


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


@dataclass(frozen=True)
class Cohort:
    """Films, their labels and their boxes. docs/architecture.md lists each table's columns."""

    images: pd.DataFrame
    truth: pd.DataFrame
    boxes: pd.DataFrame
    rejected: pd.DataFrame = field(default_factory=lambda: conform([], REJECTED))
    """The rows and files that ingest left out, each with its reason."""
    sources: Sources | None = None

    @property
    def has_films(self) -> bool:
        """False for a cohort of labels alone, whose films have no hash."""
        return "sha256" not in self.images or bool((self.images["sha256"] != "").all())

    def film_paths(self) -> list[Path]:
        """Locate the films, in the order of the images table."""
        if not self.has_films:
            raise InputError("This cohort has labels but no films, so no model can be run on it.")
        if self.sources is None:
            raise InputError(
                "This cohort does not say where its films are.\n"
                "Take it from `cxrgate.ingest` or from a study's `cohort`."
            )
        if isinstance(self.sources, Path):
            return [self.sources / path for path in self.images["path"]]
        rows = zip(self.images["cohort"], self.images["path"], strict=True)
        return [self.sources[cohort] / path for cohort, path in rows]

    @classmethod
    def empty(cls) -> Self:
        """Stand in for the internal films of a study that has none."""
        columns = ["image_id", "patient_id", "path", "sha256", "cohort", "split"]
        images = conform([], dict.fromkeys(columns, "str"))
        return cls(images, conform([], TRUTH), conform([], BOXES))

    @staticmethod
    def files(folder: Path) -> list[Path]:
        return [folder / f"{table}.parquet" for table in ("images", "truth", "boxes")]

    @classmethod
    def load(cls, folder: Path, sources: Sources | None = None) -> Self:
        for path in cls.files(folder):
            if not path.is_file():
                raise InputError(
                    f"{folder} is not a finished cohort: it has no {path.name}. Ingest it again."
                )
        images, truth, boxes = map(load_table, cls.files(folder))
        return cls(images, truth, boxes, sources=sources)

    @classmethod
    def content_hash(cls, folder: Path) -> str:
        """Cover the pixels too, since the images table holds each film's hash."""
        return hash_files(cls.files(folder))

    def save(self, folder: Path) -> None:
        """Write the images table last, so that a folder that has it is whole."""
        for table, path in zip(self.tables[::-1], self.files(folder)[::-1], strict=True):
            save_table(table, path)

    @property
    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        return self.images, self.truth, self.boxes

    def subset(self, image_ids: "Sequence[str] | pd.Series[str]") -> Self:
        kept = pd.Series(image_ids, dtype="str")
        images, truth, boxes = (
            table[table["image_id"].isin(kept)].reset_index(drop=True) for table in self.tables
        )
        return replace(self, images=images, truth=truth, boxes=boxes)

    def in_cohorts(self, names: Collection[str]) -> Self:
        return self.subset(self.images.loc[self.images["cohort"].isin(names), "image_id"])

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


class Origin(Record):
    """The hashes that tie a folder of predictions to the bundle and the cohort that gave them."""

    format_version: Literal[1] = 1
    bundle: str
    cohort: str
    tables: str

    @classmethod
    def of(cls, folder: Path, *, bundle: str, cohort: str) -> Self:
        return cls(
            bundle=bundle, cohort=cohort, tables=hash_files(sorted(folder.glob("*.parquet")))
        )
