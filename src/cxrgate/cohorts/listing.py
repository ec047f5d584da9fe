"""What a reader returns, and the steps from a source's own terms to labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from cxrgate.findings import canonical_name
from cxrgate.io.sheets import Sheet
from cxrgate.io.tables import BOXES, CORNERS, conform

FRAME = ["frame_width", "frame_height"]
NO_PATIENT_IDS = "The source names no patients, so each film counts as its own."
MINED = "Its publisher mined labels from reports with a program."
NO_FILMS = "Only its labels are here, so no film was decoded, screened or searched for copies."
ONLY_LISTED = "Only the films that a separate sheet lists were kept."
IN_PIXELS = "Multiply x by the film's width and y by its height, to give pixels."
# Above 1, since a detector's box may overshoot the film's edge.
LARGEST_FRACTION = 1.5

type Terms = Mapping[str, str | None]


@dataclass(frozen=True)
class Listing:
    """What a source says that it holds. Nothing has been checked against the files yet.

    `films` has `image_id`, `patient_id`, `path` and any details. It has the `FRAME` columns if the
    boxes are not in the files' own pixels. `labels` has the same index, and a column per finding.
    """

    films: pd.DataFrame
    labels: pd.DataFrame
    boxes: pd.DataFrame = field(default_factory=lambda: conform([], BOXES))
    notes: Sequence[str] = ()
    """The policies applied, for the log and the dossier. They name no film or patient."""
    set_aside: Mapping[str, int] = field(default_factory=dict)
    """How many films the source itself left out, by reason."""


def meanings_of(defaults: Terms, given: Terms) -> dict[str, str | None]:
    """Map each term, as `canonical_name` spells it, to a finding or to None to ignore it."""
    return {canonical_name(term): to for term, to in {**defaults, **given}.items()}


def labels_from_terms(
    terms: Sequence[Collection[str]], meanings: Mapping[str, str | None], index: pd.Index
) -> pd.DataFrame:
    """Call a film positive for the findings that its terms mean, and negative for the others."""
    present = [{meanings.get(term) for term in film} for film in terms]
    findings = sorted(set(filter(None, meanings.values())))
    labels = {finding: [finding in film for film in present] for finding in findings}
    return pd.DataFrame(labels, index, dtype="Int8")


def details_of(sheet: Sheet, names: Mapping[str, str]) -> dict[str, "pd.Series[str]"]:
    """Take those of the source's columns that are present, under our names."""
    return {ours: sheet.text(theirs) for theirs, ours in names.items() if theirs in sheet.cells}


def corners_from_extents(x: pd.Series, y: pd.Series, w: pd.Series, h: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"x_min": x, "y_min": y, "x_max": x + w, "y_max": y + h})


def are_fractions(boxes: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the boxes that, if they were in pixels, would lie in the film's first one or so."""
    reach = boxes[CORNERS].abs().max(axis="columns")
    return (reach > 0) & (reach < LARGEST_FRACTION)


def stacked(listings: Sequence[Listing]) -> Listing:
    """Join the listings of a data set that comes as several tables."""
    return Listing(
        pd.concat([one.films for one in listings], ignore_index=True),
        pd.concat([one.labels for one in listings], ignore_index=True),
        pd.concat([one.boxes for one in listings], ignore_index=True),
        list(dict.fromkeys(note for one in listings for note in one.notes)),
    )
