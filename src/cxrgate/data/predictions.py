"""`Predictions`, one model's output on one cohort, and the `ModelCard` of the model behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal, Self

import pandas as pd

from cxrgate.data.files import Record, hash_files
from cxrgate.data.findings import can_supply, sources_of
from cxrgate.data.tables import KEY, SCORES, conform, is_among, load_table, save_table


@dataclass(frozen=True, kw_only=True)
class TrainingSources:
    """What a model has learned from, as far as anyone has said."""

    cohorts: Sequence[str] = ()
    """The study's cohorts that it was trained on. An imported model has none."""
    pretrained_on: Sequence[str] = ()
    is_imported: bool = False
    declared: Sequence[str] | None = None
    """What an imported model's maker says that it was trained on, if anything."""
    is_searchable: bool = True
    """False if its training films are no longer the study's, so no search for copies saw them."""


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """All that the gates know of a model besides its predictions, whoever made it."""

    name: str
    """What its predictions are called in a `TestSet`."""
    findings: Sequence[str]
    thresholds: Mapping[str, float] = field(default_factory=dict)
    id: str | None = None
    """The hash of its weights, or of the files and settings that stand for them."""
    training: TrainingSources | None = None
    """None outside a study, where there are only score files."""
    can_run: bool = False
    """Whether cxrgate can give it new films, as an audit must."""
    is_preprocessing_unchecked: bool = False
    """Whether cxrgate feeds it by settings that no known scores have confirmed."""

    def scores(self, finding: str) -> bool:
        return can_supply(finding, self.findings)


@dataclass(frozen=True)
class Predictions:
    """One model's output on one cohort: run here, sent by a vendor or a partner, or kept."""

    scores: pd.DataFrame
    detections: pd.DataFrame | None = None
    """None for a model that gives no boxes."""
    unlisted: pd.DataFrame | None = None
    """The scores of films that the cohort does not list, if its table had any."""
    failed: pd.DataFrame | None = None
    """The image_id and finding of labelled films that it could not score. They count as errors."""
    reliance: pd.DataFrame | None = None
    """What the audit's transplants showed on these films, if it was run on them."""
    peaks: pd.DataFrame | None = None
    """Where each heat map is hottest, with the film's score. None for a model without maps."""

    def of_films(self, image_ids: "pd.Series[str]", prefix: str = "") -> Self:
        """Keep the output on these films, and put a prefix before their ids."""

        def kept(table: pd.DataFrame) -> pd.DataFrame:
            rows = table[is_among(table["image_id"], image_ids)].reset_index(drop=True)
            return rows.assign(image_id=prefix + rows["image_id"])

        marks, failed, peaks = (
            None if own is None else kept(own) for own in (self.detections, self.failed, self.peaks)
        )
        return replace(self, scores=kept(self.scores), detections=marks, failed=failed, peaks=peaks)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join one model's output on several sets of films."""

        def joined(name: str) -> pd.DataFrame | None:
            tables = [table for part in parts if (table := getattr(part, name)) is not None]
            return pd.concat(tables, ignore_index=True) if tables else None

        scores = pd.concat([part.scores for part in parts], ignore_index=True)
        others = {name: joined(name) for name in ("detections", "unlisted", "failed", "peaks")}
        return cls(scores, **others)

    @classmethod
    def load(cls, folder: Path) -> Self:
        paths = {table.name: folder / f"{table.name}.parquet" for table in fields(cls)[1:]}
        others = {name: load_table(path) for name, path in paths.items() if path.exists()}
        return cls(load_table(folder / "scores.parquet"), **others)

    def save(self, folder: Path) -> None:
        for name, table in vars(self).items():
            if table is not None:
                save_table(table, folder / f"{name}.parquet")


def rows_for(table: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
    """Keep the rows of these findings, and give a merged one the rows of its parts."""
    offered = set(table["finding"].unique())
    parts = (
        table[table["finding"].isin(sources_of(finding, offered))].assign(finding=finding)
        for finding in findings
    )
    return pd.concat([table.iloc[:0], *parts], ignore_index=True)


def highest_of_parts(scores: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
    """Give each film one score for each finding. One that lacks a part of a finding has none."""
    offered = set(scores["finding"].unique())
    rows = rows_for(scores, findings)
    if offered.issuperset(findings):
        return rows
    merged = rows.groupby(KEY, as_index=False, sort=False)["score"].agg(score="max", parts="size")
    needed = {finding: len(sources_of(finding, offered)) for finding in findings}
    return conform(merged[merged["parts"] == merged["finding"].map(needed)], SCORES)


class Origin(Record):
    """The hashes that tie a folder of predictions to the bundle and the cohort that gave them."""

    format_version: Literal[1] = 1
    bundle: str
    cohort: str
    tables: str

    @classmethod
    def of(cls, folder: Path, *, bundle: str, cohort: str) -> Self:
        tables = hash_files(sorted(folder.glob("*.parquet")))
        return cls(bundle=bundle, cohort=cohort, tables=tables)
