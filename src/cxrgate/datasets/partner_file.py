"""What a partner returns in place of its films: labels and scores, with no identifier or pixel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, FiniteFloat, model_validator

from cxrgate.data.cohort import Cohort, CohortFacts
from cxrgate.data.files import Record, hash_files
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import DETECTIONS, PEAKS, SCORES, Schema, conform
from cxrgate.errors import InputError
from cxrgate.migrations.cohort import partner_file_of_version_1

PARTNER_FILES = "partner_files"
"""A column of the images table that holds their hash, so that DVC sees new scores come."""
RAN = "The partner reports that it ran these checks, which cannot be repeated here: "

type Box = tuple[str, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
type Mark = tuple[str, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
type Peak = tuple[str, FiniteFloat, FiniteFloat, FiniteFloat]


class PartnerFilm(BaseModel, extra="forbid"):
    patient: int
    """Numbered for this file alone. No key to the numbers is kept."""
    details: dict[str, str]
    labels: dict[str, Literal[0, 1] | None]
    boxes: list[Box]


class PartnerRun(BaseModel, extra="forbid"):
    """One model's output, with an entry for each film."""

    weights_sha256: str
    scores: dict[str, list[FiniteFloat]]
    marks: list[list[Mark]] | None
    peaks: list[list[Peak]] | None = None


class PartnerFile(Record):
    format_version: Literal[2] = 2
    made_by: str
    checks: list[str]
    notes: list[str]
    facts: CohortFacts
    set_aside: dict[str, int]
    films_sha256: str
    """One hash of them all."""
    films: list[PartnerFilm]
    runs: list[PartnerRun]

    @property
    def image_ids(self) -> list[str]:
        return [self.id_of(row) for row in range(len(self.films))]

    def id_of(self, number: int) -> str:
        # With the hash, so that no other cohort's film or patient has the same id.
        return f"{self.films_sha256[:8]}-{number:06}"

    def predictions(self, run: PartnerRun) -> Predictions:
        ids = self.image_ids
        scores = [
            (image_id, finding, score)
            for finding, own in run.scores.items()
            for image_id, score in zip(ids, own, strict=True)
        ]

        def table(by_film: Sequence[Sequence[Any]] | None, schema: Schema) -> pd.DataFrame | None:
            if by_film is None:
                return None
            rows = [(film, *row) for film, own in zip(ids, by_film, strict=True) for row in own]
            return conform(rows, schema)

        marks, peaks = table(run.marks, DETECTIONS), table(run.peaks, PEAKS)
        return Predictions(conform(scores, SCORES), marks, peaks=peaks)

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, given: Any) -> Any:
        is_old = isinstance(given, dict) and given.get("format_version") == 1
        return partner_file_of_version_1(given) if is_old else given

    @model_validator(mode="after")
    def _demand_an_entry_for_each_film(self) -> Self:
        for run in self.runs:
            columns = [run.marks, run.peaks, *run.scores.values()]
            if any(own is not None and len(own) != len(self.films) for own in columns):
                raise ValueError("its films and scores do not match. Ask for it again, unedited.")
        return self


def partner_paths(source: Path) -> list[Path]:
    return sorted(source.glob("[!.]*.json")) if source.is_dir() else [source]


def load_partner_files(source: Path) -> list[PartnerFile]:
    """Load a file, or a folder of them. Several, as for each round of models, must share films."""
    if not (paths := partner_paths(source)):
        raise InputError(f"{source} has no .json file. Put the partner's file there.")
    files = list(map(_load, paths))
    for path, file in zip(paths, files, strict=True):
        if (file.films_sha256, file.films) != (files[0].films_sha256, files[0].films):
            raise InputError(
                f"{paths[0]} and {path.name} are not of the same films and labels.\n"
                "Keep one of them, or make each a cohort of its own."
            )
    return files


def is_a_partners(cohort: Cohort) -> bool:
    return PARTNER_FILES in cohort.images


def weights_run_in(source: Path) -> list[str]:
    return [run.weights_sha256 for file in load_partner_files(source) for run in file.runs]


def partner_predictions(source: Path, cohort: Cohort, model: str, weights: str) -> Predictions:
    if set(cohort.images[PARTNER_FILES]) != {hash_files(partner_paths(source))}:
        raise InputError(f"{source} has changed since it was ingested. Run `dvc repro` again.")
    for file in load_partner_files(source):
        for run in file.runs:
            if run.weights_sha256 == weights:
                return file.predictions(run)
    raise other_weights(source, model, weights, weights_run_in(source))


def other_weights(source: Path, model: str, weights: str, run: Sequence[str]) -> InputError:
    theirs = ", ".join(dict.fromkeys(digest[:12] for digest in run))
    return InputError(
        f"{source} was made with other weights ({theirs}) than those of {model} ({weights[:12]}).\n"
        "Send the partner that model's bundle, and add the file that `cxrgate partner` gives them."
    )


def _load(path: Path) -> PartnerFile:
    try:
        return PartnerFile.load(path)
    except InputError as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{cause}\nIt must be a file that `cxrgate partner` wrote, just as it wrote it."
        ) from error
