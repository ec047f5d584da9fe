"""Compare a repaired model with the same network under less repair, on the same validation films.

Those films carry the shortcut, which flatters the less repaired. So both are measured on films
that have taken every part of a transplant from a stranger, and within any balanced column's groups.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cxrgate.audit.figures import PARTS
from cxrgate.audit.reliance import MOST_NEGATIVES, MOST_POSITIVES
from cxrgate.audit.transplants import Dissection, capped, dissector, transplanted
from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import load_table, save_table
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.imaging.framing import Squares
from cxrgate.metrics.subgroups import groups_in
from cxrgate.metrics.validation import Interval, mean_auc_lead
from cxrgate.models.model import Model, for_scores_only
from cxrgate.models.predict import predict_among_ranks
from cxrgate.runtime import ranks
from cxrgate.stats import NotEstimableError
from cxrgate.study.fingerprints import Comparable, fingerprint
from cxrgate.study.loading import (
    StudyFolder,
    cohort_id,
    load_development,
    load_films,
    load_manifest,
)
from cxrgate.study.paths import VALIDATION_FOLDER, StudyPaths
from cxrgate.study.trial import lasting_folder

SCORES_FILE = "with_transplants.parquet"
# A repair that works costs no more of the mean AUC than this.
USUAL_COST = 0.03
UNREPAIRED = "unrepaired"


@dataclass(frozen=True)
class WithTransplants(ImageDataset):
    """Each film, with the surround, objects, detail and grey levels of the one before it."""

    def pixels(self, rows: Iterable[int]) -> Squares:
        dissect = self._dissect
        pairs = ((dissect(row), dissect((row - 1) % len(self))) for row in rows)
        return np.stack([transplanted(own, dict.fromkeys(PARTS, donor)) for own, donor in pairs])

    @cached_property
    def _dissect(self) -> Callable[[int], Dissection]:
        return dissector(ImageDataset(self.cohort, self.store, self.size))


@dataclass(frozen=True)
class RepairCost:
    model: str
    rival: str
    cost: Interval
    """The rival's mean AUC, less the repaired one's."""

    @property
    def warning(self) -> str | None:
        if self.cost.value <= USUAL_COST:
            return None
        is_shown = self.cost.low is not None and self.cost.low > 0
        return (
            f"The repair {'has' if is_shown else 'may have'} harmed {self.model}. On validation "
            f"films where a shortcut is of no use, its mean AUC is {self.cost:.3f} below that of "
            f"{self.rival}. Try a longer training, or fewer kinds of nuisance."
        )


def score_with_transplants(study: StudyFolder, name: str, model: Model, validation: Cohort) -> None:
    """Write the scores by which a trained model is compared. Every rank takes part."""
    films = load_films(study, validation, study.config.networks[name].size)
    # The sample is in the order of the films' hashes, which knows no label.
    sample = capped(films, study.config.findings, MOST_POSITIVES, MOST_NEGATIVES).cohort
    swapped = WithTransplants(sample, films.store, films.size)
    output = predict_among_ranks(for_scores_only(model), swapped)
    if ranks.is_first():
        save_table(output.predictions.scores, _scores_file(study, name))
        remember_scores(study, name)


def remember_scores(study: StudyFolder, name: str) -> None:
    """Keep its scores past the next trial, which may replace the model by one with more repair."""
    if (scores := _scores_file(study, name)).is_file():
        folder = _history(study, name) / ("+".join(sorted(_repairs(study, name))) or UNREPAIRED)
        weights = load_manifest(study, name).weights_sha256
        save_table(load_table(scores), folder / f"{name}@{weights[:8]}.parquet")


def repair_cost(study: StudyFolder, name: str) -> RepairCost | None:
    """Compare with the best model of less repair that has run here. Give None if there is none."""
    if not (_scores_file(study, name).is_file() and _repairs(study, name)):
        return None
    return max(_costs(study, name), key=lambda own: own.cost.value, default=None)


def _costs(study: StudyFolder, name: str) -> Iterator[RepairCost]:
    scores = load_table(_scores_file(study, name))
    films = load_development(study).subset(scores["image_id"])
    strata = np.zeros(len(films.images), np.intp)
    for column in study.config.balanced_columns.get(name, ()):
        groups, names = groups_in(films.images, column).factorize(use_na_sentinel=False)
        strata = strata * len(names) + groups
    for path in sorted(_history(study, name).glob("*/*.parquet")):
        if not (repairs := set(path.parent.name.split("+")) - {UNREPAIRED}) < _repairs(study, name):
            continue
        both = {"repaired": Predictions(scores), "rival": Predictions(load_table(path))}
        test_set = TestSet.join(films, both, study.config.findings)
        rival, weights = path.stem.split("@")
        state = f"repaired only for {', '.join(sorted(repairs))}" if repairs else "unrepaired"
        with suppress(NotEstimableError):
            cost = Interval.of(mean_auc_lead(test_set, "rival", "repaired", strata))
            yield RepairCost(name, f"{rival} (weights {weights}, {state})", cost)


def _repairs(study: StudyFolder, name: str) -> set[str]:
    repair = study.config.trained_models[name].recipe.repair
    return {*repair.kinds, *(f"column {column}" for column in repair.balance)}


def _scores_file(study: StudyFolder, name: str) -> Path:
    return study.paths.predictions / name / VALIDATION_FOLDER / SCORES_FILE


def _history(study: StudyFolder, name: str) -> Path:
    alike = fingerprint(study, Comparable.of(study.config, name))
    key = hash_text(alike.text + cohort_id(study.paths.development))
    return StudyPaths(lasting_folder(study.folder)).repairs / key[:32]
