"""COCO's JSON, as TBX11K (Liu et al. 2020) and most annotation tools write it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, PositiveInt, ValidationError

from cxrgate.cohorts.listing import (
    FRAME,
    NO_PATIENT_IDS,
    Listing,
    labels_from_terms,
    meanings_of,
    stacked,
)
from cxrgate.cohorts.sources import TermReader, locate, shallowest_tables, tables_named
from cxrgate.errors import InputError
from cxrgate.findings import DEFAULT_FINDINGS, canonical_name
from cxrgate.io.tables import BOXES, conform

ANY_TABLE = "*annotations*"
TBX11K_TABLES = ("TBX11K_train", "TBX11K_val")
TBX11K_TERMS = ("ActiveTuberculosis", "ObsoletePulmonaryTuberculosis", "PulmonaryTuberculosis")


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: PositiveInt
    height: PositiveInt


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]


class _Document(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


class CocoReader(TermReader):
    def read(self, findings: Sequence[str]) -> Listing:
        is_tbx11k = tables_named(self.source, *TBX11K_TABLES)
        paths = self.label_tables(*(TBX11K_TABLES if is_tbx11k else [ANY_TABLE]))
        if not (self.sheet or is_tbx11k):
            # Annotation tools write one into each of train, valid and test.
            paths = [
                one for one in shallowest_tables(self.source, ANY_TABLE) if ".json" in one.name
            ] or paths
        defaults = {name: name for name in (*DEFAULT_FINDINGS, *findings)}
        meanings = meanings_of(defaults | dict.fromkeys(TBX11K_TERMS, "tuberculosis"), self.terms)
        return stacked([_read(path, self.source, meanings) for path in paths])


def _read(path: Path, source: Path, meanings: dict[str, str | None]) -> Listing:
    document = _parse(path)
    terms = {category.id: canonical_name(category.name) for category in document.categories}
    for category in document.categories:
        if terms[category.id] not in meanings:
            raise InputError(
                f'{path}: the category "{category.name}" is not a finding.\n'
                "Map it under the cohort's `terms`, to a finding or to null."
            )
    names = {image.id: image.file_name.replace("\\", "/") for image in document.images}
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
            x, y, width, height = mark.bbox
            boxes.append((names[mark.image_id], finding, x, y, x + width, y + height))

    ids = pd.Series(list(names.values()), dtype="str")
    films = pd.DataFrame({"image_id": ids, "patient_id": ids, "path": locate(source, ids)})
    films[FRAME] = [(image.width, image.height) for image in document.images]
    own = {term: meanings[term] for term in terms.values()}
    labels = labels_from_terms([marked[image] for image in names], own, films.index)
    notes = ["A film with no box of a category is negative for it.", NO_PATIENT_IDS]
    return Listing(films, labels, conform(boxes, BOXES), notes)


def _parse(path: Path) -> _Document:
    with pa.input_stream(path) as file:
        text = file.read().decode("utf-8-sig", errors="replace")
    try:
        document = _Document.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "top level"
        raise InputError(f"{path}, {where}: {first['msg']}.\nExport it as COCO JSON.") from error
    if not document.images:
        raise InputError(f"{path} lists no images. Export it again.")
    return document
