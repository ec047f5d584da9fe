"""Find the films and patients that two sets share, and count a repeated film once."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cxrgate.data.cohort import Cohort
from cxrgate.data.identity import hospital_keys, hospitals_of, patient_keys
from cxrgate.data.sheets.sheet import as_numbers
from cxrgate.data.tables import KEY, OVERLAPS, SAME_PATIENT, conform
from cxrgate.datasets.folder import load_signatures
from cxrgate.errors import InputError
from cxrgate.imaging.copies import Rows, Signatures, find_copies, find_repeats

log = logging.getLogger(__name__)

PAIR = ["image_id_a", "image_id_b"]
SAME_FILE, SAME_FILM = "duplicate file", "duplicate film"
# Past this many pairs for one id, each film is listed once, and not with each of the others.
MOST_PAIRS_PER_ID = 2500
UNLESS_OTHER_HOSPITALS = "If other hospitals issued those ids, give each cohort its `hospital`."


@dataclass(frozen=True)
class FilmSet:
    """Rows of an images table, with their signatures if the films are here."""

    images: pd.DataFrame
    signatures: Signatures | None
    names_patients: bool = True
    """False if each film's own id stands in for its patient's."""

    @classmethod
    def load(cls, folder: Path, *, same_hospital: bool = False) -> Self:
        """Load a cohort's folder. Sets loaded with `same_hospital` share their patients' ids."""
        images = (cohort := Cohort.load(folder)).images
        if same_hospital:
            images = images.assign(hospital="same")
        rows = np.arange(len(images))
        signatures = Signatures(load_signatures(folder), rows) if cohort.has_films else None
        return cls(images, signatures, cohort.facts.names_patients)

    def where(self, kept: "pd.Series[bool]") -> Self:
        if (signatures := self.signatures) is not None:
            signatures = Signatures(signatures.stack, signatures.rows[kept.to_numpy()])
        return replace(self, images=self.images[kept], signatures=signatures)


def find_overlaps(first: FilmSet, second: FilmSet, *, check_zeros: bool = True) -> pd.DataFrame:
    """List each overlapping pair of films once, under its strongest reason.

    Equal patient ids are one patient's, unless both films name their hospital and those differ.
    """
    ours, theirs = (
        films.images[["image_id", "sha256"]].assign(
            hospital=hospital_keys(films.images),
            patient_id=patient_keys(films.images),
        )
        for films in (first, second)
    )
    if check_zeros:
        _check_leading_zeros(ours, theirs)
    rows: Rows = np.empty((0, 2), dtype=np.intp)
    if first.signatures is not None and second.signatures is not None:
        rows = find_copies(first.signatures, second.signatures)
    found = [
        _equal_in(ours, theirs, ["sha256"]).assign(reason=SAME_FILE),
        _named(rows, ours, theirs),
        _equal_in(ours, theirs, ["hospital", "patient_id"]).assign(reason=SAME_PATIENT),
    ]
    if first.names_patients and second.names_patients:
        ours_unplaced, theirs_unplaced = lacks_hospital(first.images), lacks_hospital(second.images)
        found += [
            _equal_in(*sides, ["patient_id"]).assign(reason=SAME_PATIENT)
            for sides in ((ours[ours_unplaced], theirs), (ours, theirs[theirs_unplaced]))
        ]
    return conform(pd.concat(found).drop_duplicates(PAIR), OVERLAPS)


def find_overlaps_within(films: FilmSet) -> pd.DataFrame:
    """List enough pairs to link every film of a set with its copies in that set."""
    images = films.images[["image_id", "sha256"]]
    repeated = images["sha256"].duplicated()
    files = images[~repeated].merge(images[repeated], on="sha256", suffixes=("_a", "_b"))
    if (distinct := films.where(~repeated)).signatures is None:
        return conform([], OVERLAPS)
    found = [
        files.assign(reason=SAME_FILE),
        _named(find_repeats(distinct.signatures), distinct.images, distinct.images),
    ]
    return conform(pd.concat(found), OVERLAPS)


def _named(rows: Rows, ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    copies = {
        column: films["image_id"].to_numpy()[positions]
        for column, films, positions in zip(PAIR, (ours, theirs), rows.T, strict=True)
    }
    return pd.DataFrame(copies).assign(reason=SAME_FILM)


def _equal_in(ours: pd.DataFrame, theirs: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    def pairs(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        return first.merge(second, on=columns, suffixes=("_a", "_b"))[PAIR]

    ours = ours[(ours[columns] != "").all(axis="columns")]
    sizes = [films.groupby(columns, as_index=False).size() for films in (ours, theirs)]
    shared = sizes[0].merge(sizes[1], on=columns)
    crowded = shared.loc[shared["size_x"] * shared["size_y"] > MOST_PAIRS_PER_ID, columns]
    if crowded.empty:
        return pairs(ours, theirs)
    log.warning(
        f"{len(crowded):,} values of {columns[-1]} have so many films in both sets that they may "
        "be placeholders. Each of those films is listed, but not every pair of them."
    )
    firsts = ours.drop_duplicates(columns)
    roomy = ours.merge(crowded, how="left_anti")
    return pd.concat(
        [pairs(roomy, theirs), pairs(firsts, theirs), pairs(ours, theirs.drop_duplicates(columns))]
    )


def _check_leading_zeros(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    """Refuse or warn of patient ids that differ only in leading zeros, which could hide a leak."""
    first, second = (
        films[["hospital", "patient_id"]]
        .drop_duplicates()
        .assign(number=lambda patients: as_numbers(patients["patient_id"]))
        for films in (ours, theirs)
    )
    twins = first.merge(second, on="number").query("patient_id_x != patient_id_y")
    is_unplaced = (twins["hospital_x"] == "") | (twins["hospital_y"] == "")
    placed = twins[~is_unplaced & (twins["hospital_x"] == twins["hospital_y"])]
    has_no_zeros = any(side["patient_id"].equals(side["number"]) for side in (first, second))
    if has_no_zeros and not placed.empty:
        our_id, their_id = placed.iloc[0][["patient_id_x", "patient_id_y"]]
        raise InputError(
            f'Patient ids of one hospital match but for leading zeros, as "{our_id}" and '
            f'"{their_id}" do ({len(placed):,} such ids): one set has lost its zeros.\n'
            "Export its sheet again with that column as text, and ingest it again."
        )
    if count := len(placed) + is_unplaced.sum():
        log.warning(
            f"{count:,} patient ids match but for leading zeros, and count as strangers. "
            "If a spreadsheet dropped the zeros, export that column again as text."
        )


def lacks_hospital(images: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the films of which it is not known which hospital issued their patient's id."""
    # A `site` may be a ward, so one that differs proves no other hospital.
    return (hospitals_of(images) == "") | ("hospital" not in images)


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
    """Number the connected groups among `count` items. `links` has shape (2, n)."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
