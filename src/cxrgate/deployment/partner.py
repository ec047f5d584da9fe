"""Score a partner's films where they are, and keep only what may leave the hospital."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from cxrgate import __version__
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import BY_MODEL, CORNERS, PEAKS
from cxrgate.data.weights import DESIGN, STRATUM, has_design
from cxrgate.datasets.folder import save_cohort, summarise
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.leakage import FilmSet, find_overlaps_within, without_repeats
from cxrgate.datasets.partner_file import PartnerFile, PartnerFilm, PartnerRun
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.datasets.reader import CohortConfig
from cxrgate.datasets.validation import validate
from cxrgate.errors import InputError
from cxrgate.metrics.subgroups import AGE_BANDS, MIN_PATIENTS_TO_NAME, UNKNOWN, subgroups_of
from cxrgate.models.bundle import open_bundle
from cxrgate.models.manifest import MANIFEST_FILE, read_manifest
from cxrgate.models.model import framing_of
from cxrgate.models.predict import predict_dataset

log = logging.getLogger(__name__)

# These say nothing of who a patient is, however few have them.
COMMON_WORDS = {"sex": ("F", "M"), "view": ("PA", "AP")}
IDENTIFIERS = ("image_id", "patient_id", "path", "sha256")
MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DATE = (
    r"(?i)\b(?:19|20)\d\d[-/.]?[01]\d|\d\d?[-/]\d\d?[-/]\d\d|\d\d?[./](?:19|20)\d\d\b"
    rf"|\b(?:{MONTH})[a-z]*[-. ]+(?:\d\d?\w*,? )?(?:19|20)\d\d|\d-(?:{MONTH})-\d"
)


def score_for_a_study(
    config: CohortConfig,
    bundles: Sequence[Path],
    *,
    keep: Sequence[str] = (),
    trust_code: bool = False,
) -> PartnerFile:
    """Score a cohort with each bundle. `keep` names more columns that films may be grouped by."""
    for bundle in bundles:
        if not (bundle / MANIFEST_FILE).is_file():
            raise InputError(f"{bundle} has no {MANIFEST_FILE}. Name the folder that was sent.")
    if config.films is False:
        raise InputError("`films` is false, and the models need films to score. Remove it.")
    models = {
        read_manifest(bundle).weights_sha256: open_bundle(bundle, trust_code=trust_code)
        for bundle in bundles
    }
    findings = [name for model in models.values() for name in (*model.findings, *model.thresholds)]
    with TemporaryDirectory() as scratch:
        store, sizes = PixelStore(Path(scratch)), {framing_of(model) for model in models.values()}
        ingested = read_cohort(config, list(dict.fromkeys(findings)), store, sizes)
        report = validate(ingested, origin=str(config.source))
        log.info(summarise(ingested))
        save_cohort(ingested, store, Path(scratch, "cohort"))
        copies = find_overlaps_within(FilmSet.load(Path(scratch, "cohort")))
        cohort = without_repeats(ingested, copies)
        # By their files' hashes, an order that says nothing of ids or dates.
        images = cohort.images.sort_values("sha256", ignore_index=True)
        films = _films(cohort, images, keep)
        runs = [
            _run(
                weights,
                predict_dataset(
                    model, ImageDataset.packed(cohort, store, framing_of(model))
                ).predictions,
                images,
            )
            for weights, model in models.items()
        ]
    repeated = len(ingested.images) - len(images)
    return PartnerFile(
        made_by=f"cxrgate {__version__}",
        checks=[
            "each film was decoded, and screened by its tags",
            f"its tables passed {len(report.passed)} checks",
            "its films were searched for copies of each other",
            "each model's files were checked against their hashes",
        ],
        notes=list(ingested.notes),
        facts=ingested.facts,
        set_aside=dict(
            Counter(ingested.rejected["reason"]) + Counter({"copy of another": repeated})
        ),
        films_sha256=hash_text("".join(images["sha256"])),
        films=films,
        runs=runs,
    )


def describe(file: PartnerFile) -> str:
    """Say all that a partner's file holds, for whoever decides that it may be sent."""
    patients = len({film.patient for film in file.films})
    values = defaultdict(set)
    for film in file.films:
        for column, value in film.details.items():
            values[column].add(value)
    lines = [
        f"It holds the labels, any boxes and the scores of {len(file.films):,} films of "
        f"{patients:,} patients, who are numbered afresh."
    ]
    if values.pop("width", None) and values.pop("height", None):
        lines.append("It gives each film's width and height, which the boxes need.")
    if values:
        lines.append("Of the films' details it has these values. An age is the start of its band.")
    lines += [f"  {column}: {', '.join(sorted(own))}" for column, own in values.items()]
    return "\n".join([*lines, "It has no pixel, id, file name or date. Read it before it is sent."])


def _films(cohort: Cohort, images: pd.DataFrame, keep: Sequence[str]) -> list[PartnerFilm]:
    details = _details(images, keep)
    if not cohort.boxes.empty:
        details[["width", "height"]] = images[["width", "height"]].astype("str")
    labels = cohort.truth.pivot(index="image_id", columns="finding", values="label")
    labels = labels.loc[images["image_id"]]
    return [
        PartnerFilm(
            patient=patient,
            details={str(column): value for column, value in own.items() if value},
            labels={str(name): None if pd.isna(label) else label for name, label in known.items()},
            boxes=boxes,
        )
        for patient, own, known, boxes in zip(
            pd.factorize(images["patient_id"])[0].tolist(),
            details.to_dict("index").values(),
            labels.to_dict("records"),
            _by_film(cohort.boxes, ["finding", *CORNERS], images),
            strict=True,
        )
    ]


def _details(images: pd.DataFrame, keep: Sequence[str]) -> pd.DataFrame:
    """Give each film's groups. A group is named only if many patients share it."""
    for column in keep:
        if column in IDENTIFIERS:
            raise InputError(f'`keep`: "{column}" is an identifier, and never leaves. Remove it.')
        if column in images and images[column].astype("str").str.contains(DATE).any():
            raise InputError(f'`keep`: "{column}" holds dates, which never leave. Remove it.')
    further = [*keep, *(["hospital"] if "hospital" in images else [])]
    details: dict[str, Any] = defaultdict(lambda: np.full(len(images), "", dtype=object))
    groups = [*subgroups_of(images), *(subgroups_of(images, further) if further else [])]
    for number, subgroup in enumerate(groups):
        is_large = images["patient_id"][subgroup.films].nunique() >= MIN_PATIENTS_TO_NAME
        if subgroup.group == UNKNOWN:
            name = ""
        elif subgroup.variable == "age":
            name = str(AGE_BANDS[subgroup.group])
        elif is_large or subgroup.group in COMMON_WORDS.get(subgroup.variable, ()):
            name = subgroup.group
        else:
            name = f"small group {number}"
        details[subgroup.variable][subgroup.films] = name
    if "label_source" in images:
        by_model = images["label_source"].str.lower().str.startswith(BY_MODEL)
        details["label_source"] = np.where(by_model, BY_MODEL, "")
    for column in images.columns.intersection(list(DESIGN)) if has_design(images) else ():
        # A stratum's name is free text, which stays here.
        details[column] = (
            images[column].factorize()[0].astype(str) if column == STRATUM else images[column]
        )
    return pd.DataFrame(details, images.index)


def _run(weights: str, predictions: Predictions, images: pd.DataFrame) -> PartnerRun:
    scores = predictions.scores.pivot(index="image_id", columns="finding", values="score")
    marks, peaks = predictions.detections, predictions.peaks
    return PartnerRun(
        weights_sha256=weights,
        scores={str(name): own.tolist() for name, own in scores.loc[images["image_id"]].items()},
        marks=None if marks is None else _by_film(marks, ["finding", *CORNERS, "score"], images),
        peaks=None if peaks is None else _by_film(peaks, list(PEAKS)[1:], images),
    )


def _by_film(table: pd.DataFrame, columns: list[str], images: pd.DataFrame) -> list[list[Any]]:
    rows: Mapping[str, list[Any]] = defaultdict(list)
    for image_id, *row in table[["image_id", *columns]].itertuples(index=False):
        rows[image_id].append(tuple(row))
    return [rows[image_id] for image_id in images["image_id"]]
