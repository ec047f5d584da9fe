"""Keep models' predictions by model and cohort, for when a champion is no longer in the study.

They name films, so they stay in the study's cache and never reach the registry.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from cxrgate.data.cohort import Cohort
from cxrgate.data.findings import can_supply
from cxrgate.data.identity import same_scores
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import KEY, load_table, save_table
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.partner_file import other_weights, weights_run_in
from cxrgate.errors import InputError
from cxrgate.migrations import ledger as earlier
from cxrgate.models.manifest import Manifest, bundle_hash
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.judging import Likeness
from cxrgate.registry.publication import ExportedModel
from cxrgate.study.fingerprints import scoring_fingerprint
from cxrgate.study.loading import StudyFolder, candidates, load_held_out, load_manifest, load_output
from cxrgate.study.paths import ORIGIN_FILE

log = logging.getLogger(__name__)

FILMS_FILE, SOURCE_FILE = "films.parquet", "source.txt"
FILM = ["image_id", "sha256"]

type Output = dict[str, Predictions]
"""One model's, by cohort."""


class KeptPredictions:
    """A study's store. A model that cannot be run again has no other way to be compared with."""

    def __init__(self, study: StudyFolder) -> None:
        self._study = study
        self._scores: dict[tuple[str, str], pd.DataFrame | None] = {}

    @cached_property
    def cohorts(self) -> dict[str, Cohort]:
        return {name: load_held_out(self._study, name) for name in self._study.config.test_cohorts}

    def keep(self, models: Iterable[ExportedModel]) -> None:
        """Copy the study's own models' predictions, which the next run may overwrite."""
        for model in models:
            outputs, source = self._study.paths.predictions / model.name, self._source(model)
            for cohort in self.cohorts:
                kept = self._folder(model.weights, cohort)
                origin = (outputs / cohort / ORIGIN_FILE).read_text()
                if _read(kept / SOURCE_FILE) != source or _read(kept / ORIGIN_FILE) != origin:
                    self._save(model, cohort, Predictions.load(outputs / cohort), source)
                    (kept / ORIGIN_FILE).write_text(origin)

    def can_score(self, model: ExportedModel) -> bool:
        """Tell whether `output_of` would give anything, without running the model."""
        return self._can_be_run(model) or self._found(model) is not None

    def output_of(self, model: ExportedModel) -> Output | None:
        """Give any model's predictions on today's held-out films, or None if none can be had."""
        if (output := self._found(model)) is not None or not self._can_be_run(model):
            return output
        # Here, since most promotions score nothing.
        from cxrgate.study.scoring import score_bundle

        log.info(f"Scoring an earlier champion on {', '.join(self.cohorts)}.")
        output, source = score_bundle(self._study, model.bundle, model.name), self._source(model)
        for cohort, predictions in output.items():
            self._save(model, cohort, predictions, source)
        return output

    def likeness(self, first: str, second: str) -> Likeness:
        """Compare two models' kept scores, by their weights, on the films that they share."""
        pairs = (
            (self._scores_of(first, cohort), self._scores_of(second, cohort))
            for cohort in self._study.config.test_cohorts
        )
        shared = [
            both
            for ours, theirs in pairs
            if ours is not None and theirs is not None and len(both := ours.merge(theirs, on=KEY))
        ]
        if not shared:
            return None
        if all(both["score_x"].equals(both["score_y"]) for both in shared):
            return "equal"
        groups = (own for both in shared for _, own in both.groupby("finding"))
        near = (same_scores(own["score_x"].to_numpy(), own["score_y"].to_numpy()) for own in groups)
        return "near" if all(near) else None

    def refuse_partners_without(self, champion: ModelRef) -> None:
        """Stop if a partner's file lacks the champion, which would take its alias away."""
        for source in self._partners:
            if champion.weights not in (run := weights_run_in(source)):
                raise other_weights(source, "the champion", champion.weights, run)

    @cached_property
    def _own(self) -> dict[str, str]:
        """The candidates' names, by the hashes of their bundles."""
        bundles, names = self._study.paths.bundles, candidates(self._study)
        return {bundle_hash(bundles / name): name for name in names}

    @property
    def _partners(self) -> list[Path]:
        cohorts = self._study.config.cohorts
        return [self._study.sources[name] for name in cohorts if cohorts[name].brings_scores]

    def _can_be_run(self, model: ExportedModel) -> bool:
        """Python code from the registry is never run, and a partner ran only what it was sent."""
        is_at_partners = (model.weights in weights_run_in(source) for source in self._partners)
        return model.manifest.can_be_served and all(is_at_partners)

    def _source(self, model: ExportedModel) -> str:
        """Hash what a model's scores follow from, if it can be run again when that changes."""
        if not model.manifest.can_be_served:
            return ""
        return f"{model.bundle_sha256} {scoring_fingerprint(self._study, model.manifest)}"

    def _found(self, model: ExportedModel) -> Output | None:
        own = self._study.paths.bundles / model.name
        if name := model.name if model.bundle == own else self._own.get(model.bundle_sha256):
            return load_output(self._study, name)
        if model.manifest.can_be_served:
            folders = {cohort: self._folder(model.weights, cohort) for cohort in self.cohorts}
            if {_read(folder / SOURCE_FILE) for folder in folders.values()} != {
                self._source(model)
            }:
                return None
            return {cohort: Predictions.load(folder) for cohort, folder in folders.items()}
        covering = (self._covering(weights, model.manifest) for weights in self._hashes_of(model))
        return next(filter(None, covering), None)

    def _hashes_of(self, model: ExportedModel) -> Iterator[str]:
        """Give its own hash, and that of any model of the study's with the same scores.

        When a cohort grows, a vendor's file does too, and so has another hash.
        """
        yield model.weights
        for name in candidates(self._study):
            weights = load_manifest(self._study, name).weights_sha256
            if self.likeness(model.weights, weights) == "equal":
                yield weights

    def _covering(self, weights: str, manifest: Manifest) -> Output | None:
        """Load what is kept under a hash, if it has a score for each of today's labelled films."""
        gated, output = self._study.config.gates.findings, {}
        findings = [finding for finding in gated if can_supply(finding, manifest.findings)]
        for name, cohort in self.cohorts.items():
            if (kept := self._load(weights, name)) is None:
                return None
            predictions, films = kept
            if len(cohort.images[FILM].merge(films)) < len(cohort.images):
                return None
            try:
                TestSet.join(cohort, {weights: predictions}, findings)
            except InputError:
                return None
            output[name] = predictions
        return output

    def _scores_of(self, weights: str, cohort: str) -> pd.DataFrame | None:
        if (weights, cohort) not in self._scores:
            kept = self._load(weights, cohort)
            self._scores[weights, cohort] = kept[0].scores if kept else None
        return self._scores[weights, cohort]

    def _folder(self, weights: str, cohort: str) -> Path:
        return self._study.paths.kept_scores / weights[:32] / "cohorts" / cohort

    def _load(self, weights: str, cohort: str) -> tuple[Predictions, pd.DataFrame] | None:
        """Give the predictions, and the films that they were made on."""
        folder = self._folder(weights, cohort)
        if (folder / FILMS_FILE).exists():
            return Predictions.load(folder), load_table(folder / FILMS_FILE)
        model = folder.parents[1]
        if not ((folder := earlier.kept_predictions(model, cohort)) / FILMS_FILE).exists():
            return None
        predictions = Predictions.load(folder)
        with suppress(FileNotFoundError):
            reliance = load_table(earlier.kept_reliance(model))
            if len(reliance) and cohort == self._study.config.audited_cohort:
                predictions = replace(predictions, reliance=reliance)
        return predictions, load_table(folder / FILMS_FILE)

    def _save(self, model: ExportedModel, cohort: str, output: Predictions, source: str) -> None:
        """Write the films and the source last, so that a folder that has them is whole."""
        shutil.rmtree(folder := self._folder(model.weights, cohort), ignore_errors=True)
        output.save(folder)
        save_table(self.cohorts[cohort].images[FILM], folder / FILMS_FILE)
        (folder / SOURCE_FILE).write_text(source)
        self._scores.pop((model.weights, cohort), None)


def _read(path: Path) -> str | None:
    return path.read_text() if path.exists() else None
