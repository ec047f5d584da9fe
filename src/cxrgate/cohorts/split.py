"""Split the internal cohorts by patient, and keep held-out films apart from development."""

import hashlib
from collections.abc import Mapping, Sequence

import pandas as pd

from cxrgate.config.cohorts import SplitConfig
from cxrgate.errors import InputError
from cxrgate.tables import Cohort


def assign_splits(name: str, cohort: Cohort, config: SplitConfig) -> Cohort:
    """Keep the cohort's own split if it has one, or else draw one from each patient's id."""
    images = cohort.images
    if "split" not in images:
        images = images.assign(split=images["patient_id"].map(lambda id_: _split_of(id_, config)))
    splits_per_patient = images.groupby("patient_id")["split"].nunique()
    if not (divided := splits_per_patient[splits_per_patient > 1]).empty:
        raise InputError(
            f'Cohort {name}: patient "{divided.index[0]}" is in more than one split '
            f"({len(divided):,} such patients).\nPut all of a patient's films in one split."
        )
    return Cohort(images, cohort.truth, cohort.boxes)


def _split_of(patient_id: str, config: SplitConfig) -> str:
    # A hash rather than a shuffle, so that adding next month's patients moves nobody.
    digest = hashlib.sha256(f"{config.seed}/{patient_id}".encode()).digest()
    position = int.from_bytes(digest[:8]) / 2**64
    if position < config.test:
        return "test"
    return "validation" if position < config.test + config.validation else "train"


def pool(cohorts: Mapping[str, Cohort]) -> Cohort:
    """Join cohorts and record each film's origin. Ids get it as a prefix if there are several."""
    parts = []
    for name, cohort in cohorts.items():
        # Two hospitals may well use the same patient numbers and file names.
        prefix = f"{name}/" if len(cohorts) > 1 else ""
        images, truth, boxes = (
            table.assign(image_id=prefix + table["image_id"]) for table in cohort.tables
        )
        images = images.assign(cohort=name, patient_id=prefix + images["patient_id"])
        parts.append((images, truth, boxes))
    return Cohort(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def check_trainable(internal: Cohort, findings: Sequence[str], *, needs_boxes: bool) -> None:
    """Refuse splits on which a model could not be fitted, chosen or given thresholds."""
    if internal.in_splits("test").images.empty:
        raise InputError("The internal test split is empty. Add patients, or change the split.")
    for split in ("train", "validation"):
        part = internal.in_splits(split)
        for finding in findings:
            labels = part.truth.loc[part.truth["finding"] == finding, "label"]
            positives, negatives = (labels == 1).sum(), (labels == 0).sum()
            if not (positives and negatives):
                raise InputError(
                    f"The {split} split has {positives} positive and {negatives} negative films "
                    f"for {finding}, and needs both.\n"
                    "Check that the internal cohort labels it, or remove it from `findings`."
                )
        if needs_boxes and part.boxes.empty:
            raise InputError(
                f"The {split} split has no boxes, and chexdet learns from boxes.\n"
                "Give the internal cohort a sheet of boxes, or remove the model."
            )


def check_unseen(name: str, external: Cohort, development: Cohort) -> None:
    """Refuse an external cohort that holds a byte-for-byte copy of a development film."""
    copies = external.images[external.images["sha256"].isin(development.images["sha256"])]
    if not copies.empty:
        raise InputError(
            f'Cohort {name} is not external: "{copies["path"].iloc[0]}" is also a training or '
            f"validation film ({len(copies):,} such films).\nRemove them from one of the cohorts."
        )
