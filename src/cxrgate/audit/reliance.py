"""Score films that still look like films, to tell what a model leans on from what only sways it.

A stamp shows that a model is swayed by a thing. It leans on that thing only if its hospital's films
carry it, and carry it with the disease. A transplant asks both at once, since it moves only what
those films have. So transplants block, and stamps advise.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.audit.blanking import scores_only
from cxrgate.audit.figures import EXAMPLES, TRANSPLANT_SHARE, TRANSPLANT_SHIFT, as_figures
from cxrgate.audit.regions import place_in_words
from cxrgate.audit.stamps import STAMPS
from cxrgate.audit.transplants import (
    CELLS,
    DETAIL,
    GREY_LEVELS,
    OBJECTS,
    PARTS,
    SURROUND,
    capped,
    dissector,
    transplanted,
)
from cxrgate.data.findings import parts_of
from cxrgate.data.tables import Predictions, conform
from cxrgate.data.test_set import JoinedTables, Sample
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.metrics.results import Row, cells_of
from cxrgate.metrics.shortcuts import Effect, donated_effects, require_enough, stamped_share
from cxrgate.models.model import Model, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.runtime.progress import with_progress
from cxrgate.stats.estimates import Estimate, FloatArray, IntArray, NotEstimableError

MOST_POSITIVES, MOST_NEGATIVES = 150, 400
# Each film gets one donor a round. A finding takes no more rounds than settle it.
MOST_ROUNDS = 3
STAMPED_FILMS = 32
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


def probe_reliance(
    model: Model, films: ImageDataset, predictions: Predictions, findings: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the figures of transplants and stamps, and examples of each shortcut that blocks."""
    probes = Probes(model, films, predictions, findings)
    rows: list[Row] = []
    examples: list[Row] = []
    for finding in findings:
        key: Row = {"finding": finding, **probes.sample(finding).counts()}
        try:
            effect = settled(probes.effects(finding))
        except NotEstimableError as error:
            rows.append(key | {"metric": TRANSPLANT_SHARE, "reason": str(error)})
            continue
        shares: dict[str, Estimate] = {}
        verdict: Row = {}
        if effect.blocks:
            shares = probes.shares_of_parts(finding)
            part = likeliest(shares)
            verdict = {"blocks": True, "shortcut": probes.in_words(finding, part)}
            examples += probes.examples(finding, part)
        rows.append(key | _cells(TRANSPLANT_SHARE, effect.share) | verdict)
        rows.append(key | _cells(TRANSPLANT_SHIFT, effect.shift))
        rows += [key | _cells(f"share_from_{part}", share) for part, share in shares.items()]
        rows += [
            key
            | {"metric": f"stamp_{name}"}
            | cells_of(partial(probes.sway, finding, name), "estimate")
            for name in STAMPS
        ]
    return as_figures(rows), conform(examples, EXAMPLES)


def settled(effects: Iterable[Effect]) -> Effect:
    """Take the first that settles the matter, or else the last."""
    for effect in effects:
        if effect.is_settled:
            break
    return effect


def likeliest(shares: dict[str, Estimate]) -> str:
    """Name the part with the greatest share, if it is shown to have one."""
    shown = {part: share.value for part, share in shares.items() if share.low > 0}
    return max(shown, key=shown.__getitem__, default=ALL_PARTS)


def parts_named(part: str) -> Sequence[str]:
    return PARTS if part == ALL_PARTS else [part]


def _cells(metric: str, figure: Estimate) -> Row:
    return {"metric": metric, **cells_of(lambda: figure, "estimate")}


class Probes:
    """One model on a capped sample of films. Each pass over them serves every finding."""

    def __init__(
        self, model: Model, films: ImageDataset, predictions: Predictions, findings: Sequence[str]
    ) -> None:
        self._model = scores_only(model)
        self._films = capped(films, findings, MOST_POSITIVES, MOST_NEGATIVES)
        joined = JoinedTables(self._films.cohort, {"model": Predictions(predictions.scores)})
        self._cases = {finding: joined.cases(finding) for finding in findings}
        self._dissect = dissector(self._films)
        self._rounds: dict[tuple[int, bool], tuple[IntArray, FloatArray]] = {}
        self._sketches: dict[str, FloatArray] = {}
        self._stamped: dict[str, FloatArray] = {}

    def sample(self, finding: str) -> Sample:
        return self._cases[finding].labelled

    def effects(self, finding: str) -> Iterator[Effect]:
        """Yield the effect of taking every part from one donor, as it stands after each round."""
        require_enough(self.sample(finding))
        for rounds in range(1, MOST_ROUNDS + 1):
            yield self._effects(finding, rounds, apart=False)[0]

    def shares_of_parts(self, finding: str) -> dict[str, Estimate]:
        """Take each part from a donor of its own, so that one pass tells them apart."""
        shares = {}
        for rounds in range(1, MOST_ROUNDS + 1):
            # Where few films are labelled, few have five labelled films in them.
            with suppress(NotEstimableError):
                effects = self._effects(finding, rounds, apart=True)
                shares = {part: one.share for part, one in zip(PARTS, effects, strict=True)}
            if any(share.value > CLEAR_PLACE * share.se for share in shares.values()):
                break
        return shares

    def in_words(self, finding: str, part: str) -> str:
        """Add where the donors' part goes most with the new score, if one place stands out."""
        if part not in (SURROUND, OBJECTS):
            return WORDS[part]
        rows, scores = self._round(1, apart=True)
        if part not in self._sketches:
            films = map(self._dissect, rows[1 + PARTS.index(part)])
            self._sketches[part] = np.array([one.sketch(part).ravel() for one in films], float)
        cells = self._sketches[part]
        cells, ranks = cells - cells.mean(axis=0), self._of(finding, scores).argsort().argsort()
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
            transplanted(self._dissect(own), dict.fromkeys(parts_named(part), self._dissect(donor)))
            for own, donor in pairs
        )
        before = self._cases[finding].scores["model"][well]
        after = self._of(finding, self._scored(films))
        for (own, donor), old, new in zip(pairs, before, after, strict=True):
            names: Row = {"finding": finding, "part": part, "image_id": ids[own]}
            yield names | {"donor_id": ids[donor], "score": old, "score_with_part": new}

    def sway(self, finding: str, stamp: str) -> Estimate:
        rows = np.arange(min(STAMPED_FILMS, len(self._films)))
        if stamp not in self._stamped:
            random, films = np.random.default_rng(0), self._films.pixels(rows) / np.float32(255)
            self._stamped[stamp] = self._scored(STAMPS[stamp].on(film, random) for film in films)
        places, after = self._places(finding, rows), self._of(finding, self._stamped[stamp])
        before = self._cases[finding].scores["model"]
        return stamped_share(self.sample(finding), before, after[places >= 0], places[places >= 0])

    def _effects(self, finding: str, rounds: int, *, apart: bool) -> list[Effect]:
        rows, scores = zip(*(self._round(n + 1, apart=apart) for n in range(rounds)), strict=True)
        places = self._places(finding, np.hstack(rows))
        known = (places >= 0).all(axis=0)
        before, after = self._cases[finding].scores["model"], self._of(finding, np.vstack(scores))
        return donated_effects(
            self.sample(finding), before, after[known], places[0, known], places[1:, known]
        )

    def _round(self, number: int, *, apart: bool) -> tuple[IntArray, FloatArray]:
        """Give the rows of the recipients and under them their donors', and the new scores."""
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
                )
                for own, *donors in with_progress(rows.T, "Transplanting", total=len(ring))
            )
            self._rounds[number, apart] = rows, self._scored(films)
        return self._rounds[number, apart]

    def _scored(self, films: Iterable[NDArray[np.uint8]]) -> FloatArray:
        batches = batched(films, batch_size_of(self._model))
        return np.vstack([run_model(self._model, np.stack(batch)).scores for batch in batches])

    def _of(self, finding: str, scores: FloatArray) -> FloatArray:
        outputs = outputs_of(self._model)
        parts = [finding] if finding in outputs else parts_of(finding)
        return np.asarray(scores[:, list(map(outputs.index, parts))].max(axis=1))

    def _places(self, finding: str, rows: IntArray) -> IntArray:
        """Find rows in the finding's sample, with -1 for a film that has no label."""
        places, labelled = np.full(len(self._films), -1), self.sample(finding).rows
        places[labelled] = np.arange(len(labelled))
        return places[rows]
