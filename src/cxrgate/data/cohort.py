"""`Cohort`: films, their labels and their boxes, with the facts that a verdict depends on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

import pandas as pd
from pydantic import BaseModel

from cxrgate.data.files import Record
from cxrgate.data.findings import sources_of
from cxrgate.data.identity import content_id
from cxrgate.data.tables import BOXES, REJECTED, TRUTH, conform, is_among, load_table, save_table
from cxrgate.errors import InputError
from cxrgate.migrations.cohort import facts_of_version_1

COHORT_FILE, READS_FILE = "cohort.json", "reads.parquet"

type Sources = Path | Mapping[str, Path]
"""The folder that films' paths start from, or one for each value of the `cohort` column."""


class Omission(StrEnum):
    """Why a film that a cohort's source lists is not among its images."""

    REJECTED = "rejected"
    COPY = "copy"
    THRESHOLDS = "thresholds"
    NOT_IN_TRUTH = "not_in_truth"
    UNREAD = "unread"


class Shared(BaseModel):
    """How many of a cohort's films, and of its patients, are in another set too."""

    films: int = 0
    patients: int = 0

    def __bool__(self) -> bool:
        return bool(self.films or self.patients)


class Exposure(BaseModel):
    """What an external cohort has in common with the rest of its study, and with itself."""

    hospitals: list[str]
    splits: dict[str, Shared] = {}
    """With each internal split."""
    external: dict[str, Shared] = {}
    """With each other external cohort that it overlaps."""
    same_hospital: dict[str, list[str]] = {}
    """The internal and extra cohorts that come from one of its hospitals, and from which."""
    without_hospital: list[str] = []
    """The cohorts, among itself and the internal ones, in which a film names no hospital."""
    set_aside: int = 0
    """Films that are not scored, being copies of others in the cohort."""
    films_searched: bool = True
    """False if it or an internal cohort has labels alone, so that no copy could be found."""


class CohortFacts(BaseModel, frozen=True):
    """What is known of a cohort and cannot be seen in its tables. No fact names a patient."""

    names_patients: bool = True
    """False if the source has no patient ids, so that each film stands in for its patient."""
    is_mined: bool = False
    """Whether its publisher read the labels from reports with a program."""
    is_partners: bool = False
    """Whether it is a partner's file, whose films were never here."""
    is_selected: bool = False
    """Whether a separate sheet chose its films from the source."""
    is_awaiting_labels: bool = False
    """Whether the user has said that more films were scored than are labelled yet."""
    left_out: dict[Omission, int] = {}
    unscored: dict[str, tuple[int, int]] = {}
    """By finding, the positive and negative films that were faulty, or left off `only_in`."""
    exposure: Exposure | None = None
    """Only a study's external cohorts have one, once they have been searched."""

    @classmethod
    def combined(cls, parts: Collection[Self]) -> Self:
        """Give the facts of several cohorts taken as one. A doubt about any is one about all."""
        return cls(
            names_patients=all(part.names_patients for part in parts),
            is_mined=any(part.is_mined for part in parts),
            is_partners=any(part.is_partners for part in parts),
            is_selected=any(part.is_selected for part in parts),
            is_awaiting_labels=any(part.is_awaiting_labels for part in parts),
        )

    def unscored_for(self, finding: str) -> tuple[int, int]:
        """Give `unscored` for a finding. For a merged one, give the most that it could be."""
        parts = [self.unscored.get(part, (0, 0)) for part in sources_of(finding, self.unscored)]
        return sum(positives for positives, _ in parts), min(negatives for _, negatives in parts)

    def leaving_out(self, why: Omission, films: int) -> Self:
        return self.model_copy(update={"left_out": self.left_out | {why: films}}) if films else self


class CohortRecord(Record):
    """The file beside a cohort's tables. It changes only when their values or the facts do."""

    format_version: Literal[2] = 2
    id: str
    facts: CohortFacts


@dataclass(frozen=True)
class Cohort:
    """Films, their labels and their boxes. docs/architecture.md lists each table's columns."""

    images: pd.DataFrame
    truth: pd.DataFrame
    boxes: pd.DataFrame
    rejected: pd.DataFrame = field(default_factory=lambda: conform([], REJECTED))
    """The rows and files that ingest left out, each with its reason."""
    sources: Sources | None = None
    facts: CohortFacts = field(default_factory=CohortFacts)
    notes: Sequence[str] = ()
    """How ingest read the source, in sentences for people. Code asks `facts`."""
    reads: pd.DataFrame | None = None
    """Radiologists' own calls. It may have rows for films that have since been left out."""

    @property
    def id(self) -> str:
        """A hash of the tables' values. It covers the pixels, since each film's hash is there."""
        return content_id([*self.tables, *([] if self.reads is None else [self.reads])])

    @property
    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        return self.images, self.truth, self.boxes

    @property
    def has_films(self) -> bool:
        """False for a cohort of labels alone, whose films have no hash."""
        return "sha256" in self.images and bool((self.images["sha256"] != "").all())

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

    def subset(self, image_ids: "Sequence[str] | pd.Series[str]") -> Self:
        kept = pd.Index(pd.Series(image_ids, dtype="str").unique())
        images, truth, boxes = (
            table[is_among(table["image_id"], kept)].reset_index(drop=True) for table in self.tables
        )
        return replace(self, images=images, truth=truth, boxes=boxes)

    def in_cohorts(self, names: Collection[str]) -> Self:
        return self.subset(self.images.loc[self.images["cohort"].isin(names), "image_id"])

    def in_splits(self, *splits: str) -> Self:
        return self.subset(self.images.loc[self.images["split"].isin(splits), "image_id"])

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
        reads = load_table(folder / READS_FILE) if (folder / READS_FILE).is_file() else None
        return cls(images, truth, boxes, sources=sources, facts=cls.load_facts(folder), reads=reads)

    @staticmethod
    def load_facts(folder: Path) -> CohortFacts:
        if (folder / COHORT_FILE).is_file():
            return CohortRecord.load(folder / COHORT_FILE).facts
        return CohortFacts(**facts_of_version_1(folder))

    def save(self, folder: Path) -> None:
        """Write the images table last, so that a folder that has it is whole."""
        CohortRecord(id=self.id, facts=self.facts).save(folder / COHORT_FILE)
        (folder / READS_FILE).unlink(missing_ok=True)
        if self.reads is not None:
            save_table(self.reads, folder / READS_FILE)
        for table, path in zip(self.tables[::-1], self.files(folder)[::-1], strict=True):
            save_table(table, path)
