"""A folder per class, at any depth. A film is negative for the findings of the other classes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from pydantic import Field

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.findings import canonical_name
from cxrgate.data.settings import Finding
from cxrgate.datasets.reader import (
    MASK,
    CohortConfig,
    Listing,
    labels_from_terms,
    list_films,
)
from cxrgate.errors import InputError


class FoldersReader(CohortConfig):
    classes: dict[str, list[Finding]] = Field(default_factory=dict)
    """The findings of other folders' names, as in `{viral: [pneumonia], healthy: []}`."""
    patient_pattern: re.Pattern[str] | None = None
    """A regular expression that picks the patient out of a film's path. Without it, each film
    counts as a patient."""

    @property
    def mapped_names(self) -> set[str]:
        return set[str]().union(*self.classes.values())

    def read(self, findings: Sequence[str]) -> Listing:
        classes = {"normal": [], **{finding: [finding] for finding in findings}} | {
            canonical_name(folder): meaning for folder, meaning in self.classes.items()
        }
        # Files at the top belong to no class.
        files = [path for path in list_films(self.source) if "/" in path]
        paths = [path for path in files if not _is_mask(path, classes)]
        present = [_findings_of(Path(path), classes, self.source) for path in paths]
        labelled = {finding: finding for film in present for finding in film}
        if not labelled:
            raise InputError(
                f"{self.source} has no folder of films for any of {', '.join(findings)}.\n"
                "Name a folder after its finding, or map it under the cohort's `classes`."
            )

        patients = [_patient_of(path, self) for path in paths]
        films = pd.DataFrame({"image_id": paths, "patient_id": patients, "path": paths})
        notes = ["A film is negative for the findings of the other folders."]
        if masks := len(files) - len(paths):
            notes.append(f"Files that are named as masks, and so left out: {masks:,}.")
        labels = labels_from_terms(present, labelled, films.index)
        facts = CohortFacts(names_patients=self.patient_pattern is not None)
        return Listing(films, labels, notes=notes, facts=facts)


def _is_mask(path: str, classes: Mapping[str, list[str]]) -> bool:
    """Tell a mask by its name or its folder's, unless that folder is a class."""
    *folders, name = path.split("/")
    others = [folder for folder in folders if canonical_name(folder) not in classes]
    return bool(MASK.search("/".join([*others, name])))


def _findings_of(path: Path, classes: Mapping[str, list[str]], source: Path) -> list[str]:
    for folder in map(canonical_name, reversed(path.parent.parts)):
        if folder in classes:
            return classes[folder]
    raise InputError(
        f'{source / path.parent}: "{path.parent.name}" is neither a finding nor "normal".\n'
        "Rename the folder, or map it under the cohort's `classes`."
    )


def _patient_of(path: str, config: FoldersReader) -> str:
    if config.patient_pattern is None:
        return path
    if match := config.patient_pattern.search(path):
        return match.group()
    raise InputError(
        f"{config.source / path} does not match the cohort's `patient_pattern`, "
        f"{config.patient_pattern.pattern}.\nCorrect the pattern or the file's name."
    )
