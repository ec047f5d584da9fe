"""What the registry needs to know of a study's films and raw data."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.tables import load_table
from cxrgate.datasets.folder import SIGNATURES_FILE
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.pixels import PixelStore
from cxrgate.errors import InputError
from cxrgate.registry.entries import HASH_DIGITS, FilmHashes, Films
from cxrgate.study.freshness import has_the_same_reports
from cxrgate.study.loading import StudyFolder, cohort_id, cohort_to_read
from cxrgate.study.paths import REPORT_LABELS_FILE


def hash_films(study: StudyFolder, cohorts: Mapping[str, Cohort]) -> Films:
    """Hash the films and labels of these held-out cohorts."""
    films = {}
    for name, tested in cohorts.items():
        folder = study.paths.cohorts / name
        if not tested.has_films:
            films[name] = _hash_without_films(name, tested)
            continue
        images, files = Cohort.load(folder).images, tested.images["sha256"]
        rows = np.flatnonzero(images["sha256"].isin(files))
        signatures = np.load(folder / SIGNATURES_FILE, mmap_mode="r")
        pixels = [hashlib.sha256(signatures[row]).hexdigest() for row in rows]
        pixels_of = dict(zip(images["sha256"].iloc[rows], pixels, strict=True))
        labels = _hash_labels(tested, files.map(pixels_of))
        films[name] = replace(FilmHashes.of(pixels, files), labels=labels)
    return films


def _hash_without_films(name: str, tested: Cohort) -> FilmHashes:
    """Hash a cohort of labels alone by all its ids and its name. One id's hash could be guessed."""
    ids = tested.images["image_id"]
    whole = FilmHashes.of([hash_text("\n".join(sorted(ids)))], [hash_text(name)])
    return replace(whole, labels=_hash_labels(tested, ids))


def _hash_labels(tested: Cohort, films: "pd.Series[str]") -> dict[str, str]:
    """Hash each finding's labels. `films` names each row of the images table."""
    known = tested.truth.dropna(subset="label").merge(
        tested.images[["image_id"]].assign(film=films)
    )
    lines = known["film"] + known["label"].astype("str")
    return {
        str(finding): hash_text("".join(sorted(own)))[:HASH_DIGITS]
        for finding, own in lines.groupby(known["finding"])
    }


def hash_ingested(study: StudyFolder) -> str:
    folders = (study.paths.cohorts / name for name in sorted(study.config.cohorts))
    return hash_text("".join(map(cohort_id, folders)))


def refuse_changed_raw_data(study: StudyFolder) -> None:
    """Read every source again to tell. Dates would not do: DVC and copying both change them."""
    for name in study.config.cohorts:
        try:
            is_same = has_the_same_reports(study, name) and _gives_the_same_tables(study, name)
        except (InputError, FileNotFoundError) as error:
            raise InputError(
                f"The raw data of {name} can no longer be read as they were: "
                f"{str(error).splitlines()[0]}\nFetch them with `dvc pull`, or run `dvc repro`."
            ) from error
        if not is_same:
            raise InputError(
                f"The raw data of {name}, or its settings, have changed since they were read.\n"
                "Run `dvc repro`, read the new dossier, and approve again."
            )


def _gives_the_same_tables(study: StudyFolder, name: str) -> bool:
    paths, config = study.paths, cohort_to_read(study, name)
    labels = paths.report_labels / name / REPORT_LABELS_FILE
    cohort = read_cohort(
        config,
        study.config.cohort_findings[name],
        PixelStore(paths.cache),
        report_labels=load_table(labels) if config.report_source else None,
    )
    with TemporaryDirectory() as scratch:
        # Through a file, so that both have the types that Parquet gives back.
        cohort.save(Path(scratch))
        now, then = Cohort.load(Path(scratch)), Cohort.load(paths.cohorts / name)
    return now.id == then.id
