"""Turn a source folder into a cohort. Every row and file is kept, or rejected with a reason."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from cxrgate.data.cohort import Cohort, Omission
from cxrgate.data.details import spell_details, with_details_spelled
from cxrgate.data.files import escaped, is_utf8
from cxrgate.data.findings import DEFAULT_FINDINGS, can_supply, parts_of
from cxrgate.data.inputs import read_reads
from cxrgate.data.sheets import list_values, read_sheet
from cxrgate.data.sheets.sheet import mismatch_cause, one_spelling
from cxrgate.data.tables import (
    BOXES,
    BY_MODEL,
    CORNERS,
    EITHER_DEVELOPMENT_SPLIT,
    KEY,
    REJECTED,
    SPLITS,
    TRUTH,
    conform,
)
from cxrgate.datasets.pixels import PixelStore
from cxrgate.datasets.reader import FRAME, IS_MINED, CohortConfig, Listing, list_files
from cxrgate.datasets.screening import NOT_LISTED, REPEATED, ROUTINE, Screening
from cxrgate.errors import InputError
from cxrgate.imaging.copies import SIGNATURE_SIZE
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.orientation import turned_upright

log = logging.getLogger(__name__)


def with_report_labels(
    labels: pd.DataFrame, films: pd.DataFrame, boxes: pd.DataFrame, read: pd.DataFrame, key: str
) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Give the labels, which of them are the model's, and a note on that.

    `read` is a truth table whose ids are values of the films' column `key`. The sheet's own labels
    stand, and a box makes its film positive.
    """
    read = read.assign(image_id=_plain(read["image_id"])).drop_duplicates(KEY, keep=False)
    wide, keys = read.set_index(KEY)["label"].unstack(), _plain(films[key])
    has_report, has_film = keys.isin(wide.index), wide.index.isin(keys)
    if cause := mismatch_cause(keys[~has_report], wide.index[~has_film].to_series()):
        raise InputError(f"Some films and reports fail to match on {key}.\n{cause}")
    if not has_report.any():
        raise InputError(
            f'No report belongs to a listed film: the {key} of one report is "{wide.index[0]}", '
            f'and that of one film is "{keys.iloc[0]}".\nUse the same ids in both sheets.'
        )
    theirs = wide.reindex(keys).set_axis(labels.index)
    known = labels.reindex(columns=labels.columns.union(theirs.columns)).astype("Int8")
    for finding, boxed in boxes[boxes["finding"].isin(known.columns)].groupby("finding"):
        is_boxed = films["image_id"].isin(boxed["image_id"])
        known[finding] = known[finding].mask(is_boxed & known[finding].isna(), 1)
    filled = known.fillna(theirs).astype("Int8")
    note = (
        "Labels that the sheet leaves empty are model-labelled, from reports. Films with no "
        f"report: {(~has_report).sum():,}. Reports with no film: {(~has_film).sum():,}."
    )
    return filled, known.isna() & filled.notna(), note


def label_sources(truth: pd.DataFrame, by_model: pd.DataFrame) -> "pd.Series[str]":
    """Give the truth's `label_source`. A merged finding's is the model if any part's is.

    `by_model` marks the labels that were read from reports, and is indexed by image_id.
    """
    sources = truth.get("label_source", pd.Series("", truth.index, dtype="str")).copy()
    for finding, rows in truth.dropna(subset="label").groupby("finding"):
        columns = by_model.columns.intersection([str(finding), *parts_of(str(finding))])
        is_models = by_model.loc[rows["image_id"], columns].any(axis="columns").to_numpy()
        sources[rows.index[is_models]] = BY_MODEL
    return sources


def _plain(ids: "pd.Series[str]") -> "pd.Series[str]":
    return ids.str.replace("\\", "/").str.lower()


LEADING_COLUMNS = ["image_id", "patient_id", "path", "width", "height", "sha256"]
DEFAULT_FAULTY_SHARE = 0.05
# So that a trial run on a few dozen films is not stopped by one or two.
FAULTS_ALWAYS_TOLERATED = 10


def read_cohort(
    config: CohortConfig,
    findings: Sequence[str] | None,
    store: PixelStore,
    sizes: Collection[Framing | int] = (),
    report_labels: pd.DataFrame | None = None,
) -> Cohort:
    """Read these findings, or all that the source has. Films are packed at `sizes` on the way."""
    listing = _listing_of(config, findings or DEFAULT_FINDINGS)
    listed, labels = (table.reset_index(drop=True) for table in (listing.films, listing.labels))
    boxes, notes = listing.boxes, list(listing.notes)
    if report_labels is not None and (reports := config.report_source):
        labels, by_model, note = with_report_labels(
            labels, listed, boxes, report_labels, reports.key
        )
        notes.append(note)
    if findings:
        labels, boxes = _for_findings(listed["image_id"], labels, boxes, findings, config)

    listed = listed.assign(patient_id=one_spelling(listed["patient_id"]))
    screening = Screening(listed, shares_row=listing.films.index.duplicated(keep=False))
    screening.keep_frontal_chests()
    screening.select(config.usual_selection if config.only is None else config.only)
    if config.only_in:
        screening.select_listed(config.source / config.only_in)
    screening.drop_disputed(listing.disputed)
    if config.films is False:
        screening.go_without_files()
    else:
        screening.open_files(config.source, store, {SIGNATURE_SIZE, *sizes})
    screening.drop_duplicates(labels)
    if config.films is not False:
        screening.note_unlisted_files(config.source)
    films, rejected = screening.films, screening.rejected
    _refuse_too_many_faults(rejected, len(films), config)
    if missed := screening.windows_missed():
        notes.insert(0, f"Films stretched, as their window left too few grey levels: {missed:,}.")
    if doubtful := screening.studies_in_doubt():
        notes.insert(0, f"Studies with several films, not all with a frontal view: {doubtful:,}.")
        log.warning(
            f"{config.source}: in {doubtful:,} studies, a film with no view is kept beside "
            "another, and may be a lateral.\nList the films by path, with a column `view`."
        )

    # Boxes on films that were never listed stay in, for validation to report.
    gone = rejected["image_id"][~rejected["image_id"].isin(films["image_id"])]
    boxes = _in_film_pixels(boxes[~boxes["image_id"].isin(gone)].drop_duplicates(), films)
    if not (turned := screening.turned_films()).empty:
        boxes = turned_upright(boxes, turned)
        notes.insert(0, f"Films turned upright by their PatientOrientation: {len(turned):,}.")
    wide = labels.loc[films.index].sort_index(axis="columns").assign(image_id=films["image_id"])
    truth = conform(wide.melt("image_id", var_name="finding", value_name="label"), TRUTH)
    if "label_source" in films:
        truth["label_source"] = truth["image_id"].map(films.set_index("image_id")["label_source"])
    if report_labels is not None:
        truth["label_source"] = label_sources(
            truth, by_model.loc[films.index].set_axis(films["image_id"])
        )

    is_mined = listing.facts.is_mined or (IS_MINED in films and bool(films[IS_MINED].any()))
    films = films.drop(columns=[*FRAME, IS_MINED], errors="ignore")
    films = with_splits(with_details_spelled(films), config)
    if hospital := config.hospital or config.usual_hospital:
        films["hospital"] = hospital
    leading = [column for column in LEADING_COLUMNS if column in films]
    images = films[[*leading, *films.columns.drop(leading)]].reset_index(drop=True)
    if earlier := [("", "", reason, "") for reason in Counter(listing.set_aside).elements()]:
        rejected = pd.concat([rejected, conform(earlier, REJECTED)], ignore_index=True)
    found = {
        "is_mined": is_mined,
        "is_selected": listing.facts.is_selected or bool(config.only_in),
        "is_awaiting_labels": config.awaiting_labels,
        # A partner's films were screened there.
        "unscored": listing.facts.unscored or _class_counts(labels.loc[screening.lost_rows]),
    }
    lost = int((~rejected["reason"].isin([NOT_LISTED, REPEATED])).sum())
    facts = listing.facts.model_copy(update=found).leaving_out(Omission.REJECTED, lost)
    cohort = Cohort(images, truth, boxes, rejected, config.source, facts)
    if config.readers:
        asked, sheet = list(truth["finding"].unique()), config.source / config.readers
        reads = read_reads(sheet, asked, listed["image_id"], config.layout, among="the cohort")
        cohort = replace(cohort, reads=reads)
    return replace(cohort, notes=list(dict.fromkeys([*notes, *_facts_in_words(cohort)])))


def _class_counts(labels: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """Count the positive and the negative films of each finding that has any."""
    return {
        str(finding): (int(column.eq(1).sum()), int(column.eq(0).sum()))
        for finding, column in labels.items()
        if column.notna().any()
    }


def _facts_in_words(cohort: Cohort) -> list[str]:
    facts = cohort.facts
    sentences = {
        "Its publisher mined labels from reports with a program.": facts.is_mined,
        "The source names no patients, so each film counts as its own.": not facts.names_patients,
        "Only the films that a separate sheet lists were kept.": facts.is_selected,
        "Only its labels are here, so no film was decoded, screened or searched for copies.": not (
            cohort.has_films or facts.is_partners
        ),
    }
    return [sentence for sentence, holds in sentences.items() if holds]


def _listing_of(config: CohortConfig, findings: Sequence[str]) -> Listing:
    try:
        return config.read(findings)
    except UnicodeEncodeError:
        # A reader that takes its films from the folder has put such a name in a table.
        if misnamed := [path for path in list_files(config.source) if not is_utf8(path)]:
            raise InputError(
                f"{config.source / escaped(misnamed[0])}: the name is not in UTF-8 "
                f"({len(misnamed):,} such files).\n"
                "Rename them, or unpack their archive again as UTF-8."
            ) from None
        raise


def _for_findings(
    image_ids: "pd.Series[str]",
    labels: pd.DataFrame,
    boxes: pd.DataFrame,
    findings: Sequence[str],
    config: CohortConfig,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep the study's findings and mergers of them, and merge those that the source has apart."""
    offered = list(map(str, labels))
    for finding in findings:
        parts = parts_of(finding)
        if finding not in offered and can_supply(finding, offered):
            # Kleene's "or": positive if any part is, and negative only if all are.
            merged = reduce(pd.Series.__or__, (labels[part].astype("boolean") for part in parts))
            labels = labels.assign(**{finding: merged.astype("Int8")})
        if len(parts) > 1:
            of_parts = boxes[boxes["finding"].isin(parts)]
            # A film with an unboxed part must count as unboxed, or that lesion is background.
            for part in set(parts) & set(offered):
                boxed = of_parts.loc[of_parts["finding"] == part, "image_id"]
                unboxed = image_ids[labels[part].eq(1).fillna(False) & ~image_ids.isin(boxed)]
                of_parts = of_parts[~of_parts["image_id"].isin(unboxed)]
            boxes = pd.concat([boxes, of_parts.assign(finding=finding)])
    kept = [name for name in map(str, labels) if can_supply(name, findings)]
    if not kept:
        raise InputError(
            f"{config.source} labels none of {', '.join(findings)}. It has: {', '.join(offered)}."
            "\nAdd one of those to `findings`, or remove the cohort."
        )
    wanted = [name for name in boxes["finding"].unique() if can_supply(name, findings)]
    return labels[kept], boxes[boxes["finding"].isin(wanted)]


def _refuse_too_many_faults(rejected: pd.DataFrame, kept: int, config: CohortConfig) -> None:
    faulty = rejected[~rejected["reason"].isin(ROUTINE)]
    tried = kept + len(faulty)
    if config.max_rejected_share is None:
        allowed = max(DEFAULT_FAULTY_SHARE * tried, min(FAULTS_ALWAYS_TOLERATED, kept - 1))
    else:
        allowed = config.max_rejected_share * tried
    if len(faulty) > allowed:
        image_id, path, *fault = faulty.iloc[0]
        counts = ", ".join(f"{n:,} {why}" for why, n in faulty["reason"].value_counts().items())
        names = faulty["path"].where(faulty["path"] != "", faulty["image_id"])
        others = f" The others: {list_values(names[1:])}." if len(names) > 1 else ""
        raise InputError(
            f"{config.source / path if path else image_id}: {Fault(*fault)}. "
            f"{len(faulty):,} of the {tried:,} listed films cannot be used ({counts}).{others}\n"
            "Restore them or delete their rows. To go on without them, raise `max_rejected_share`."
        )
    if not kept:
        counts = ", ".join(f"{n:,} {why}" for why, n in rejected["reason"].value_counts().items())
        raise InputError(f"{config.source} has no usable film ({counts}). Check its export.")


def _in_film_pixels(boxes: pd.DataFrame, films: pd.DataFrame) -> pd.DataFrame:
    if set(FRAME) <= set(films):
        sizes = boxes[KEY].merge(films, how="left", on="image_id")
        own, frame = sizes[["width", "height"]].to_numpy(float), sizes[FRAME].to_numpy(float)
        if (turned := (own == frame[:, ::-1]).all(axis=1) & (own[:, 0] != own[:, 1])).any():
            width, height = own[turned][0]
            raise InputError(
                f"{sizes['path'][turned].iloc[0]} is {width:.0f} x {height:.0f} when upright, and "
                f"its boxes were drawn on {height:.0f} x {width:.0f} ({turned.sum():,} such boxes)."
                "\nDraw them in a tool that obeys EXIF orientation, or remove it from the files."
            )
        # A film whose source gives no frame has its boxes in its own pixels.
        scale = np.where(np.isnan(frame), 1, own / frame)
        scaled = boxes[CORNERS] * scale[:, [0, 1, 0, 1]]
        boxes = pd.concat([boxes[KEY], scaled], axis="columns")
    return conform(boxes, BOXES)


def with_splits(films: pd.DataFrame, config: CohortConfig) -> pd.DataFrame:
    """Take the split from the split sheet, if there is one."""
    if config.role == "extra":
        return films.assign(split="train")
    cause = ""
    if config.split_sheet:
        sheet = read_sheet(config.source / config.split_sheet, required=["image_id", "split"])
        image_ids = sheet.names("image_id").str.replace("\\", "/")
        sheet.refuse(image_ids.duplicated(), "image_id", "is listed twice", "Keep one row.")
        splits = sheet.names("split").set_axis(image_ids)
        films = films.assign(split=films["image_id"].map(splits).fillna(""))
        cause = mismatch_cause(films["image_id"][films["split"] == ""], image_ids)
    if "split" not in films:
        return films

    spelled = spell_details("split", films["split"])
    wrong = films[~spelled.isin([*SPLITS, EITHER_DEVELOPMENT_SPLIT])]
    if config.role == "internal" and not wrong.empty:
        image_id, value = wrong.iloc[0][["image_id", "split"]]
        raise InputError(
            f"{config.source / (config.split_sheet or '')}: the split of "
            f'"{image_id}" is "{value}" ({len(wrong):,} such films: '
            f"{list_values(wrong['image_id'])}).\n"
            + (cause or f"Give every film one of {', '.join(SPLITS)}.")
        )
    return films.assign(split=spelled)
