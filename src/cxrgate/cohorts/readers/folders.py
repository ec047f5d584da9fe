"""A folder per class, at any depth. A film is negative for the findings of the other classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.readers.shared import list_files, stack_labels
from cxrgate.config.cohorts import CohortConfig
from cxrgate.errors import InputError
from cxrgate.findings import canonical_name
from cxrgate.tables import BOXES, Cohort, conform


def read_folders(config: CohortConfig, findings: Sequence[str]) -> Cohort:
    classes = {"normal": [], **{finding: [finding] for finding in findings}} | {
        canonical_name(folder): meaning for folder, meaning in config.classes.items()
    }
    # Files at the top, such as a licence or a split sheet, belong to no class.
    paths = [path for path in list_files(config.source) if path.parent.parts]
    present = [_findings_of(path, classes, config.source) for path in paths]
    labelled = [finding for finding in findings if any(finding in film for film in present)]
    if not labelled:
        raise InputError(
            f"{config.source} has no folder of films for any of {', '.join(findings)}.\n"
            "Name a folder after its finding, or map it under the cohort's `classes`."
        )

    image_ids = pd.Series([path.as_posix() for path in paths], dtype="str")
    patients = [_patient_of(path, config) for path in paths]
    images = pd.DataFrame({"image_id": image_ids, "patient_id": patients, "path": image_ids})
    labels = {name: pd.Series([name in film for film in present]) for name in labelled}
    return Cohort(images, stack_labels(image_ids, labels), conform([], BOXES))


def _findings_of(path: Path, classes: Mapping[str, list[str]], source: Path) -> list[str]:
    for folder in map(canonical_name, reversed(path.parent.parts)):
        if folder in classes:
            return classes[folder]
    raise InputError(
        f'{source / path.parent}: "{path.parent.name}" is neither a finding nor "normal".\n'
        "Rename the folder, or map it under the cohort's `classes`."
    )


def _patient_of(path: Path, config: CohortConfig) -> str:
    if config.patient_pattern is None:
        return path.as_posix()
    if match := config.patient_pattern.search(path.as_posix()):
        return match.group()
    raise InputError(
        f"{config.source / path} does not match the cohort's `patient_pattern`, "
        f"{config.patient_pattern.pattern}.\nCorrect the pattern or the file's name."
    )
