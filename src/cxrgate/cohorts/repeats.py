"""Count a film once, however many copies of it a held-out cohort has."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cxrgate.cohorts.leakage import PAIR
from cxrgate.imaging.copies import Rows
from cxrgate.io.tables import KEY, Cohort


def without_repeats(cohort: Cohort, pairs: pd.DataFrame) -> Cohort:
    """Keep one film of each set of copies that these pairs link: the best labelled, or the first.

    Patients who share a film become one patient, since their other films are not independent
    either. A label on which copies disagree becomes unknown.
    """
    if pairs.empty:
        return cohort
    images, truth, boxes = cohort.tables
    ids = pd.Index(images["image_id"])
    links = np.stack([ids.get_indexer(pd.Index(pairs[column])) for column in PAIR])
    exposures = pd.Series(_linked(links, len(ids)), ids)
    patients, names = pd.factorize(images["patient_id"])
    people = _linked(patients[links], len(names))[patients]
    images = images.assign(patient_id=images["patient_id"].groupby(people).transform("first"))

    worth = pd.DataFrame(
        {
            "labels": truth.groupby("image_id")["label"].count().reindex(ids, fill_value=0),
            "has_boxes": ids.isin(boxes["image_id"]),
        }
    )
    ranked = worth.sort_values(["labels", "has_boxes"], ascending=False, kind="stable")
    best_first = exposures[ranked.index]

    by_exposure = truth.groupby([truth["image_id"].map(exposures), "finding"])["label"]
    disputed = by_exposure.transform("nunique") > 1
    boxes = boxes[~boxes.set_index(KEY).index.isin(truth[disputed].set_index(KEY).index)]
    truth = truth.assign(label=truth["label"].mask(disputed))
    agreed = replace(cohort, images=images, truth=truth, boxes=boxes)
    return agreed.subset(best_first.drop_duplicates().index.to_series())


def _linked(links: Rows, count: int) -> Rows:
    """Number the groups that links, as (2, n), make of so many things."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
