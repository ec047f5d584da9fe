"""Bound the work of an audit, however large the cohort."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.evaluation.cases import JoinedTables


def capped(
    films: ImageDataset, findings: Sequence[str], positives: int, negatives: int
) -> ImageDataset:
    """Keep so many films of each finding, in the order of their hashes, which knows no label."""
    images = films.cohort.images.sort_values(["sha256", "image_id"], ignore_index=True)
    joined = JoinedTables(replace(films.cohort, images=images), {})
    kept = np.zeros(len(images), dtype=bool)
    for finding in findings:
        sample = joined.cases(finding).labelled
        kept[sample.rows[sample.labels][:positives]] = True
        kept[sample.rows[~sample.labels][:negatives]] = True
    return replace(films, cohort=replace(films.cohort, images=images[kept].reset_index(drop=True)))
