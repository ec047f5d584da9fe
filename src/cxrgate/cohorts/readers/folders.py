"""A folder per class, at any depth. A film is negative for the findings of the other classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.readers.listing import NO_PATIENT_IDS, Listing, labels_from_terms
from cxrgate.cohorts.readers.sources import list_films
from cxrgate.config.cohorts import CohortConfig
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name


def read_folders(config: CohortConfig, findings: Sequence[str]) -> Listing:
    classes = {"normal": [], **{finding: [finding] for finding in findings}} | {
        canonical_name(folder): meaning for folder, meaning in config.classes.items()
    }
    # Files at the top belong to no class.
    paths = [path for path in list_films(config.source) if "/" in path]
    present = [_findings_of(Path(path), classes, config.source) for path in paths]
    labelled = {finding: finding for film in present for finding in film}
    if not labelled:
        raise InputError(
            f"{config.source} has no folder of films for any of {', '.join(findings)}.\n"
            "Name a folder after its finding, or map it under the cohort's `classes`."
        )

    patients = [_patient_of(path, config) for path in paths]
    films = pd.DataFrame({"image_id": paths, "patient_id": patients, "path": paths})
    notes = ["A film is negative for the findings of the other folders."]
    if config.patient_pattern is None:
        notes.append(NO_PATIENT_IDS)
    return Listing(films, labels_from_terms(present, labelled, films.index), notes=notes)


def _findings_of(path: Path, classes: Mapping[str, list[str]], source: Path) -> list[str]:
    for folder in map(canonical_name, reversed(path.parent.parts)):
        if folder in classes:
            return classes[folder]
    raise InputError(
        f'{source / path.parent}: "{path.parent.name}" is neither a finding nor "normal".\n'
        "Rename the folder, or map it under the cohort's `classes`."
    )


def _patient_of(path: str, config: CohortConfig) -> str:
    if config.patient_pattern is None:
        return path
    if match := config.patient_pattern.search(path):
        return match.group()
    raise InputError(
        f"{config.source / path} does not match the cohort's `patient_pattern`, "
        f"{config.patient_pattern.pattern}.\nCorrect the pattern or the file's name."
    )
