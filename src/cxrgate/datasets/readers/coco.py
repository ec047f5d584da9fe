"""COCO's JSON, as TBX11K (Liu et al. 2020) and most annotation tools write it."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
from pydantic import BaseModel, FiniteFloat, PositiveInt, ValidationError

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.findings import DEFAULT_FINDINGS, canonical_name
from cxrgate.data.sheets import list_values, read_text
from cxrgate.data.tables import BOXES, IN_PIXELS, are_fractions, conform
from cxrgate.datasets.reader import (
    FRAME,
    Listing,
    TermReader,
    labels_from_terms,
    locate,
    meanings_of,
    shallowest_tables,
    stacked,
    tables_named,
)
from cxrgate.errors import InputError

# Roboflow's; COCO's and CVAT's, which lie beside captions and key points; any other tool's; and
# Label Studio's.
LAYOUTS = ("*annotations*", "instances_*", "annotations/*", "result")
# Roboflow adds this to the name of each augmented copy of a film.
ROBOFLOW_SUFFIX = r"\.rf\.[0-9a-zA-Z]{16,}\.\w+$"
# Label Studio may name a film by its place on its own server, and not by that in the export.
LABEL_STUDIO_PATH = re.compile(
    r"(.*/)?(media|data)/(upload/\d+/(?P<uploaded>[^/]+)|local-files/\?d=(?P<local>.+))"
)
TBX11K_TABLES = ("TBX11K_train", "TBX11K_val")
TBX11K_TERMS = ("ActiveTuberculosis", "ObsoletePulmonaryTuberculosis", "PulmonaryTuberculosis")


class _Image(BaseModel):
    id: int | str
    file_name: str
    # Label Studio gives no size for a film that it could not open while exporting.
    width: PositiveInt | None = None
    height: PositiveInt | None = None


class _Category(BaseModel):
    id: int | str
    name: str
    supercategory: str | None = None


class _Attributes(BaseModel):
    rotation: FiniteFloat | None = None
    """In degrees, about the box's centre. CVAT's `bbox` is the box before it was rotated."""


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    # Other tools keep other things under this name.
    attributes: _Attributes | list[Any] | None = None

    def corners(self, image: _Image) -> tuple[float, float, float, float]:
        """Give the upright box around this one. What a rotation puts outside the film is cut."""
        x, y, width, height = self.bbox
        if not (isinstance(self.attributes, _Attributes) and self.attributes.rotation):
            return x, y, x + width, y + height
        angle = math.radians(self.attributes.rotation)
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        x, y = x + width / 2, y + height / 2
        return (
            max(x - across, 0),
            max(y - down, 0),
            min(x + across, image.width or math.inf),
            min(y + down, image.height or math.inf),
        )


class _Document(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class CocoReader(TermReader):
    def read(self, findings: Sequence[str]) -> Listing:
        defaults = {name: name for name in (*DEFAULT_FINDINGS, *findings)}
        meanings = meanings_of(defaults | dict.fromkeys(TBX11K_TERMS, "tuberculosis"), self.terms)
        listings = [_read(path, self.source, meanings) for path in self._documents()]
        names = pd.concat([listing.films["image_id"].drop_duplicates() for listing in listings])
        return stacked(
            list(map(_named_by_path, listings)) if names.duplicated().any() else listings
        )

    def _documents(self) -> list[Path]:
        if self.sheet or tables_named(self.source, *TBX11K_TABLES):
            return self.label_tables(*TBX11K_TABLES)
        for layout in LAYOUTS:
            # There is one for each of train, valid and test.
            paths = shallowest_tables(self.source, layout)
            if documents := [path for path in paths if ".json" in path.name.lower()]:
                return documents
        return self.label_tables(*LAYOUTS)[:1]


def _named_by_path(listing: Listing) -> Listing:
    """Use paths as ids, for subsets whose films have the same names."""
    films, boxes = listing.films, listing.boxes
    paths = dict(zip(films["image_id"], films["path"], strict=True))
    is_own_patient = films["patient_id"] == films["image_id"]
    patients = films["patient_id"].mask(is_own_patient, films["path"])
    return replace(
        listing,
        films=films.assign(image_id=films["path"], patient_id=patients),
        boxes=conform(boxes.assign(image_id=boxes["image_id"].map(paths)), BOXES),
    )


def _classes_of(document: _Document) -> list[_Category]:
    """Leave out the parent that Roboflow lists above a project's classes, which has no box."""
    used = {mark.category_id for mark in document.annotations}
    parents = {category.supercategory for category in document.categories} - {"none"}
    return [
        category
        for category in document.categories
        if category.id in used
        or not (category.supercategory == "none" and category.name in parents)
    ]


def _read(path: Path, source: Path, meanings: dict[str, str | None]) -> Listing:
    document = _parse(path)
    classes = _classes_of(document)
    terms = {category.id: canonical_name(category.name) for category in classes}
    if unknown := [category.name for category in classes if terms[category.id] not in meanings]:
        others = f" Nor are {list_values(unknown[1:])}." if unknown[1:] else ""
        raise InputError(
            f'{path}: the category "{unknown[0]}" is not a finding.{others}\n'
            "Map it under the cohort's `terms`, to a finding or to null."
        )
    images = {image.id: image for image in document.images}
    names = {image.id: _name_of(image) for image in document.images}
    if len(names) < len(document.images):
        raise InputError(f"{path}: two images have the same id. Export it again.")

    boxes, marked = [], defaultdict(set)
    for number, mark in enumerate(document.annotations):
        if mark.image_id not in names or mark.category_id not in terms:
            raise InputError(
                f"{path}, annotations.{number}: image {mark.image_id} or category "
                f"{mark.category_id} is not listed. Export it again."
            )
        marked[mark.image_id].add(terms[mark.category_id])
        if finding := meanings[terms[mark.category_id]]:
            boxes.append((names[mark.image_id], finding, *mark.corners(images[mark.image_id])))

    drawn = conform(boxes, BOXES)
    # Here, since scaling from the document's frame to the file's could disguise them.
    if (fractions := are_fractions(drawn)).any():
        raise InputError(
            f"{path}: the boxes on {list_values(drawn['image_id'][fractions])} are in fractions "
            f"of the film.\n{IN_PIXELS}"
        )

    ids = pd.Series(list(names.values()), dtype="str")
    subset = re.sub(r"(?i)^instances_|\.json(\.gz)?$", "", path.name)
    paths = locate(source, ids, near=[*path.parent.parts[len(source.parts) :], subset])
    originals = ids.str.replace(ROBOFLOW_SUFFIX, "", regex=True)
    films = pd.DataFrame({"image_id": ids, "patient_id": originals, "path": paths})
    films[FRAME] = [
        (image.width or math.nan, image.height or math.nan) for image in document.images
    ]
    own = {term: meanings[term] for term in terms.values()}
    labels = labels_from_terms([marked[image] for image in names], own, films.index)
    notes = ["A film with no box of a category is negative for it."]
    if not originals.equals(ids):
        notes.append("Roboflow's copies of one film count as one patient.")
    return Listing(films, labels, drawn, notes, facts=CohortFacts(names_patients=False))


def _name_of(image: _Image) -> str:
    name = image.file_name.replace("\\", "/")
    if served := LABEL_STUDIO_PATH.fullmatch(name):
        return served["uploaded"] or unquote(served["local"])
    return name


def _parse(path: Path) -> _Document:
    try:
        document = _Document.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}, {where}: {first['msg']}.\nExport it as COCO JSON.") from error
    if not document.images:
        raise InputError(f"{path} lists no images. Export it again.")
    return document
