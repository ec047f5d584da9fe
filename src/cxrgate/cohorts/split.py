"""Split patients by a hash of their ids, so that adding next month's films moves nobody."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.config.cohorts import SplitConfig
from cxrgate.config.section import Section
from cxrgate.errors import InputError
from cxrgate.io.tables import EITHER_DEVELOPMENT_SPLIT, Cohort


def split_of_each(name: str, images: pd.DataFrame, config: SplitConfig) -> "pd.Series[str]":
    """Keep the cohort's own split where it has one, and draw the rest."""
    positions = _positions(images["patient_id"], f"{config.seed}")
    if "split" in images:
        # Scaled past the test share, so that validation keeps its proportion to training.
        positions = config.test + positions * (1 - config.test)
    limits = [positions < config.test, positions < config.test + config.validation]
    splits = pd.Series(np.select(limits, ["test", "validation"], "train"), images.index)
    if "split" in images:
        splits = splits.where(images["split"] == EITHER_DEVELOPMENT_SPLIT, images["split"])

    splits_per_patient = splits.groupby(images["patient_id"]).nunique()
    if not (divided := splits_per_patient[splits_per_patient > 1]).empty:
        raise InputError(
            f'Cohort {name}: patient "{divided.index[0]}" is in more than one split '
            f"({len(divided):,} such patients).\nPut all of a patient's films in one split."
        )
    return splits


def with_training_fraction(development: Cohort, fraction: float) -> Cohort:
    """Keep a share of the training patients. A smaller share's are all in a larger one."""
    images = development.images
    chosen = _positions(images["patient_id"], "fraction") < fraction
    return development.subset(images["image_id"][chosen | (images["split"] != "train")])


def calibration_and_test(cohort: Cohort, share: float) -> tuple[Cohort, Cohort]:
    """Part a cohort by patient. Nobody changes sides when it grows."""
    ids = cohort.images["image_id"]
    chosen = _positions(cohort.images["patient_id"], "calibration") < share
    if chosen.all() or not chosen.any():
        raise InputError(
            "thresholds.calibration.share leaves no patient on one side. "
            "Change it, or add patients."
        )
    return cohort.subset(ids[chosen]), cohort.subset(ids[~chosen])


def with_box_fraction(development: Cohort, fraction: float) -> Cohort:
    """Keep every label, but boxes only for the training patients that this share would keep."""
    return replace(development, boxes=with_training_fraction(development, fraction).boxes)


def _positions(patient_ids: "pd.Series[str]", salt: str) -> "pd.Series[float]":
    """Place each patient evenly in [0, 1)."""
    digests = (
        hashlib.sha256(f"{salt}/{id_}".encode()).digest()
        for id_ in patient_ids.str.lower().tolist()
    )
    return pd.Series([int.from_bytes(digest[:8]) / 2**64 for digest in digests], patient_ids.index)


def pool(cohorts: Mapping[str, Cohort]) -> Cohort:
    """Join cohorts and record each film's origin. Ids get it as a prefix if there are several."""
    parts = []
    for name, cohort in cohorts.items():
        images, truth, boxes = cohort.tables
        if len(cohorts) > 1:
            # Two hospitals may well use the same patient numbers and file names.
            images, truth, boxes = (
                table.assign(image_id=f"{name}/" + table["image_id"]) for table in cohort.tables
            )
            images["patient_id"] = images.get("hospital", name) + "/" + images["patient_id"]
        parts.append((images.assign(cohort=name), truth, boxes))
    images, truth, boxes = (pd.concat(one, ignore_index=True) for one in zip(*parts, strict=True))
    sources = {name: one.sources for name, one in cohorts.items() if isinstance(one.sources, Path)}
    return Cohort(images, truth, boxes, sources=sources)


class TrainingSet(Section):
    """The part of the development set that one model may learn from."""

    cohorts: list[str]
    findings: list[str]
    fraction: float = 1
    box_fraction: float = 1
    needs_boxes: bool = False

    def of(self, development: Cohort) -> Cohort:
        seen = with_training_fraction(development.in_cohorts(self.cohorts), self.fraction)
        return with_box_fraction(seen, self.box_fraction)


def check_trainable(
    development: Cohort, findings: Sequence[str], *, needs_boxes: bool, learned: Sequence[str] = ()
) -> None:
    """Refuse splits on which a model could not be fitted, chosen or given thresholds.

    Findings that are only `learned` need no validation films.
    """
    for split, needed in {"train": [*findings, *learned], "validation": findings}.items():
        part = development.in_splits(split)
        if part.images.empty and split == "validation":
            raise InputError(
                "The validation split is empty.\nIf the cohort has its own split, write "
                f"{EITHER_DEVELOPMENT_SPLIT} in place of train, and a share of those is drawn."
            )
        for finding in needed:
            labels = part.truth.loc[part.truth["finding"] == finding, "label"]
            positives, negatives = (labels == 1).sum(), (labels == 0).sum()
            if not (positives and negatives):
                raise InputError(
                    f"The {split} split has {positives} positive and {negatives} negative films "
                    f"for {finding}, and needs both.\n"
                    "Check that the internal cohort labels it, raise any model's `fraction`, "
                    "or remove it from `findings`."
                )
        if needs_boxes and part.boxes.empty:
            raise InputError(
                f"The {split} split has no boxes, and the model learns from boxes.\n"
                "Give the internal cohort a sheet of boxes, raise the model's `box_fraction`, "
                "or remove the model."
            )
