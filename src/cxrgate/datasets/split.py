"""Split patients by a hash of their ids, and keep the splits and cohorts apart."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations, product
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.cohort import Cohort, CohortFacts, Exposure, Omission, Shared
from cxrgate.data.counts import CohortCounts, Flow
from cxrgate.data.identity import hospital_key, hospitals_of
from cxrgate.data.settings import Section
from cxrgate.data.tables import (
    EITHER_DEVELOPMENT_SPLIT,
    INTERNAL,
    OVERLAPS,
    SAME_PATIENT,
    SPLITS,
    conform,
)
from cxrgate.datasets.leakage import (
    PAIR,
    UNLESS_OTHER_HOSPITALS,
    FilmSet,
    find_overlaps,
    find_overlaps_within,
    lacks_hospital,
    without_repeats,
)
from cxrgate.datasets.settings import SplitConfig
from cxrgate.errors import InputError

log = logging.getLogger(__name__)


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
    """Split a cohort by patient into films for thresholds and for tests, stably as it grows."""
    ids = cohort.images["image_id"]
    chosen = _positions(cohort.images["patient_id"], "calibration") < share
    if chosen.all() or not chosen.any():
        raise InputError(
            "thresholds.calibration.share leaves no patient on one side. "
            "Change it, or add patients."
        )
    facts = cohort.facts.leaving_out(Omission.THRESHOLDS, int(chosen.sum()))
    return cohort.subset(ids[chosen]), replace(cohort.subset(ids[~chosen]), facts=facts)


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
    images, truth, boxes = (
        pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)
    )
    sources = {
        name: cohort.sources for name, cohort in cohorts.items() if isinstance(cohort.sources, Path)
    }
    facts = CohortFacts.combined([cohort.facts for cohort in cohorts.values()])
    reads = next(iter(cohorts.values())).reads if len(cohorts) == 1 else None
    return Cohort(images, truth, boxes, sources=sources, facts=facts, reads=reads)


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


EXTERNAL = "external"
DEVELOPMENT, HELD_OUT = ("train", "validation"), ("test", EXTERNAL)
STUDY_OVERLAPS = dict.fromkeys(["cohort_a", "split_a", "cohort_b", "split_b", *OVERLAPS], "str")


@dataclass(frozen=True)
class Partition:
    development: Cohort
    held_out: Mapping[str, Cohort]
    """The internal test split, and each external cohort."""
    flow: Flow


def search_study(
    internal: Mapping[str, FilmSet], external: Mapping[str, FilmSet], config: SplitConfig
) -> pd.DataFrame:
    """Compare each split with the later ones, and held-out sets with each other and themselves."""
    parts = {split: dict[str, FilmSet]() for split in SPLITS} | {EXTERNAL: dict(external)}
    for name, films in internal.items():
        splits = split_of_each(name, films.images, config)
        for split in SPLITS:
            parts[split][name] = films.where(splits == split)
    found = [
        find_overlaps(parts[earlier][first], parts[later][second]).assign(
            cohort_a=first, split_a=earlier, cohort_b=second, split_b=later
        )
        for earlier, later in combinations(parts, 2)
        for first, second in product(parts[earlier], parts[later])
    ]
    found += [
        overlaps.assign(split_a=split, split_b=split)
        for split in HELD_OUT
        for overlaps in _search_among(parts[split])
    ]
    return conform(pd.concat(found), STUDY_OVERLAPS)


def _search_among(sets: Mapping[str, FilmSet]) -> Iterator[pd.DataFrame]:
    for name, films in sets.items():
        yield find_overlaps_within(films).assign(cohort_a=name, cohort_b=name)
    for first, second in combinations(sets, 2):
        # Ids that lost their zeros hide no leak between two of these, so they stop no study.
        overlaps = find_overlaps(sets[first], sets[second], check_zeros=False)
        yield overlaps.assign(cohort_a=first, cohort_b=second)


def partition(
    internal: Mapping[str, Cohort],
    external: Mapping[str, Cohort],
    overlaps: pd.DataFrame,
    config: SplitConfig,
) -> Partition:
    """Split the internal cohorts, and give the development set and the held-out sets.

    Training and validation lose the films that overlap a later split, and held-out sets their own
    copies. An external cohort's overlaps go to the independence gate, so that adding one retrains
    nothing.
    """
    # Of two overlapping films, that of the earlier split gives way.
    inside = overlaps[overlaps["split_a"].isin(DEVELOPMENT) & (overlaps["split_b"] != EXTERNAL)]
    cleaned, removed = {}, Counter[str]()
    for name, cohort in internal.items():
        images = cohort.images.assign(split=split_of_each(name, cohort.images, config))
        overlapping = images["image_id"].isin(inside.loc[inside["cohort_a"] == name, "image_id_a"])
        # A shared film shows one person under two ids, so the patient's other films go too.
        leaving = images["patient_id"].isin(images["patient_id"][overlapping])
        removed.update(images["split"][leaving])
        cleaned[name] = replace(cohort, images=images).subset(images["image_id"][~leaving])
    pooled = pool(cleaned) if cleaned else Cohort.empty()
    development, test = pooled.in_splits(*DEVELOPMENT), pooled.in_splits("test")
    if internal and test.images.empty:
        raise InputError("The internal test split is empty. Add patients, or change the split.")
    _warn_of_assumed_patients(overlaps, {**internal, **external})

    listed = {INTERNAL: test} | {name: pool({name: cohort}) for name, cohort in external.items()}
    repeats = _repeats(overlaps, are_prefixed=len(internal) > 1)
    held_out = {
        name: without_repeats(cohort, repeats[repeats["held_out"] == name])
        for name, cohort in listed.items()
    }
    set_aside = {name: len(listed[name].images) - len(held_out[name].images) for name in listed}
    splits = {split: development.in_splits(split) for split in DEVELOPMENT}
    splits["test"] = held_out[INTERNAL]
    flow = Flow(
        splits={split: CohortCounts.of(cohort) for split, cohort in splits.items()},
        removed={split: removed[split] for split in DEVELOPMENT} | {"test": set_aside[INTERNAL]},
        external={
            name: _exposure(name, cohort.images, overlaps, cleaned, set_aside[name])
            for name, cohort in external.items()
        },
    )
    for name, cohort in held_out.items():
        facts = cohort.facts
        if name in external:
            facts = external[name].facts.model_copy(update={"exposure": flow.external[name]})
        held_out[name] = replace(cohort, facts=facts.leaving_out(Omission.COPY, set_aside[name]))
    return Partition(development, held_out, flow)


def _repeats(overlaps: pd.DataFrame, *, are_prefixed: bool) -> pd.DataFrame:
    """Give the pairs of copies within each held-out set, under the ids that they have in it."""
    copies = overlaps[overlaps["reason"] != SAME_PATIENT]
    tested = copies[(copies["split_a"] == "test") & (copies["split_b"] == "test")]
    if are_prefixed:
        for column, side in zip(PAIR, ("cohort_a", "cohort_b"), strict=True):
            tested = tested.assign(**{column: tested[side] + "/" + tested[column]})
    own = copies[(copies["split_a"] == EXTERNAL) & (copies["cohort_a"] == copies["cohort_b"])]
    return pd.concat([tested.assign(held_out=INTERNAL), own.assign(held_out=own["cohort_a"])])


def _exposure(
    name: str,
    images: pd.DataFrame,
    overlaps: pd.DataFrame,
    internal: Mapping[str, Cohort],
    set_aside: int,
) -> Exposure:
    def shared(pairs: pd.DataFrame) -> Shared:
        is_patient = pairs["reason"] == SAME_PATIENT
        of_shared = images["image_id"].isin(pairs["film"][is_patient])
        films = pairs["film"][~is_patient].nunique()
        return Shared(films=films, patients=images["patient_id"][of_shared].nunique())

    sides = [
        overlaps[overlaps[f"cohort_{own}"] == name].rename(
            columns={
                f"image_id_{own}": "film",
                f"cohort_{other}": "other",
                f"split_{other}": "split",
            }
        )
        for own, other in (("a", "b"), ("b", "a"))
    ]
    pairs = pd.concat(sides, ignore_index=True)
    outside = pairs[(pairs["split"] == EXTERNAL) & (pairs["other"] != name)]
    hospitals = _hospitals(images)
    everyone = {other: cohort.images for other, cohort in internal.items()} | {name: images}
    return Exposure(
        hospitals=sorted(hospitals),
        splits={split: shared(pairs[pairs["split"] == split]) for split in SPLITS},
        external={str(other): shared(found) for other, found in outside.groupby("other")},
        same_hospital={
            other: sorted(common)
            for other, cohort in internal.items()
            if (common := _alike(hospitals, _hospitals(cohort.images)))
        },
        without_hospital=[
            other for other, films in everyone.items() if (hospitals_of(films) == "").any()
        ],
        set_aside=set_aside,
        films_searched=all((films["sha256"] != "").all() for films in everyone.values()),
    )


def _hospitals(images: pd.DataFrame) -> set[str]:
    return set(hospitals_of(images)) - {""}


def _alike(hospitals: set[str], others: set[str]) -> set[str]:
    keys = set(map(hospital_key, others))
    return {name for name in hospitals if hospital_key(name) in keys}


def _warn_of_assumed_patients(overlaps: pd.DataFrame, cohorts: Mapping[str, Cohort]) -> None:
    """Say where equal ids were taken for one patient only because a hospital is not named."""
    shared = overlaps.loc[overlaps["reason"] == SAME_PATIENT, ["cohort_a", "cohort_b"]]
    for first, second in sorted({tuple(sorted(pair)) for pair in shared.to_numpy()}):
        if any(lacks_hospital(cohorts[name].images).any() for name in (first, second)):
            log.warning(
                f"{first} and {second} have patient ids in common, which count as the same "
                f"patients.\n{UNLESS_OTHER_HOSPITALS}"
            )


def refuse_calibration_leak(name: str, chosen: Cohort, overlaps: pd.DataFrame) -> None:
    """Refuse films that would fix the thresholds and also be tested on in another cohort."""
    outside = overlaps[overlaps["split_a"] == EXTERNAL].query("cohort_a != cohort_b")
    for own, other in permutations("ab"):
        pairs = outside[outside[f"cohort_{own}"] == name]
        if len(leaks := pairs[pairs[f"image_id_{own}"].isin(chosen.images["image_id"])]):
            raise InputError(
                f"Films of {name} that would fix the thresholds, or their patients, are also in "
                f"{leaks[f'cohort_{other}'].iloc[0]}.\nTake them out of one cohort: "
                "data/splits/overlaps.parquet lists them."
            )
