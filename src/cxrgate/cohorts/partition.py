"""Search a study's splits and cohorts for overlaps, and keep the splits apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import pandas as pd

from cxrgate.cohorts.counts import CohortCounts, Exposure, Flow
from cxrgate.cohorts.leakage import FilmSet, find_overlaps, hospitals_of, namesakes
from cxrgate.cohorts.split import pool, split_of_each
from cxrgate.config.cohorts import SplitConfig
from cxrgate.errors import InputError
from cxrgate.io.tables import OVERLAPS, SAME_PATIENT, SPLITS, Cohort, conform

EXTERNAL = "external"
# Of two overlapping films, the one on the left gives way. No test set is ever thinned.
SEARCHED = [("train", "validation"), *product(["train", "validation"], ["test", EXTERNAL])]
STUDY_OVERLAPS = dict.fromkeys(["cohort_a", "split_a", "cohort_b", "split_b", *OVERLAPS], "str")


@dataclass(frozen=True)
class Partition:
    internal: Cohort
    flow: Flow


def search_study(
    internal: Mapping[str, FilmSet], external: Mapping[str, FilmSet], config: SplitConfig
) -> pd.DataFrame:
    parts = {split: dict[str, FilmSet]() for split in SPLITS} | {EXTERNAL: dict(external)}
    for name, films in internal.items():
        splits = split_of_each(name, films.images, config)
        for split in SPLITS:
            parts[split][name] = films.where(splits == split)
    found = [
        find_overlaps(parts[earlier][first], parts[later][second]).assign(
            cohort_a=first, split_a=earlier, cohort_b=second, split_b=later
        )
        for earlier, later in SEARCHED
        for first, second in product(parts[earlier], parts[later])
    ]
    return conform(pd.concat(found), STUDY_OVERLAPS)


def partition(
    internal: Mapping[str, Cohort],
    external: Mapping[str, Cohort],
    overlaps: pd.DataFrame,
    config: SplitConfig,
) -> Partition:
    """Thin the development splits by internal overlaps only.

    An external cohort's overlaps go to the independence gate, so that adding one retrains nothing.
    """
    inside = overlaps[overlaps["split_b"] != EXTERNAL].drop_duplicates(["cohort_a", "image_id_a"])
    cleaned = {}
    for name, cohort in internal.items():
        images = cohort.images.assign(split=split_of_each(name, cohort.images, config))
        leaving = images["image_id"].isin(inside.loc[inside["cohort_a"] == name, "image_id_a"])
        cleaned[name] = Cohort(images, cohort.truth, cohort.boxes).subset(
            images["image_id"][~leaving]
        )
    pooled = pool(cleaned)
    if not (pooled.images["split"] == "test").any():
        raise InputError("The internal test split is empty. Add patients, or change the split.")
    seen = [cohort.in_splits("train", "validation").images for cohort in cleaned.values()]
    flow = Flow(
        splits={split: CohortCounts.of(pooled.in_splits(split)) for split in SPLITS},
        removed={split: (inside["split_a"] == split).sum() for split in SPLITS},
        external={
            name: _exposure(cohort.images, overlaps[overlaps["cohort_b"] == name], seen)
            for name, cohort in external.items()
        },
    )
    return Partition(pooled, flow)


def _exposure(images: pd.DataFrame, overlaps: pd.DataFrame, seen: list[pd.DataFrame]) -> Exposure:
    is_patient = overlaps["reason"] == SAME_PATIENT
    of_shared = images["image_id"].isin(overlaps["image_id_b"][is_patient])
    return Exposure(
        copied_films=overlaps["image_id_b"][~is_patient].nunique(),
        shared_patients=images["patient_id"][of_shared].nunique(),
        hospitals=sorted(set(hospitals_of(images)) - {""}),
        namesakes=sum(namesakes(images, development) for development in seen),
    )
