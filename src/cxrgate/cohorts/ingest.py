"""Turn a source folder into a cohort, keeping each listed film or rejecting it with a reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cxrgate.cohorts.readers import READERS
from cxrgate.config.cohorts import CohortConfig
from cxrgate.errors import InputError
from cxrgate.files import hash_file
from cxrgate.findings import canonical_name
from cxrgate.imaging.radiograph import UnreadableFilmError, read_size
from cxrgate.progress import with_progress
from cxrgate.sheets import read_sheet, write_sheet
from cxrgate.tables import SPLITS, Cohort

LEADING_COLUMNS = ["image_id", "patient_id", "path", "width", "height", "sha256"]
SPLIT_SYNONYMS = {"training": "train", "val": "validation", "valid": "validation"}


@dataclass(frozen=True)
class Ingested:
    cohort: Cohort
    rejected: pd.DataFrame

    def save(self, folder: Path) -> None:
        self.cohort.save(folder)
        write_sheet(self.rejected, folder / "rejected.csv")


def ingest(config: CohortConfig, findings: Sequence[str]) -> Ingested:
    listed = READERS[config.reader](config, findings)
    images = _with_splits(listed.images, config).reset_index(drop=True)
    facts = pd.DataFrame(
        [
            _inspect(config.source / path)
            for path in with_progress(images["path"], f"Reading {config.source}", total=len(images))
        ],
        columns=["width", "height", "sha256", "reason"],
    )
    unusable = facts["reason"] != ""
    rejected = images[["image_id", "path"]].assign(reason=facts["reason"])[unusable]
    if unusable.mean() > config.max_rejected_share:
        path, reason = rejected.iloc[0][["path", "reason"]]
        raise InputError(
            f"{config.source / path}: {reason}. "
            f"{len(rejected):,} of the {len(images):,} listed films cannot be used.\n"
            "Restore them or delete their rows. To go on without them, raise `max_rejected_share`."
        )

    images = images.assign(width=facts["width"], height=facts["height"], sha256=facts["sha256"])
    images = images[[*LEADING_COLUMNS, *images.columns.drop(LEADING_COLUMNS)]][~unusable]
    # Boxes on films that were never listed stay in, for validation to report.
    truth, boxes = (
        table[~table["image_id"].isin(rejected["image_id"])]
        for table in (listed.truth, listed.boxes)
    )
    return Ingested(replace(listed, images=images, truth=truth, boxes=boxes), rejected)


def _inspect(path: Path) -> tuple[int, int, str, str]:
    try:
        return *read_size(path), hash_file(path), ""
    except UnreadableFilmError as error:
        return 0, 0, "", error.reason


def _with_splits(images: pd.DataFrame, config: CohortConfig) -> pd.DataFrame:
    """Take the split from the split sheet, if there is one, and spell its values one way."""
    if config.split_sheet:
        sheet = read_sheet(config.source / config.split_sheet, required=["image_id", "split"])
        image_ids = sheet.names("image_id").str.replace("\\", "/")
        sheet.refuse(image_ids.duplicated(), "image_id", "is listed twice", "Keep one row.")
        splits = sheet.names("split").set_axis(image_ids)
        images = images.assign(split=images["image_id"].map(splits).fillna(""))
    if "split" not in images or config.role == "external":
        return images

    spelled = images["split"].map(canonical_name).replace(SPLIT_SYNONYMS)
    if not (wrong := images[~spelled.isin(SPLITS)]).empty:
        image_id, value = wrong.iloc[0][["image_id", "split"]]
        raise InputError(
            f'{config.source / (config.split_sheet or config.sheet)}: the split of "{image_id}" '
            f'is "{value}" ({len(wrong):,} such films).\n'
            f"Give every film one of {', '.join(SPLITS)}."
        )
    return images.assign(split=spelled)
