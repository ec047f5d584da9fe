"""Score a study's films with any bundle: a candidate's, or a champion's from the registry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.audit.reliance import measure_reliance
from cxrgate.data.cohort import Cohort
from cxrgate.data.findings import can_supply
from cxrgate.data.mix_ups import refuse_mix_ups, refuse_other_scales
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.partner_file import is_a_partners, partner_predictions
from cxrgate.errors import InputError
from cxrgate.models.bundle import open_bundle
from cxrgate.models.manifest import Manifest, read_manifest
from cxrgate.models.model import framing_of
from cxrgate.models.predict import predict_among_ranks
from cxrgate.models.ready_made import Prescored
from cxrgate.runtime import ranks
from cxrgate.study.freshness import stale
from cxrgate.study.loading import StudyFolder, load_development, load_films, load_held_out


@dataclass(frozen=True)
class Scored:
    """A model's output on one cohort."""

    cohort: Cohort
    predictions: Predictions
    heat_maps: NDArray[np.float16] | None = None
    examples: pd.DataFrame | None = None
    """Pairs of films that show each shortcut, if transplants were run."""


class Scorer:
    """An opened bundle of any kind. `name` is what messages call it."""

    def __init__(
        self, study: StudyFolder, bundle: Path, name: str, *, trust_code: bool = False
    ) -> None:
        self.study, self.name, self.manifest = study, name, read_manifest(bundle)
        self.model = None
        if self.manifest.can_run:
            device = study.compute.device
            self.model = open_bundle(bundle, device, study=study.folder, trust_code=trust_code)

    def held_out(self) -> dict[str, Scored]:
        """Score every held-out cohort, and run the transplants on each that has films."""
        names = self.study.config.test_cohorts
        scored = {name: self.score(load_held_out(self.study, name)) for name in names}
        # Scoring keeps the ranks in step, so the first one's own work comes after all of it.
        if ranks.is_first():
            scored = {name: self.with_transplants(own) for name, own in scored.items()}
        return scored

    def validation(self) -> Scored | None:
        """Score the validation films. Give None if there are none, or a vendor scored none."""
        films = load_development(self.study).in_splits("validation")
        if isinstance(settings := self.manifest.settings, Prescored):
            given = read_validation_scores(self.study, settings)
            return Scored(films, given) if given else None
        return self.score(films) if len(films.images) else None

    def score(self, cohort: Cohort) -> Scored:
        """Run the model, or read what its vendor or a partner has sent."""
        study, settings, weights = self.study, self.manifest.settings, self.manifest.weights_sha256
        if isinstance(settings, Prescored):
            return Scored(cohort, _read_exported_scores(study, settings, weights, cohort))
        if is_a_partners(cohort):
            file = study.sources[cohort.images["cohort"].iloc[0]]
            return Scored(cohort, partner_predictions(file, cohort, self.name, weights))
        assert self.model is not None
        output = predict_among_ranks(self.model, load_films(study, cohort, framing_of(self.model)))
        return Scored(cohort, output.predictions, output.heat_maps)

    def with_transplants(self, scored: Scored) -> Scored:
        if self.model is None or not scored.cohort.has_films:
            return scored
        reported, offered = self.study.config.reported_findings, self.manifest.findings
        known = [finding for finding in reported if can_supply(finding, offered)]
        if not (findings := TestSet.join(scored.cohort, {}, known).findings):
            return scored
        films = load_films(self.study, scored.cohort, framing_of(self.model))
        reliance, examples = measure_reliance(self.model, films, scored.predictions, findings)
        predictions = replace(scored.predictions, reliance=reliance)
        return replace(scored, predictions=predictions, examples=examples)


def score_bundle(
    study: StudyFolder, bundle: Path, name: str, *, trust_code: bool = False
) -> dict[str, Predictions]:
    """Give any bundle's predictions on each held-out cohort, as the `predict` stage makes them.

    Raises:
        InputError: It is Python code that is not trusted, or its scores are a vendor's or a
            partner's and are not in the study now.
    """
    scored = Scorer(study, bundle, name, trust_code=trust_code).held_out()
    return {cohort: own.predictions for cohort, own in scored.items()}


def _read_exported_scores(
    study: StudyFolder, config: Prescored, identity: str, tables: Cohort
) -> Predictions:
    if config.identity_in(study.folder) != identity:
        raise stale(f"{config.source} has changed since it was exported")
    return _read_test_scores(study, config, tables)


def _read_test_scores(study: StudyFolder, config: Prescored, tables: Cohort) -> Predictions:
    predictions = read_scores(study, config, tables)
    cohorts = " and ".join(tables.images["cohort"].unique())
    refuse_unscored(tables, predictions, study.config.findings, f"{config.source}, for {cohorts},")
    return predictions


def refuse_mixed_up_scores(
    study: StudyFolder,
    name: str,
    manifest: Manifest,
    scored: Mapping[str, tuple[Cohort, Predictions]],
) -> None:
    """Hold an imported model's scores to its maker's thresholds, as `cxrgate check` does.

    A vendor's tables are also held to each other.
    """
    declared = {finding: manifest.thresholds[finding] for finding in manifest.declared_thresholds}

    def joined(cohort: str, tables: Cohort, predictions: Predictions) -> TestSet:
        return TestSet.join(tables, {name: predictions}, study.config.findings, name=cohort)

    test_sets = [joined(cohort, *both) for cohort, both in scored.items()]
    if not isinstance(config := manifest.settings, Prescored):
        refuse_other_scales(name, test_sets, declared=declared)
        return
    validation, films = None, load_development(study).in_splits("validation")
    if given := read_validation_scores(study, config):
        validation = joined("validation", films, given)
    refuse_mix_ups(name, test_sets, validation, declared)


def refuse_unmatched_scores(study: StudyFolder) -> None:
    """Join each vendor's scores to the films, so that a mismatch of ids shows at the start."""
    for config in study.config.ready_made.values():
        if isinstance(config, Prescored):
            for name in study.config.test_cohorts:
                _read_test_scores(study, config, load_held_out(study, name))
            read_validation_scores(study, config)


def read_validation_scores(study: StudyFolder, config: Prescored) -> Predictions | None:
    """Give a vendor's scores on all of the validation films, or None if it scored none of them."""
    films = load_development(study).in_splits("validation")
    if films.images.empty or (given := read_scores(study, config, films)).scores.empty:
        return None
    refuse_unscored(films, given, study.config.findings, f"{config.source}, for validation,")
    return given


def read_scores(study: StudyFolder, config: Prescored, tables: Cohort) -> Predictions:
    """Read the table of each cohort that these films come from."""
    parts = []
    for name in map(str, tables.images["cohort"].unique()):
        # Pooling has put the cohort's name before each id.
        prefix = f"{name}/" if name in study.config.pooled_cohorts else ""
        ids = tables.in_cohorts([name]).images["image_id"].str.removeprefix(prefix)
        whole = Cohort.load(study.paths.cohorts / name, study.sources[name])
        # The cohort's other films may go without a score.
        asked = replace(whole, truth=whole.subset(ids).truth)
        own = config.read(study.folder / config.source, name, asked, study.config.findings)
        parts.append(own.of_films(ids, prefix))
    return Predictions.concat(parts)


def refuse_unscored(
    tables: Cohort, predictions: Predictions, findings: Sequence[str], origin: str
) -> None:
    try:
        TestSet.join(tables, {origin: predictions}, findings)
    except InputError as error:
        raise InputError(
            f"{error} If its table has other ids, see the model's `join`. If only some films were "
            "sent to be scored, list them under the cohort's `only_in`."
        ) from error
