"""Line up one finding's truth with each model's predictions, as arrays for `stats`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data.findings import parts_of
from cxrgate.data.tables import CORNERS, Cohort, Predictions
from cxrgate.errors import InputError
from cxrgate.stats.estimates import BoolArray, FloatArray, IntArray
from cxrgate.stats.marks import Marks, match_marks


@dataclass(frozen=True)
class Sample:
    """The films behind a figure: rows of the images table, with their labels and patients."""

    rows: IntArray
    labels: BoolArray
    patients: IntArray

    def where(self, kept: BoolArray) -> Self:
        return type(self)(self.rows[kept], self.labels[kept], self.patients[kept])

    def counts(self) -> dict[str, int]:
        return {
            "n_pos": int(self.labels.sum()),
            "n_neg": int((~self.labels).sum()),
            "patients_pos": len(np.unique(self.patients[self.labels])),
            "patients_neg": len(np.unique(self.patients[~self.labels])),
        }

    def own(self, boxes: FloatArray) -> tuple[IntArray, FloatArray]:
        """Of boxes that start with a row, give the place here, and the rest, of those in it."""
        films = pd.Index(self.rows).get_indexer(pd.Index(boxes[:, 0].astype(np.intp)))
        return films[films >= 0], boxes[films >= 0, 1:]

    def match(self, lesions: FloatArray, marks: FloatArray, *, iou: float) -> Marks:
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
    """One finding on one cohort. `scores` follow `labelled`, and `marks` follow `localisable`."""

    finding: str
    labelled: Sample
    scores: dict[str, FloatArray]
    localisable: Sample
    marks: dict[str, Marks]
    lesion_boxes: FloatArray = field(default_factory=lambda: np.empty((0, 5)))
    """Each lesion's row of the images table, and its corners."""
    mark_boxes: dict[str, FloatArray] = field(default_factory=dict)
    """Each mark's row, corners and score."""
    fixed_box: Marks | None = None
    """The baseline's marks, where figures are to be reported beside it."""

    def where(self, films: BoolArray) -> Self:
        """Keep the films marked in `films`, which has a value for each row of the images table."""
        return self.keeping(films[self.labelled.rows], films[self.localisable.rows])

    def keeping(self, labelled: BoolArray, localisable: BoolArray) -> Self:
        """Keep the marked films of each sample."""
        return replace(
            self,
            labelled=self.labelled.where(labelled),
            scores={model: scores[labelled] for model, scores in self.scores.items()},
            localisable=self.localisable.where(localisable),
            marks={model: marks.where(localisable) for model, marks in self.marks.items()},
            fixed_box=self.fixed_box and self.fixed_box.where(localisable),
        )


class JoinedTables:
    """A cohort and some models' predictions, joined once and then read finding by finding."""

    def __init__(
        self, cohort: Cohort, predictions: Mapping[str, Predictions], *, iou: float = 0.5
    ) -> None:
        self._iou = iou
        self._ids = pd.Index(cohort.images["image_id"])
        self._patients = pd.factorize(cohort.images["patient_id"])[0]
        self._labels = self._by_finding(cohort.truth, ["label"])
        self._boxes = self._by_finding(cohort.boxes, CORNERS)
        self._scores = {
            model: self._by_finding(output.scores, ["score"])
            for model, output in predictions.items()
        }
        self._detections = {
            model: self._by_finding(output.detections, [*CORNERS, "score"])
            for model, output in predictions.items()
            if output.detections is not None
        }

    def labelled(self, findings: Sequence[str]) -> list[str]:
        """Keep the findings that are known on at least one film."""
        return [name for name in findings if not np.isnan(self._merged_labels(name)).all()]

    def cases(self, finding: str) -> Cases:
        """Leave out films whose label is unknown, and from localisation, positives with no box."""
        labels = self._merged_labels(finding)
        rows = np.flatnonzero(~np.isnan(labels))
        labelled = Sample(rows, labels[rows] == 1, self._patients[rows])
        localisable = labelled.where(~labelled.labels | self._fully_boxed(finding)[rows])
        lesions = _stacked(self._boxes, finding, width=5)
        marks = {
            model: _stacked(table, finding, width=6) for model, table in self._detections.items()
        }
        return Cases(
            finding,
            labelled,
            {model: self._scores_of(model, finding, rows) for model in self._scores},
            localisable,
            {model: localisable.match(lesions, own, iou=self._iou) for model, own in marks.items()},
            lesions,
            marks,
        )

    def _by_finding(self, table: pd.DataFrame, columns: list[str]) -> dict[str, FloatArray]:
        """Group a table's values by finding, behind a first column that holds the film's row."""
        codes, image_ids = pd.factorize(table["image_id"])
        rows = self._ids.get_indexer(image_ids)[codes]
        values = np.column_stack([rows, table[columns].to_numpy(np.float64, na_value=np.nan)])
        groups = table.groupby("finding").indices
        return {str(name): values[group[rows[group] >= 0]] for name, group in groups.items()}

    def _per_film(self, table: Mapping[str, FloatArray], finding: str) -> FloatArray:
        """Spread a finding's values into (parts, films), with NaN where there is none."""
        parts = _sources(finding, table)
        values = np.full((len(parts), len(self._ids)), np.nan)
        for part, row in zip(parts, values, strict=True):
            if part in table:
                row[table[part][:, 0].astype(np.intp)] = table[part][:, 1]
        return values

    def _merged_labels(self, finding: str) -> FloatArray:
        """Call a merged finding positive if any part is, and negative only if all parts are."""
        parts = self._per_film(self._labels, finding)
        return np.where((parts == 1).any(axis=0), 1, parts.max(axis=0))

    def _fully_boxed(self, finding: str) -> BoolArray:
        def has_box(name: str) -> BoolArray:
            rows = _stacked(self._boxes, name, width=5)[:, 0].astype(np.intp)
            return np.bincount(rows, minlength=len(self._ids)) > 0

        boxed = has_box(finding)
        if finding not in self._boxes:
            for part in _sources(finding, self._labels):
                boxed &= has_box(part) | (self._merged_labels(part) != 1)
        return boxed

    def _scores_of(self, model: str, finding: str, rows: IntArray) -> FloatArray:
        scores = self._per_film(self._scores[model], finding).max(axis=0)[rows]
        if (missing := rows[~np.isfinite(scores)]).size:
            raise InputError(
                f"{model} has no {finding} score for {len(missing):,} of {len(rows):,} labelled "
                f'films, such as "{self._ids[missing[0]]}".\n'
                "Score every film: leaving out the hard ones would flatter the model."
            )
        return scores


def _sources(finding: str, table: Mapping[str, FloatArray]) -> list[str]:
    """Prefer a table's own entry for a merged finding to its parts."""
    return [finding] if finding in table else parts_of(finding)


def _stacked(table: Mapping[str, FloatArray], finding: str, *, width: int) -> FloatArray:
    parts = [table[part] for part in _sources(finding, table) if part in table]
    return np.concatenate([np.empty((0, width)), *parts])
