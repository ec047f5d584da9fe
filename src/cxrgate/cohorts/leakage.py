"""Find the films and patients that two sets of films have in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.cohorts.ingested import load_signatures
from cxrgate.imaging.copies import Signatures, find_copies
from cxrgate.io.tables import OVERLAPS, SAME_PATIENT, Cohort, conform

PAIR = ["image_id_a", "image_id_b"]


@dataclass(frozen=True)
class FilmSet:
    """Rows of an images table, with their signatures."""

    images: pd.DataFrame
    signatures: Signatures

    @classmethod
    def load(cls, folder: Path) -> Self:
        images = Cohort.load(folder).images
        return cls(images, Signatures(load_signatures(folder), np.arange(len(images))))

    def where(self, kept: "pd.Series[bool]") -> Self:
        signatures = Signatures(self.signatures.stack, self.signatures.rows[kept.to_numpy()])
        return type(self)(self.images[kept], signatures)


def find_overlaps(first: FilmSet, second: FilmSet) -> pd.DataFrame:
    """List each overlapping pair of films once, under its strongest reason."""
    ours, theirs = (
        films.images[["image_id", "sha256"]].assign(
            hospital=hospitals_of(films.images), patient_id=films.images["patient_id"].str.lower()
        )
        for films in (first, second)
    )

    def equal_in(*columns: str) -> pd.DataFrame:
        known = (ours[list(columns)] != "").all(axis="columns")
        return ours[known].merge(theirs, on=list(columns), suffixes=("_a", "_b"))[PAIR]

    rows = find_copies(first.signatures, second.signatures)
    copies = {
        column: films["image_id"].to_numpy()[positions]
        for column, films, positions in zip(PAIR, (ours, theirs), rows.T, strict=True)
    }
    found = [
        equal_in("sha256").assign(reason="duplicate file"),
        pd.DataFrame(copies).assign(reason="duplicate film"),
        equal_in("hospital", "patient_id").assign(reason=SAME_PATIENT),
    ]
    return conform(pd.concat(found).drop_duplicates(PAIR), OVERLAPS)


def hospitals_of(images: pd.DataFrame) -> "pd.Series[str]":
    """Say who issued each film's patient id. Where nobody knows, equal ids prove nothing."""
    for column in ("hospital", "site"):
        if column in images:
            return images[column].fillna("").str.lower()
    return pd.Series("", images.index, dtype="str")


def namesakes(first: pd.DataFrame, second: pd.DataFrame) -> int:
    """Count equal patient ids that pass for strangers only because a hospital is not named."""
    ours, theirs = (images["patient_id"].str.lower() for images in (first, second))
    unplaced = set(ours[hospitals_of(first) == ""]), set(theirs[hospitals_of(second) == ""])
    return len(unplaced[0] & set(theirs) | unplaced[1] & set(ours))
