"""`TestSet`: a cohort joined with models' predictions, checked once, as arrays for `stats`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from cxrgate.data.cohort import Cohort, CohortFacts, Omission
from cxrgate.data.findings import can_supply, sources_of, with_parts
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import CORNERS, INTERNAL, model_labelled
from cxrgate.data.weights import WAVE, WEIGHT, has_design, numbers_in, weights_of_read
from cxrgate.errors import InputError
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray
from cxrgate.stats.marks import Marks, match_marks
from cxrgate.stats.weighted import are_equal, effective_patients

IOU = 0.5
"""A mark hits a lesion above this overlap, unless the user gives another."""
ROUNDING = 0.99


@dataclass(frozen=True)
class Sample:
    """The films behind a figure: rows of the images table, with a label, patient and weight."""

    rows: IntArray
    labels: BoolArray
    patients: IntArray
    weights: FloatArray

    def where(self, kept: BoolArray | IntArray) -> Self:
        return type(self)(*(column[kept] for column in vars(self).values()))

    @property
    def is_weighted(self) -> bool:
        return not are_equal(self.weights)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    @property
    def odds(self) -> float:
        """The positives' weight over the negatives'."""
        return float(self.weights[self.labels].sum() / self.weights[~self.labels].sum())

    def counts(self) -> dict[str, int]:
        """Count the positive and negative films, and their effective patients."""
        ill, well = (
            int(effective_patients(self.weights[own], self.patients[own]) + 1e-6)
            for own in (self.labels, ~self.labels)
        )
        return {
            "n_pos": int(self.labels.sum()),
            "n_neg": int((~self.labels).sum()),
            "patients_pos": ill,
            "patients_neg": well,
        }

    def own(self, boxes: FloatArray) -> tuple[IntArray, FloatArray]:
        """Keep the boxes on these films. Give each one's film by its place here, and the rest."""
        films = pd.Index(self.rows).get_indexer(pd.Index(boxes[:, 0].astype(np.intp)))
        return films[films >= 0], boxes[films >= 0, 1:]

    def match(self, lesions: FloatArray, marks: FloatArray, *, iou: float) -> Marks:
        """Tell the marks that hit a lesion on these films from those that are false."""
        (lesion_films, lesions), (mark_films, marks) = self.own(lesions), self.own(marks)
        return match_marks(
            len(self.rows),
            lesion_films=lesion_films,
            lesion_boxes=lesions,
            mark_films=mark_films,
            mark_boxes=marks[:, :4],
            mark_scores=marks[:, 4],
            iou=iou,
        )


@dataclass(frozen=True)
class Cases:
    """One finding of a test set. `scores` follow `labelled`, and `marks` follow `localisable`."""

    finding: str
    labelled: Sample
    scores: dict[str, FloatArray]
    localisable: Sample
    """The labelled films, without the positive ones that lack a box."""
    marks: dict[str, Marks]
    lesion_boxes: FloatArray = field(default_factory=lambda: np.empty((0, 5)))
    """Each lesion's row of the images table, and its corners."""
    mark_boxes: dict[str, FloatArray] = field(default_factory=dict)
    """Each mark's row, corners and score."""
    is_model_labelled: bool = False
    prevalence: float | None = None
    """As the user has stated it. It governs predictive values and calibration."""
    reads: pd.DataFrame | None = None
    """Each call of a radiologist: its `row` of the images table, reader, label and `in_panel`."""
    points: dict[str, FloatArray] = field(default_factory=dict)
    """The row, x and y of a model's point on a film: its map's peak, or its top box's centre."""

    def filter(self, films: BoolArray) -> Self:
        """Keep the films marked in `films`, which has a value for each row of the images table."""
        return self.thinned(lambda sample: films[sample.rows])

    def thinned(self, keep: Callable[[Sample], BoolArray]) -> Self:
        """Keep the films that `keep` marks in each of the two samples."""
        labelled, localisable = keep(self.labelled), keep(self.localisable)
        return replace(
            self,
            labelled=self.labelled.where(labelled),
            scores={model: scores[labelled] for model, scores in self.scores.items()},
            localisable=self.localisable.where(localisable),
            marks={model: marks.where(localisable) for model, marks in self.marks.items()},
            prevalence=self._prevalence_among(labelled),
        )

    def _prevalence_among(self, kept: BoolArray) -> float | None:
        """A part of the films keeps its own odds, in proportion to those of the whole."""
        if self.prevalence is None or len(np.unique(self.labelled.labels[kept])) < 2:
            return self.prevalence
        odds = self.prevalence / (1 - self.prevalence)
        odds *= self.labelled.where(kept).odds / self.labelled.odds
        return odds / (1 + odds)


@dataclass(frozen=True)
class TestSet:
    """What every figure and gate is computed from. `test_set[finding]` gives its `Cases`."""

    # pytest would take the class for a group of tests.
    __test__: ClassVar[bool] = False

    name: str
    images: pd.DataFrame
    cases: Mapping[str, Cases]
    facts: CohortFacts = field(default_factory=CohortFacts)
    predictions: Mapping[str, Predictions] = field(default_factory=dict)
    has_films: bool = False
    iou: float = IOU

    @classmethod
    def join(
        cls,
        cohort: Cohort,
        predictions: Mapping[str, Predictions],
        findings: Iterable[str],
        *,
        name: str = "test",
        iou: float = IOU,
        partial: Collection[str] = (),
    ) -> Self:
        """Line up labels, boxes and each model's output. Films with no label count for nothing.

        A model must score every labelled film, or list it as `failed`. Those named in `partial`,
        such as an earlier champion, may lack a whole finding, and are left out of it.
        """
        join = _Join(cohort, predictions, iou, partial)
        cases = {finding: join.cases(finding) for finding in findings}
        return cls(name, cohort.images, cases, cohort.facts, predictions, cohort.has_films, iou)

    @classmethod
    def concat(cls, parts: Sequence[Self], *, name: str) -> Self:
        """Take several test sets as one. No patient of one is taken for a patient of another.

        Each counts for as many films as it has, however many those stand for.
        """
        starts = np.cumsum([0, *(len(part.images) for part in parts[:-1])])
        cases = {
            finding: _concat(
                [
                    (part[finding], start)
                    for part, start in zip(parts, starts, strict=True)
                    if finding in part.findings
                ],
                parts[0].iou,
            )
            for finding in dict.fromkeys(finding for part in parts for finding in part.findings)
        }
        images = pd.concat([part.images for part in parts], ignore_index=True)
        unscored = {
            finding: tuple(np.sum([part.facts.unscored_for(finding) for part in parts], 0).tolist())
            for finding in cases
        }
        left_out = sum((Counter(part.facts.left_out) for part in parts), Counter[Omission]())
        facts = CohortFacts.combined([part.facts for part in parts])
        facts = facts.model_copy(update={"unscored": unscored, "left_out": dict(left_out)})
        predictions = {
            model: Predictions.concat([part.predictions[model] for part in parts])
            for model in parts[0].predictions
        }
        return cls(name, images, cases, facts, predictions, iou=parts[0].iou)

    def __getitem__(self, finding: str) -> Cases:
        return self.cases[finding]

    @property
    def findings(self) -> list[str]:
        """Those of its findings that at least one film has a label for."""
        return [finding for finding, cases in self.cases.items() if len(cases.labelled.rows)]

    @property
    def labelled(self) -> list[Cases]:
        return [self.cases[finding] for finding in self.findings]

    @property
    def unit(self) -> str:
        """What its counts are of."""
        unit = "patients" if self.facts.names_patients else "films"
        return f"effective {unit}" if self.is_weighted else unit

    @property
    def has_design(self) -> bool:
        """Whether it says how many films each of its own stands for."""
        return has_design(self.images)

    @property
    def is_weighted(self) -> bool:
        return any(cases.labelled.is_weighted for cases in self.cases.values())

    @property
    def stands_for(self) -> int:
        """How many of the hospital's films it stands for."""
        return round(numbers_in(self.images, WEIGHT).sum())

    @property
    def waves(self) -> int:
        """In how many waves its labelled films were drawn."""
        waves = numbers_in(self.images, WAVE)
        return int(max((waves[cases.labelled.rows].max() for cases in self.labelled), default=1))

    def accounts_for(self, others: int) -> bool:
        """Tell whether its weights stand for so many films besides its own, but for rounding."""
        return self.has_design and self.stands_for >= ROUNDING * (len(self.images) + others)

    def at_prevalence(self, stated: float | Mapping[str, float] | None) -> Self:
        """State how common each finding is, or any. The model's own hospital keeps its own mix."""
        if self.name == INTERNAL:
            return self
        shares = stated if isinstance(stated, Mapping) else dict.fromkeys(self.cases, stated)
        cases = {
            name: replace(own, prevalence=shares.get(name)) for name, own in self.cases.items()
        }
        return replace(self, cases=cases)

    def unlisted_films(self, model: str) -> int:
        """Count the films that a model has scored, and that the cohort does not list."""
        return _films_in(self.predictions[model].unlisted) if model in self.predictions else 0

    def failed_films(self, model: str) -> int:
        return _films_in(self.predictions[model].failed) if model in self.predictions else 0

    def filter(self, films: BoolArray) -> Self:
        """Keep the marked rows of `images` in every finding's cases. The table stays whole."""
        return self.thinned(lambda sample: films[sample.rows])

    def thinned(self, keep: Callable[[Sample], BoolArray]) -> Self:
        cases = {finding: cases.thinned(keep) for finding, cases in self.cases.items()}
        return replace(self, cases=cases)


class _Join:
    """Tables as arrays by finding. Each array's first column is the film's row in `images`."""

    def __init__(
        self,
        cohort: Cohort,
        predictions: Mapping[str, Predictions],
        iou: float,
        partial: Collection[str],
    ) -> None:
        self._iou, self._partial = iou, partial
        self._ids = pd.Index(cohort.images["image_id"])
        self._images, self._patients = cohort.images, pd.factorize(cohort.images["patient_id"])[0]
        self._by_model, self._is_mined = model_labelled(cohort.truth), cohort.facts.is_mined
        self._labels = self._by_finding(cohort.truth, ["label"])
        self._reads = cohort.reads
        self._boxes = self._by_finding(cohort.boxes, CORNERS)
        self._scores = {
            model: self._by_finding(output.scores, ["score"])
            for model, output in predictions.items()
        }
        self._failed = {
            model: self._by_finding(output.failed.assign(failed=1), ["failed"])
            for model, output in predictions.items()
            if output.failed is not None
        }
        self._detections = {
            model: self._by_finding(output.detections, [*CORNERS, "score"])
            for model, output in predictions.items()
            if output.detections is not None
        }
        self._peaks = {
            model: self._by_finding(output.peaks, ["x", "y", "score"])
            for model, output in predictions.items()
            if output.peaks is not None
        }

    def cases(self, finding: str) -> Cases:
        labels = self._merged_labels(finding)
        rows = np.flatnonzero(~np.isnan(labels))
        weights = weights_of_read(self._images, ~np.isnan(labels), f"a label for {finding}")
        labelled = Sample(rows, labels[rows] == 1, self._patients[rows], weights)
        localisable = labelled.where(~labelled.labels | self._fully_boxed(finding)[rows])
        lesions = _stacked(self._boxes, finding, width=5)
        scores = {
            model: self._scores_of(model, finding, labelled)
            for model, offered in self._scores.items()
            if model not in self._partial or can_supply(finding, offered)
        }
        boxes = {
            model: _stacked(table, finding, width=6)
            for model, table in self._detections.items()
            if model in scores
        }
        marks = {
            model: localisable.match(lesions, own, iou=self._iou) for model, own in boxes.items()
        }
        offered = {model: _centres(own) for model, own in boxes.items()} | {
            model: _stacked(table, finding, width=4)
            for model, table in self._peaks.items()
            if model in scores
        }
        points = {model: _top_of_each_film(own) for model, own in offered.items()}
        is_by_model = self._is_mined or not self._by_model.isdisjoint(with_parts([finding]))
        cases = Cases(finding, labelled, scores, localisable, marks, lesions, boxes, is_by_model)
        return replace(cases, reads=self._reads_of(finding), points=points)

    def _reads_of(self, finding: str) -> pd.DataFrame | None:
        if self._reads is None:
            return None
        reads = self._reads[self._reads["finding"].isin(with_parts([finding]))]
        key = ["image_id", "reader"]
        calls = merged_labels(reads.pivot(index=key, columns="finding", values="label"), finding)
        own = reads.groupby(key)["in_panel"].max().reset_index().assign(label=calls)
        own = own.assign(row=self._ids.get_indexer(pd.Index(own.pop("image_id"))))
        own = own[(own["row"] >= 0) & own["label"].notna()]
        return None if own.empty else own

    def _by_finding(self, table: pd.DataFrame, columns: list[str]) -> dict[str, FloatArray]:
        codes, image_ids = pd.factorize(table["image_id"])
        rows = self._ids.get_indexer(image_ids)[codes]
        values = np.column_stack([rows, table[columns].to_numpy(np.float64, na_value=np.nan)])
        groups = table.groupby("finding").indices
        return {str(name): values[group[rows[group] >= 0]] for name, group in groups.items()}

    def _per_film(self, table: Mapping[str, FloatArray], finding: str) -> FloatArray:
        """Spread a finding's values into (parts, films), with NaN where there is none."""
        parts = sources_of(finding, table)
        values = np.full((len(parts), len(self._ids)), np.nan)
        for part, row in zip(parts, values, strict=True):
            if part in table:
                row[table[part][:, 0].astype(np.intp)] = table[part][:, 1]
        return values

    def _merged_labels(self, finding: str) -> FloatArray:
        return _any_of(self._per_film(self._labels, finding))

    def _fully_boxed(self, finding: str) -> BoolArray:
        def has_box(name: str) -> BoolArray:
            rows = _stacked(self._boxes, name, width=5)[:, 0].astype(np.intp)
            return np.bincount(rows, minlength=len(self._ids)) > 0

        boxed = has_box(finding)
        if finding not in self._boxes:
            for part in sources_of(finding, self._labels):
                boxed &= has_box(part) | (self._merged_labels(part) != 1)
        return boxed

    def _scores_of(self, model: str, finding: str, sample: Sample) -> FloatArray:
        rows = sample.rows
        scores = self._per_film(self._scores[model], finding).max(axis=0)[rows]
        failed = np.isin(rows, _stacked(self._failed.get(model, {}), finding, width=2)[:, 0])
        if failed.any() and np.isfinite(scores).any():
            wrong = np.where(sample.labels, np.nanmin(scores), np.nanmax(scores))
            scores = np.where(failed, wrong, scores)
        if (missing := rows[~np.isfinite(scores)]).size:
            raise InputError(
                f"{model} has no {finding} score for {len(missing):,} of {len(rows):,} labelled "
                f'films, such as "{self._ids[missing[0]]}".\n'
                "Score every film: leaving out the hard ones would flatter the model."
            )
        return scores


def merged_labels(labels: pd.DataFrame, finding: str) -> FloatArray:
    """Give 1, 0 or NaN for each row of a table that has a column for a finding, or its parts."""
    parts = labels.reindex(columns=sources_of(finding, labels.columns))
    return _any_of(parts.to_numpy(np.float64, na_value=np.nan).T)


def _any_of(parts: FloatArray) -> FloatArray:
    """Call a merged finding positive if any part is, and negative only if all parts are."""
    return np.where((parts == 1).any(axis=0), 1, parts.max(axis=0))


def _films_in(table: pd.DataFrame | None) -> int:
    return 0 if table is None else table["image_id"].nunique()


def _stacked(table: Mapping[str, FloatArray], finding: str, *, width: int) -> FloatArray:
    parts = [table[part] for part in sources_of(finding, table) if part in table]
    return np.concatenate([np.empty((0, width)), *parts])


def _centres(marks: FloatArray) -> FloatArray:
    """Give each mark's row, x, y and score."""
    return np.column_stack([marks[:, 0], (marks[:, 1:3] + marks[:, 3:5]) / 2, marks[:, 5]])


def _top_of_each_film(points: FloatArray) -> FloatArray:
    """Keep the row, x and y of each film's highest score. A tie goes by place, not by order."""
    rows, x, y, scores = points.T
    order = np.lexsort([x, y, -scores, rows])
    return points[order[np.unique(rows[order], return_index=True)[1]], :3]


def _concat(parts: Sequence[tuple[Cases, int]], iou: float) -> Cases:
    """Shift each part's rows by its start. Patients number no more than rows, so they shift too."""
    each, starts = zip(*parts, strict=True)
    scales = [cases.labelled.weights.mean() for cases in each]

    def sample(samples: Iterable[Sample]) -> Sample:
        shifted = [
            (part.rows + start, part.labels, part.patients + start, part.weights / scale)
            for part, start, scale in zip(samples, starts, scales, strict=True)
        ]
        return Sample(*map(np.concatenate, zip(*shifted, strict=True)))

    def boxes(tables: Iterable[FloatArray]) -> FloatArray:
        pairs = zip(tables, starts, strict=True)
        return np.vstack([np.column_stack([own[:, 0] + start, own[:, 1:]]) for own, start in pairs])

    localisable = sample(cases.localisable for cases in each)
    lesions = boxes(cases.lesion_boxes for cases in each)
    # Where a model gave no boxes for a hospital, that hospital's lesions are missed.
    mark_boxes = {
        model: boxes(cases.mark_boxes.get(model, np.empty((0, 6))) for cases in each)
        for model in {model for cases in each for model in cases.mark_boxes}
    }
    points = {
        model: boxes(cases.points.get(model, np.empty((0, 3))) for cases in each)
        for model in {model for cases in each for model in cases.points}
    }
    # Two hospitals may each have a "reader 1".
    reads = [
        own.assign(row=own["row"] + start, reader=own["reader"] + f" ({number})")
        for number, (cases, start) in enumerate(parts, start=1)
        if (own := cases.reads) is not None
    ]
    return Cases(
        each[0].finding,
        sample(cases.labelled for cases in each),
        {
            model: np.concatenate([cases.scores[model] for cases in each])
            for model in each[0].scores
            if all(model in cases.scores for cases in each)
        },
        localisable,
        {model: localisable.match(lesions, own, iou=iou) for model, own in mark_boxes.items()},
        lesions,
        mark_boxes,
        any(cases.is_model_labelled for cases in each),
        each[0].prevalence,
        pd.concat(reads, ignore_index=True) if reads else None,
        points,
    )
