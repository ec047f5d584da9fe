"""Measure by transplants how much of a model's decision rests on what is not the disease.

A model leans on a thing only if the thing sways its scores, and its hospital's films carry that
thing with the disease. A transplant tests both at once, since it moves only what those films have.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
import pandas as pd

from cxrgate.audit.causes import CLEAR, WORDS, Cause, CoarseFilm
from cxrgate.audit.figures import (
    ALL_PARTS,
    EXAMPLES,
    OBJECTS,
    PARTS,
    SURROUND,
    TRANSPLANT_SHARE,
    TRANSPLANT_SHIFT,
    as_figures,
    likeliest_part,
)
from cxrgate.audit.transplants import capped, dissector, transplanted
from cxrgate.data.findings import parts_of
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import conform
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import Squares
from cxrgate.metrics.figures import Row, cells_of
from cxrgate.metrics.shortcuts import Effect, donated_effects, log_odds, require_enough
from cxrgate.models.model import Model, for_scores_only, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.runtime.progress import with_progress
from cxrgate.stats.estimates import Estimate, FloatArray, IntArray, NotEstimableError

MOST_POSITIVES, MOST_NEGATIVES = 150, 400
# Each film gets one donor a round. A finding takes no more rounds than settle it.
MOST_ROUNDS = 3
EXAMPLE_PAIRS = 9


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
            shares, cause = transplants.explained(finding)
            verdict = {"blocks": True, "shortcut": cause.words}
            examples += transplants.examples(finding, cause)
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


def parts_named(part: str) -> Sequence[str]:
    return PARTS if part == ALL_PARTS else [part]


def _cells(metric: str, figure: Estimate) -> Row:
    return {"metric": metric, **cells_of(lambda: figure, "estimate")}


class Transplants:
    """The transplants among a capped sample of films, as one model scores them.

    Each round is scored once, and serves every finding.
    """

    def __init__(
        self, model: Model, films: ImageDataset, predictions: Predictions, findings: Sequence[str]
    ) -> None:
        self._model = for_scores_only(model)
        self._films = capped(films, findings, MOST_POSITIVES, MOST_NEGATIVES)
        scores = {"model": Predictions(predictions.scores)}
        self._cases = TestSet.join(self._films.cohort, scores, findings).cases
        self._dissect = dissector(self._films)
        self._rounds: dict[tuple[int, bool], tuple[IntArray, FloatArray]] = {}

    def sample(self, finding: str) -> Sample:
        return self._cases[finding].labelled

    def effects(self, finding: str) -> Iterator[Effect]:
        """Yield the effect of taking every part from one donor, as it stands after each round."""
        require_enough(self.sample(finding))
        for rounds in range(1, MOST_ROUNDS + 1):
            yield self._effects(finding, rounds, apart=False)[0]

    def explained(self, finding: str) -> tuple[dict[str, Estimate], Cause]:
        """Measure each part's share, and describe the greatest.

        Each part has a donor of its own, so that one round does for all.
        """
        shares = {}
        for rounds in range(1, MOST_ROUNDS + 1):
            # Where few films are labelled, few have five labelled films in them.
            with suppress(NotEstimableError):
                effects = self._effects(finding, rounds, apart=True)
                shares = {part: effect.share for part, effect in zip(PARTS, effects, strict=True)}
            if any(share.value > CLEAR * share.se for share in shares.values()):
                break
        if (part := likeliest_part(shares)) not in (SURROUND, OBJECTS):
            return shares, Cause(part, WORDS[part])
        sample, by_donor = self.sample(finding), np.zeros(len(self._films))
        for rows, scores in (self._round(n + 1, apart=True) for n in range(rounds)):
            by_donor[rows[1 + PARTS.index(part)]] += log_odds(self._scores_for(finding, scores))
        donors = [CoarseFilm.of(self._dissect(row), part) for row in sample.rows]
        return shares, Cause.located(part, donors, by_donor[sample.rows], sample.labels)

    def examples(self, finding: str, cause: Cause) -> Iterator[Row]:
        """Give the part of a few positive films to as many negative ones.

        Where the cause has a place, the donors have much of it there and the recipients little, so
        that a picture shows what the words say. No score of their own chooses them.
        """
        sample, ids, part = self.sample(finding), self._films.cohort.images["image_id"], cause.part
        well, ill = (np.flatnonzero(sample.labels == label) for label in (0, 1))
        if (amounts := cause.amounts) is not None:
            well, ill = well[amounts[well].argsort()], ill[amounts[ill].argsort()[::-1]]
        well, ill = well[:EXAMPLE_PAIRS], ill[:EXAMPLE_PAIRS]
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
