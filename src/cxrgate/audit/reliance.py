"""Measure by transplants how much of a model's decision rests on what is not the disease.

A model leans on a thing only if the thing sways its scores, and its hospital's films carry that
thing with the disease. A transplant tests both at once, since it moves only what those films have.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
import pandas as pd

from cxrgate.audit.figures import (
    DETAIL,
    EXAMPLES,
    GREY_LEVELS,
    OBJECTS,
    PARTS,
    SURROUND,
    TRANSPLANT_SHARE,
    TRANSPLANT_SHIFT,
    as_figures,
)
from cxrgate.audit.transplants import CELLS, capped, dissector, transplanted
from cxrgate.data.findings import parts_of
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import Squares
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.shortcuts import Effect, donated_effects, require_enough
from cxrgate.models.model import Model, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.runtime.progress import with_progress
from cxrgate.stats.estimates import Estimate, FloatArray, IntArray, NotEstimableError

MOST_POSITIVES, MOST_NEGATIVES = 150, 400
# Each film gets one donor a round. A finding takes no more rounds than settle it.
MOST_ROUNDS = 3
EXAMPLE_PAIRS = 9
# In standard errors: what the best of a map's cells seldom reaches by chance.
CLEAR_PLACE = 4

ALL_PARTS = "all"
WORDS = {
    SURROUND: "the film's surround, such as a marker, text or border",
    OBJECTS: "bright objects over the chest, such as a tube, device or text",
    DETAIL: "the film's sharpness or grain, as set by a scanner or its processing",
    GREY_LEVELS: "the film's grey levels, as set by exposure or processing",
    ALL_PARTS: "some mix of the film's surround, foreign objects, sharpness and grey levels",
}


def measure_reliance(
    model: Model, films: ImageDataset, predictions: Predictions, findings: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the figures of the transplants, and examples of each shortcut that blocks."""
    transplants = Transplants(model, films, predictions, findings)
    rows: list[Row] = []
    examples: list[Row] = []
    for finding in findings:
        key: Row = {"finding": finding, **transplants.sample(finding).counts()}
        try:
            effect = first_settled(transplants.effects(finding))
        except NotEstimableError as error:
            rows.append(key | {"metric": TRANSPLANT_SHARE, "reason": str(error)})
            continue
        shares: dict[str, Estimate] = {}
        verdict: Row = {}
        if effect.blocks:
            shares = transplants.shares_of_parts(finding)
            part = likeliest_part(shares)
            verdict = {"blocks": True, "shortcut": transplants.in_words(finding, part)}
            examples += transplants.examples(finding, part)
        rows.append(key | _cells(TRANSPLANT_SHARE, effect.share) | verdict)
        rows.append(key | _cells(TRANSPLANT_SHIFT, effect.shift))
        rows += [key | _cells(f"share_from_{part}", share) for part, share in shares.items()]
    return as_figures(rows), conform(examples, EXAMPLES)


def first_settled(effects: Iterable[Effect]) -> Effect:
    """Return the first effect that is clearly above or below the limits, or else the last."""
    for effect in effects:
        if effect.is_settled:
            break
    return effect


def likeliest_part(shares: dict[str, Estimate]) -> str:
    """Name the part with the greatest share, if it is shown to have one."""
    shown = {part: share.value for part, share in shares.items() if share.low > 0}
    return max(shown, key=shown.__getitem__, default=ALL_PARTS)


def parts_named(part: str) -> Sequence[str]:
    return PARTS if part == ALL_PARTS else [part]


def place_in_words(row: int, column: int, side: int) -> str:
    """Name a cell of a square grid by its third of the picture, as the viewer sees it.

    >>> place_in_words(0, 11, 12), place_in_words(6, 6, 12)
    ('the upper right', 'the centre')
    """
    places = (
        ("upper left", "top", "upper right"),
        ("left", "centre", "right"),
        ("lower left", "bottom", "lower right"),
    )
    return f"the {places[3 * row // side][3 * column // side]}"


def _cells(metric: str, figure: Estimate) -> Row:
    return {"metric": metric, **cells_of(lambda: figure, "estimate")}


class Transplants:
    """The transplants among a capped sample of films, as one model scores them.

    Each round is scored once, and serves every finding.
    """

    def __init__(
        self, model: Model, films: ImageDataset, predictions: Predictions, findings: Sequence[str]
    ) -> None:
        self._model = model.for_scores_only() if hasattr(model, "for_scores_only") else model
        self._films = capped(films, findings, MOST_POSITIVES, MOST_NEGATIVES)
        scores = {"model": Predictions(predictions.scores)}
        self._cases = TestSet.join(self._films.cohort, scores, findings).cases
        self._dissect = dissector(self._films)
        self._rounds: dict[tuple[int, bool], tuple[IntArray, FloatArray]] = {}
        self._sketches: dict[str, FloatArray] = {}

    def sample(self, finding: str) -> Sample:
        return self._cases[finding].labelled

    def effects(self, finding: str) -> Iterator[Effect]:
        """Yield the effect of taking every part from one donor, as it stands after each round."""
        require_enough(self.sample(finding))
        for rounds in range(1, MOST_ROUNDS + 1):
            yield self._effects(finding, rounds, apart=False)[0]

    def shares_of_parts(self, finding: str) -> dict[str, Estimate]:
        """Measure each part's share, with a donor for each part, so that one round does for all."""
        shares = {}
        for rounds in range(1, MOST_ROUNDS + 1):
            # Where few films are labelled, few have five labelled films in them.
            with suppress(NotEstimableError):
                effects = self._effects(finding, rounds, apart=True)
                shares = {part: effect.share for part, effect in zip(PARTS, effects, strict=True)}
            if any(share.value > CLEAR_PLACE * share.se for share in shares.values()):
                break
        return shares

    def in_words(self, finding: str, part: str) -> str:
        """Describe the shortcut, and where on the film it lies if one place stands out."""
        if part not in (SURROUND, OBJECTS):
            return WORDS[part]
        rows, scores = self._round(1, apart=True)
        if part not in self._sketches:
            films = map(self._dissect, rows[1 + PARTS.index(part)])
            self._sketches[part] = np.array([film.sketch(part).ravel() for film in films], float)
        cells = self._sketches[part]
        cells, ranks = (
            cells - cells.mean(axis=0),
            self._scores_for(finding, scores).argsort().argsort(),
        )
        z = np.abs((ranks - ranks.mean()) @ cells) / ranks.std()
        z /= np.linalg.norm(cells, axis=0).clip(min=1e-6)
        if z.max() < CLEAR_PLACE:
            return WORDS[part]
        place = place_in_words(*divmod(int(z.argmax()) % CELLS**2, CELLS), CELLS)
        return f"{WORDS[part]}, most of all at {place} of the picture"

    def examples(self, finding: str, part: str) -> Iterator[Row]:
        """Give the part of a few positive films to as many negative ones. No score chooses them."""
        sample, ids = self.sample(finding), self._films.cohort.images["image_id"]
        well, ill = (np.flatnonzero(sample.labels == label)[:EXAMPLE_PAIRS] for label in (0, 1))
        pairs = list(zip(sample.rows[well], sample.rows[ill], strict=True))
        films = (
            transplanted(
                self._dissect(own),
                dict.fromkeys(parts_named(part), self._dissect(donor)),
                self._films.framing.dtype,
            )
            for own, donor in pairs
        )
        before = self._cases[finding].scores["model"][well]
        after = self._scores_for(finding, self._scored(films))
        for (own, donor), old, new in zip(pairs, before, after, strict=True):
            names: Row = {"finding": finding, "part": part, "image_id": ids[own]}
            yield names | {"donor_id": ids[donor], "score": old, "score_with_part": new}

    def _effects(self, finding: str, rounds: int, *, apart: bool) -> list[Effect]:
        rows, scores = zip(*(self._round(n + 1, apart=apart) for n in range(rounds)), strict=True)
        places = self._places(finding, np.hstack(rows))
        known = (places >= 0).all(axis=0)
        before, after = (
            self._cases[finding].scores["model"],
            self._scores_for(finding, np.vstack(scores)),
        )
        return donated_effects(
            self.sample(finding), before, after[known], places[0, known], places[1:, known]
        )

    def _round(self, number: int, *, apart: bool) -> tuple[IntArray, FloatArray]:
        """Run a round. Return the recipients' rows above their donors', and the new scores."""
        if (number, apart) not in self._rounds:
            # In a ring, each taking from the next, so that few films are in memory at once.
            ring = np.random.default_rng([number, apart]).permutation(len(self._films))
            rows = np.array(
                [np.roll(ring, -step) for step in range(1 + (len(PARTS) if apart else 1))]
            )
            films = (
                transplanted(
                    self._dissect(own),
                    dict(
                        zip(PARTS, map(self._dissect, np.resize(donors, len(PARTS))), strict=True)
                    ),
                    self._films.framing.dtype,
                )
                for own, *donors in with_progress(rows.T, "Transplanting", total=len(ring))
            )
            self._rounds[number, apart] = rows, self._scored(films)
        return self._rounds[number, apart]

    def _scored(self, films: Iterable[Squares]) -> FloatArray:
        batches = batched(films, batch_size_of(self._model))
        return np.vstack([run_model(self._model, np.stack(batch)).scores for batch in batches])

    def _scores_for(self, finding: str, scores: FloatArray) -> FloatArray:
        outputs = outputs_of(self._model)
        parts = [finding] if finding in outputs else parts_of(finding)
        return np.asarray(scores[:, list(map(outputs.index, parts))].max(axis=1))

    def _places(self, finding: str, rows: IntArray) -> IntArray:
        """Find rows in the finding's sample, with -1 for a film that has no label."""
        places, labelled = np.full(len(self._films), -1), self.sample(finding).rows
        places[labelled] = np.arange(len(labelled))
        return places[rows]
