"""Read a user's tables of labels, boxes and scores. Every command and stage reads them here."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import pandas as pd

from cxrgate.data.cohort import Cohort, CohortFacts, Omission
from cxrgate.data.details import group_keys, with_usual_headings
from cxrgate.data.findings import (
    can_supply,
    canonical_name,
    check_finding_count,
    parts_of,
    with_parts,
)
from cxrgate.data.predictions import Predictions, highest_of_parts, rows_for
from cxrgate.data.sheets import Sheet, TableSource, list_values, read_sheet
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import (
    BOXES,
    CORNERS,
    DETECTIONS,
    IN_PIXELS,
    KEY,
    READS,
    SCORES,
    TRUTH,
    are_fractions,
    conform,
    is_among,
)
from cxrgate.data.weights import DESIGN, WEIGHT
from cxrgate.errors import InputError, misspelling_of, suggest

log = logging.getLogger(__name__)

# What data sets, DICOM and hospitals call our columns. A column under our own name comes first.
USUAL_HEADINGS = {
    "image_index": "image_id",
    **dict.fromkeys(["patientid", "subject_id", "subjectid", "mrn"], "patient_id"),
    **dict.fromkeys(["medical_record_number", "patient_number", "patient_no"], "patient_id"),
    "reader_id": "reader",
    "accession": "accession_number",
    "accessionnumber": "accession_number",
    **{f"{level}instanceuid": f"{level}_instance_uid" for level in ("study", "series", "sop")},
}
USUAL_FINDINGS = {"pleural_effusion": "effusion"}
NOT_FINDINGS = ("image_id", "patient_id", "reader", "in_panel", "label_source", *DESIGN)
SCORE_PREFIXES = ("prob_", "probability_", "score_")
FILM_SUFFIX = re.compile(r"\.(dcm|dicom|png|jpe?g|tiff?)$")
TRUTH_TABLE = "the truth table"
# With more of the labelled films unscored, the table is likelier to be the wrong one.
MOST_UNSCORED = 0.05
MOST_CODES, SMALLEST_HIGH_CODE = 5, 999

type Words = Mapping[str, int | None]
"""A user's own spellings of labels, and what each means."""
type Columns = Mapping[str, str | Iterable[str]]
"""For any of our names of columns and findings, the heading or headings in a user's tables."""


@dataclass(frozen=True)
class Layout:
    """How a user's tables differ from ours: their headings, and their words for labels."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    words: Words = field(default_factory=dict)
    columns_option: str = "`columns`"
    words_option: str = "`label_words`"
    """What messages call the two settings."""
    _seen: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, columns: Columns | None = None, words: Words | None = None) -> Self:
        for word, meaning in (words or {}).items():
            if meaning not in (1, 0, None):
                raise InputError(f'`label_words` gives "{word}" as {meaning!r}. Use 1, 0 or None.')
        headings = {
            canonical_name(ours): [theirs] if isinstance(theirs, str) else list(theirs)
            for ours, theirs in (columns or {}).items()
        }
        meanings: dict[str, str] = {}
        # The patient's heading may be the film's too, to say that each film is its own patient.
        for ours in headings.keys() - {"patient_id"}:
            for heading in headings[ours]:
                if meanings.setdefault(canonical_name(heading), ours) != ours:
                    raise InputError(f'`columns` gives "{heading}" two meanings. Keep one.')
        spelled = {str(word): meaning for word, meaning in (words or {}).items()}
        return cls(headings, spelled)

    def set_under(self, entry: str) -> Self:
        """Have messages point to the keys of an entry in params.yaml, such as "the cohort's"."""
        return replace(self, columns_option=f"{entry} `columns`", words_option=f"{entry} `values`")

    def open(self, source: TableSource, *required: str, may_be_empty: bool = False) -> Sheet:
        """Read a table under our names for its columns and, if it is long, for its findings."""
        sheet = read_sheet(
            source,
            required=required,
            renamed=self.columns,
            synonyms=USUAL_HEADINGS,
            may_be_empty=may_be_empty,
        )
        self._seen.update(sheet.cells.columns, map(canonical_name, sheet.headings.values()))
        if "finding" not in sheet.cells or not self.columns:
            return sheet
        ours = {
            canonical_name(heading): name
            for name, headings in self.columns.items()
            for heading in headings
            # A part keeps its name, or the merged finding would lose its other parts.
            if canonical_name(heading) not in parts_of(name)
        }
        terms = sheet.terms("finding")
        self._seen.update(terms.unique())
        findings = sheet.cells["finding"].mask(terms.isin(ours), terms.map(ours))
        return replace(sheet, cells=sheet.cells.assign(finding=findings))

    def note_seen(self, names: Iterable[str]) -> None:
        """Count these as read, though they were in no table's header."""
        self._seen.update(names)

    def refuse_unused(self) -> None:
        """Refuse a heading that no table has, as it would leave patients or a finding unread."""
        for heading in (heading for own in self.columns.values() for heading in own):
            if canonical_name(heading) not in self._seen:
                hint = suggest(canonical_name(heading), sorted(self._seen))
                raise InputError(f'{self.columns_option}: no table has "{heading}". {hint}')

    def labels(self, sheet: Sheet, column: str) -> "pd.Series[int]":
        remedy = f", or give its meaning with {self.words_option}"
        return sheet.labels(column, values=self.words, remedy=remedy)


def film_ids(sheet: Sheet, column: str = "image_id") -> "pd.Series[str]":
    """Read the names of films. They are often paths, whose separator depends on who wrote them."""
    return sheet.names(column).str.replace("\\", "/")


def findings_in(sheet: Sheet, wanted: Collection[str] = ()) -> dict[str, str]:
    """Map each finding that a table may hold to its column or, in a long table, to its term.

    A finding's other usual name is taken for ours, if ours is `wanted` and the table lacks it.
    """
    found: dict[str, str] = {}
    if "finding" in sheet.cells:
        found = {term: term for term in sheet.terms("finding").unique()}
        check_finding_count(len(found), sheet.path)
    else:
        for column in sheet.cells.columns.drop(list(NOT_FINDINGS), errors="ignore"):
            prefix = next((prefix for prefix in SCORE_PREFIXES if column.startswith(prefix)), "")
            if (twin := found.setdefault(column.removeprefix(prefix), column)) != column:
                raise InputError(
                    f'{sheet.path} has both "{sheet.headings[twin]}" and '
                    f'"{sheet.headings[column]}". Keep one column per finding.'
                )
    names = with_parts(wanted)
    for theirs, ours in USUAL_FINDINGS.items():
        if theirs in found and theirs not in names and ours in names - found.keys():
            found[ours] = found.pop(theirs)
    return found


def read_labels(
    sheet: Sheet, findings: Collection[str], layout: Layout, key: str = "image_id"
) -> tuple[Sheet, pd.DataFrame]:
    """Read whichever of these findings a table labels, be it long or wide.

    Give its first row for each film, without the labels, and under the same index a column of
    labels for each finding. `key` is the column that names the film.
    """
    _refuse_several_readers(sheet, key)
    offered, known = findings_in(sheet, findings), with_parts(findings)
    held = {finding: theirs for finding, theirs in offered.items() if can_supply(finding, known)}
    _refuse_misspellings(sheet, offered.keys() - held.keys(), known - held.keys(), layout)
    if "finding" not in sheet.cells:
        labels = sheet.each(held.values(), partial(layout.labels, sheet))
        rest = sheet.cells.drop(columns=[column for column in held.values() if column != key])
        return replace(sheet, cells=rest), labels.set_axis(list(held), axis="columns")
    rows = _long(sheet, held, "label", partial(layout.labels, sheet), key)
    if "patient_id" in sheet.cells:
        patients_by_film(sheet, key)
    first = ~(names := film_ids(sheet, key)).duplicated()
    if WEIGHT in sheet.cells:
        differs = sheet.cells[WEIGHT] != sheet.cells[WEIGHT].groupby(names).transform("first")
        sheet.refuse(differs, WEIGHT, "is a film's second weight", "Give all its rows the same.")
    wide = rows.pivot(index=key, columns="finding", values="label").reindex(names[first])
    rest = sheet.cells[first].drop(columns=["finding", "label"])
    if "label_source" in rest:
        # A film's labels count as a model's if any of them is.
        sources = sheet.text("label_source")
        by_model = sources.where(sources.str.lower().str.startswith("model"))
        rest["label_source"] = by_model.groupby(names).transform("first").fillna(sources)
    wide = wide.set_axis(rest.index).rename_axis(columns=None)
    return replace(sheet, cells=rest), wide.astype("Int8")


def refuse_repeated_films(sheet: Sheet, key: str = "image_id") -> None:
    repeats = film_ids(sheet, key).duplicated()
    sheet.refuse(repeats, key, "repeats an earlier row", "Keep one of each.")


def read_cohort_tables(
    truth: Sheet,
    findings: Collection[str],
    layout: Layout,
    *,
    images: Sheet | None = None,
    boxes: TableSource | None = None,
    scores: Iterable[Sheet] = (),
) -> Cohort:
    """Make a cohort of labels alone. Its patients come from the first table that names them."""
    rows, labels = read_labels(truth, findings, layout)
    refuse_repeated_films(rows)
    ids = film_ids(rows)
    films = with_usual_headings(rows).assign(image_id=ids)
    long = labels.assign(image_id=ids).melt("image_id", var_name="finding", value_name="label")
    table = conform(long, TRUTH)
    if "label_source" in films:
        table["label_source"] = table["image_id"].map(films["label_source"].set_axis(ids))
    others = pd.Series([], dtype="str")
    if images is not None:
        described, others = _read_images(images, ids)
        films = described.merge(films.drop(columns=described.columns[1:], errors="ignore"))
    scores = list(scores)
    for sheet in scores:
        others = others[~is_among(others, film_ids(sheet))]
    naming = [sheet for sheet in (images, truth, *scores) if sheet and "patient_id" in sheet.cells]
    if naming and naming[0] is not images:
        # A table of scores may lack a film, but only one with no label to count.
        named = films["image_id"].map(patients_by_film(naming[0]))
        films["patient_id"] = named.fillna(films["image_id"])
    elif not naming:
        films["patient_id"] = films["image_id"]
    facts = CohortFacts(names_patients=bool(naming)).leaving_out(Omission.NOT_IN_TRUTH, len(others))
    lesions = conform([], BOXES) if boxes is None else _read_boxes(boxes, table, ids, layout)
    films = films.drop(columns="sha256", errors="ignore").reset_index(drop=True)
    return Cohort(films, table, lesions, facts=facts)


def score_columns(sheet: Sheet, findings: Collection[str], layout: Layout) -> dict[str, str]:
    """Map these findings, or their parts, to a table's columns or terms. Refuse one it lacks."""
    offered = findings_in(sheet, findings)
    for finding in findings:
        if not can_supply(finding, offered):
            raise InputError(
                f"{sheet.path} has no scores for {finding}. It has: {', '.join(offered)}.\n"
                f"Add them, map a heading with {layout.columns_option}, or leave that finding "
                "out of `findings`."
            )
    return {name: theirs for name, theirs in offered.items() if name in with_parts(findings)}


def read_scores(sheet: Sheet, findings: Collection[str], layout: Layout) -> pd.DataFrame:
    """Give a row for each film and each of these findings or their parts, under the table's ids."""
    held = score_columns(sheet, findings, layout)
    return conform(_long(sheet, held, "score", sheet.numbers), SCORES)


def read_predictions(
    scores: Sheet,
    detections: TableSource | None,
    cohort: Cohort,
    findings: Sequence[str],
    layout: Layout,
    *,
    join: str = "image_id",
) -> Predictions:
    """Read one model's tables for a cohort's films, which its ids name by the column `join`.

    Rows for a film that the cohort has rejected are passed over. Those for one that it never
    listed are kept apart, as `unlisted`.
    """
    names, listed = _names_in(scores, cohort, join), film_ids(scores)
    labelled = cohort.truth.loc[cohort.truth["label"].notna(), "image_id"]
    needed = names.loc[is_among(names["ours"], labelled), "name"]
    is_own, is_needed = is_among(listed, names["name"]), is_among(listed, needed)
    absent = needed[~is_among(needed, listed)]
    if cause := mismatch_cause(listed[~is_own], absent):
        raise InputError(f"{scores.path}: its ids do not match those of {TRUTH_TABLE}.\n{cause}")
    # A film with no label may go without a score. So may a few others, which count as errors.
    has_score = _has_a_score(scores, findings)
    lacking = needed[~is_among(needed, listed[has_score])]
    are_few = len(lacking) <= MOST_UNSCORED * len(needed)
    kept = has_score if are_few else has_score | is_needed
    given = read_scores(scores.where(kept), findings, layout)
    is_code = given.groupby("finding")["score"].transform(_codes_for_failure).astype(bool)
    failed = pd.concat(
        [
            given[is_code],
            *(pd.DataFrame({"image_id": lacking, "finding": name}) for name in findings if are_few),
        ]
    )
    failed = _under_our_ids(failed[is_among(failed["image_id"], needed)], names)[KEY]
    given = highest_of_parts(given[~is_code], findings)
    own = conform(_under_our_ids(given, names), SCORES)
    _refuse_labels_as_scores(scores, own, cohort.truth)
    known = pd.concat([names["name"], *_spellings(cohort.rejected, "image_id")])
    unlisted = given[~is_among(given["image_id"], known)].reset_index(drop=True)
    marks = None
    if detections is not None:
        marks = _read_marks(detections, cohort, findings, layout, join, scored=listed)
    return Predictions(own, marks, *(None if rows.empty else rows for rows in (unlisted, failed)))


def read_reads(
    source: TableSource,
    findings: Sequence[str],
    known: "pd.Series[str]",
    layout: Layout,
    *,
    among: str = TRUTH_TABLE,
) -> pd.DataFrame:
    """Read radiologists' calls, for those of the findings that they were asked about."""
    sheet = layout.open(source, "image_id", "reader")
    _refuse_unknown_films(sheet, known, among)
    offered = findings_in(sheet, findings)
    if not (asked := {name: offered[name] for name in with_parts(findings) if name in offered}):
        raise InputError(
            f"{source} has no reads of {', '.join(findings)}. Check the findings' names."
        )
    reads = _long(sheet, asked, "label", partial(layout.labels, sheet), "image_id", "reader")
    if "in_panel" in sheet.cells:
        reads = reads.join(sheet.labels("in_panel").rename("in_panel"))
    return conform(reads.sort_values(["finding", "reader", "image_id"]), READS)


def _long(
    sheet: Sheet,
    held: Mapping[str, str],
    value: str,
    parse: Callable[[str], pd.Series],
    film: str = "image_id",
    *more_keys: str,
) -> pd.DataFrame:
    """Give a row per film and finding. `held` maps our findings to the table's columns or terms."""
    keys = pd.DataFrame({film: film_ids(sheet, film)})
    for key in more_keys:
        names = sheet.names(key)
        keys[key] = names.groupby(group_keys(names)).transform(lambda own: own.mode()[0])
    if is_long := "finding" in sheet.cells:
        if value not in sheet.cells:
            raise InputError(f'{sheet.path} has a column "finding" but none named "{value}".')
        keys["finding"] = sheet.terms("finding")
    sheet.refuse(keys.duplicated(), film, "repeats an earlier row", "Keep one of each.")
    if is_long:
        ours = keys["finding"].map({theirs: ours for ours, theirs in held.items()})
        return keys.assign(finding=ours, **{value: parse(value)}).dropna(subset="finding")
    values = sheet.each(held.values(), parse)
    return pd.concat(
        keys.assign(finding=finding, **{value: values[column]}) for finding, column in held.items()
    )


def _refuse_several_readers(sheet: Sheet, key: str) -> None:
    if "reader" not in sheet.cells:
        return
    rows = sheet.cells.filter([key, "finding", "reader"])
    sheet.refuse(
        rows.drop(columns="reader").duplicated() & ~rows.duplicated(),
        key,
        "has a row from a second reader",
        "The truth has one label a film, so settle where the readers differ: by a third reader, "
        "or by a rule that you state. `cxrgate sample collect` does that for the sheets of "
        "`cxrgate sample draw`. To compare readers with a model, give this table as `readers`.",
    )


def _refuse_misspellings(
    sheet: Sheet, unread: Iterable[str], lacking: set[str], layout: Layout
) -> None:
    for name in sorted(unread):
        heading = sheet.headings.get(name, name)
        for finding in sorted(lacking & set(name.split("_"))):
            log.warning(
                f'{sheet.path}: "{heading}" is not read as labels. '
                f"If it means {finding}, map it with {layout.columns_option}."
            )
        if meant := misspelling_of(name, lacking):
            raise InputError(
                f'{sheet.path} has labels for "{heading}", and none for {meant}.\n'
                f"Rename it, or map it with {layout.columns_option}."
            )


def patients_by_film(sheet: Sheet, key: str = "image_id") -> "pd.Series[str]":
    rows = pd.DataFrame({key: film_ids(sheet, key), "patient_id": sheet.patients()})
    is_second = rows[key].duplicated() & ~rows.duplicated()
    sheet.refuse(is_second, key, "has two patient ids", "Give each film one patient.")
    return rows.drop_duplicates().set_index(key)["patient_id"]


def _read_images(sheet: Sheet, known: "pd.Series[str]") -> tuple[pd.DataFrame, "pd.Series[str]"]:
    """Read the rows of the films in the truth table, and give the ids of the other rows."""
    ids = film_ids(sheet)
    sheet.refuse(ids.duplicated(), "image_id", "is listed twice", "Keep one row per film.")
    if not (absent := known[~is_among(known, ids)]).empty:
        others = f" The others: {list_values(absent[1:])}." if len(absent) > 1 else ""
        raise InputError(
            f"{sheet.path} lacks {len(absent):,} of the truth table's {len(known):,} films, "
            f'such as "{absent.iloc[0]}".{others}\n' + (mismatch_cause(absent, ids) or "Add them.")
        )
    sheet = sheet.where(is_known := is_among(ids, known))
    images = with_usual_headings(sheet).drop(columns="image_id")
    images.insert(0, "image_id", ids[is_known])
    if "patient_id" in sheet.cells:
        images["patient_id"] = sheet.patients()
    return images, ids[~is_known]


def _read_boxes(
    source: TableSource, truth: pd.DataFrame, known: "pd.Series[str]", layout: Layout
) -> pd.DataFrame:
    sheet = layout.open(source, *KEY, *CORNERS, may_be_empty=True)
    _refuse_unknown_films(sheet, known)
    boxes = _read_corners(sheet, truth["finding"].unique(), may_be_flat=False)
    if not (fractions := are_fractions(boxes)).all():
        problem = "starts a box in fractions of the film, among boxes in pixels"
        sheet.refuse(fractions & (boxes[CORNERS] % 1 > 0).any(axis=1), "x_min", problem, IN_PIXELS)
    sheet.refuse(boxes.duplicated(), "image_id", "has the same box twice", "Keep one row per box.")
    labels = boxes.merge(truth, on=KEY, how="left")["label"].set_axis(boxes.index)
    is_labelled = boxes["finding"].isin(truth["finding"].unique())
    sheet.refuse(
        is_labelled & (labels.fillna(0) == 0).astype(bool),
        "image_id",
        "has a box, but is not positive for that finding in the truth table",
        "Set its label to 1, or delete the box.",
    )
    return conform(boxes, BOXES)


def _read_marks(
    source: TableSource,
    cohort: Cohort,
    findings: Sequence[str],
    layout: Layout,
    join: str,
    scored: "pd.Series[str]",
) -> pd.DataFrame:
    sheet = layout.open(source, *KEY, *CORNERS, "score", may_be_empty=True)
    names = _names_in(sheet, cohort, join)
    known = pd.concat([names["name"], scored, *_spellings(cohort.rejected, "image_id")])
    _refuse_unknown_films(sheet, known, f"{TRUTH_TABLE} or the scores")
    marks = _read_corners(sheet, findings, may_be_flat=True).assign(score=sheet.numbers("score"))
    remedy = "Keep one row per mark."
    sheet.refuse(marks.duplicated(), "image_id", "has the same mark twice", remedy)
    wanted = rows_for(marks, findings)
    if not marks.empty:
        # Where lesions and marks are both fractions, their overlap is still right.
        in_fractions = not cohort.boxes.empty and are_fractions(cohort.boxes).all()
        if are_fractions(marks).all() != in_fractions:
            first, second = (source, "the boxes table")[:: -1 if in_fractions else 1]
            raise InputError(
                f"{first} gives its boxes as fractions of the film, and {second} in pixels.\n"
                + IN_PIXELS
            )
        offered = set(marks["finding"].unique())
        if wanted.empty and offered.isdisjoint(cohort.boxes["finding"].unique()):
            raise InputError(
                f"{source} marks none of {', '.join(findings)}. It has: "
                f"{', '.join(sorted(offered))}.\nMap those names with {layout.columns_option}."
            )
        if others := sorted(offered - with_parts(findings)):
            log.info(f"Not evaluated from {source.name}: {', '.join(others)}.")
    return conform(_under_our_ids(wanted, names), DETECTIONS)


def _read_corners(sheet: Sheet, findings: Collection[str], *, may_be_flat: bool) -> pd.DataFrame:
    corners = sheet.corners()
    remedy = "Give corners as x_min, y_min, x_max, y_max, not as a width and a height."
    if are_fractions(corners).all():
        remedy += f" These are also fractions of the film, as YOLO writes them. {IN_PIXELS}"
    for axis in "xy":
        side = corners[f"{axis}_max"] - corners[f"{axis}_min"]
        is_wrong = side < 0 if may_be_flat else side <= 0
        sheet.refuse(is_wrong, f"{axis}_max", f"is not above {axis}_min", remedy)
    ours = {theirs: ours for ours, theirs in findings_in(sheet, findings).items()}
    return corners.assign(image_id=film_ids(sheet), finding=sheet.terms("finding").map(ours))


def _names_in(sheet: Sheet, cohort: Cohort, join: str) -> pd.DataFrame:
    """Pair each film's id with what a model's table calls it: that id, its path or its file."""
    if join not in cohort.images:
        raise InputError(
            f'The model\'s `join` is "{join}", and the cohort has no such column. '
            + suggest(join, cohort.images.columns)
        )
    listed = film_ids(sheet)
    own, *others = _spellings(cohort.images, join)
    usable = [own, *(spelling for spelling in others if spelling.is_unique)]
    names = max(usable, key=lambda spelling: is_among(spelling, listed).sum())
    return pd.DataFrame({"name": names, "ours": cohort.images["image_id"]})


def _spellings(films: pd.DataFrame, join: str) -> "list[pd.Series[str]]":
    if join != "image_id" or "path" not in films:
        return [films[join]]
    files = films["path"].str.replace(r"^.*[/\\]", "", regex=True)
    stems = files.str.replace(f"(?i){FILM_SUFFIX.pattern}", "", regex=True)
    return [films[join], films["path"], files, stems]


def _under_our_ids(table: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    named = table.merge(names, left_on="image_id", right_on="name")
    return named.assign(image_id=named["ours"])


def _has_a_score(sheet: Sheet, findings: Collection[str]) -> "pd.Series[bool]":
    """Mark the rows of films that have some digit wherever a score of these findings belongs."""
    offered, is_long = findings_in(sheet, findings), "finding" in sheet.cells
    wanted = [offered[name] for name in with_parts(findings) if name in offered]
    cells = sheet.cells.filter(["score"] if is_long else wanted)
    has_digits = cells.apply(lambda column: column.str.contains("[0-9]")).all(axis="columns")
    if not is_long or has_digits.all():
        return has_digits
    films = film_ids(sheet)
    return has_digits & ~is_among(films, films[~has_digits & sheet.terms("finding").isin(wanted)])


def _codes_for_failure(scores: "pd.Series[float]") -> "pd.Series[bool]":
    """Mark what vendors write for a film that they could not read, such as -1 or 999.

    Codes are a few whole numbers, outside a scale from 0 to 100 that the other scores keep to.
    """
    is_outside = (scores < 0) | (scores >= SMALLEST_HIGH_CODE)
    codes, others = scores[is_outside].unique(), scores[~is_outside]
    are_codes = len(codes) <= MOST_CODES and (codes % 1 == 0).all()
    return is_outside & (are_codes and others.max() <= 100 and others.nunique() > 4 * MOST_CODES)


def _refuse_labels_as_scores(sheet: Sheet, scores: pd.DataFrame, truth: pd.DataFrame) -> None:
    """A model may give calls of 0 and 1, but not faultless ones, nor beside its real scores."""
    for finding, own in scores.groupby("finding", sort=False):
        if own["score"].nunique() != 2:
            continue
        remedy = f'Give a table with the model\'s scores under "{finding}", and no labels.'
        labels = rows_for(truth.dropna(subset="label"), [str(finding)])
        films = own.merge(labels.groupby(KEY, as_index=False)["label"].max())
        if len(films) and ((films["score"] == own["score"].max()) == films["label"]).all():
            raise InputError(f"{sheet.path}: the scores for {finding} are its labels.\n{remedy}")
        for column, heading in sheet.headings.items():
            if column != finding and str(finding) in column and sheet.cells[column].nunique() > 2:
                raise InputError(
                    f'{sheet.path}: "{finding}" has only two values, as labels do, and '
                    f'"{heading}" looks like its scores.\n{remedy}'
                )


def _refuse_unknown_films(sheet: Sheet, known: "pd.Series[str]", among: str = TRUTH_TABLE) -> None:
    unknown = ~is_among(ids := film_ids(sheet), known)
    remedy = mismatch_cause(ids[unknown], known) or "Correct it or delete the row."
    sheet.refuse(unknown, "image_id", f"is not in {among}", remedy)
