"""Score the champions, present and past, on today's external cohorts."""

import logging
from pathlib import Path

from cxrgate.findings import can_supply
from cxrgate.gates.evidence import Baseline, CohortEvidence
from cxrgate.inference.predict import predict_dataset
from cxrgate.io.tables import Cohort, Predictions
from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest, bundle_hash
from cxrgate.registry.archive import fetch_bundle
from cxrgate.registry.entries import RegistryState
from cxrgate.registry.ledger import Ledger
from cxrgate.stats.estimates import FloatArray
from cxrgate.study.api import Study
from cxrgate.study.fingerprints import class_name, hash_code
from cxrgate.study.loading import load_films, load_held_out

log = logging.getLogger(__name__)


def score_baselines(study: Study, ledger: Ledger, state: RegistryState) -> dict[str, Baseline]:
    """Key each by its bundle's hash."""
    baselines = {}
    for ref in state.baselines:
        is_champion = ref == state.champion
        title = "the champion" if is_champion else f"past champion {ref.weights[:8]}"
        bundle, cohorts = fetch_bundle(ledger, ref), study.config.external_cohorts
        scores = {cohort: _scores(study, bundle, cohort) for cohort in cohorts} if bundle else None
        baselines[ref.bundle] = Baseline(title, is_champion, scores)
    return baselines


def _scores(study: Study, bundle: Path, cohort: str) -> dict[str, FloatArray]:
    predictions = _predictions(study, bundle, cohort)
    known = set(predictions.scores["finding"])
    shared = [finding for finding in study.config.gates.findings if can_supply(finding, known)]
    return CohortEvidence.of(load_held_out(study, cohort), predictions, shared).scores()


def _predictions(study: Study, bundle: Path, cohort: str) -> Predictions:
    """Reuse scores only if they come from these very weights, films and code."""
    paths, weights = study.paths, bundle_hash(bundle)
    for model in study.config.model_names:
        if bundle_hash(paths.bundles / model) == weights:
            return Predictions.load(paths.predictions / model / cohort)

    network = BundleManifest.load(bundle / MANIFEST_FILE).network
    code = hash_code([f"{__name__}._predict", class_name(type(network))])
    films = Cohort.content_hash(paths.held_out / cohort)
    cached = paths.baseline_scores / "-".join(digest[:16] for digest in (weights, films, code))
    if not (cached / "scores.parquet").exists():
        log.info(f"Scoring an earlier champion on {cohort}.")
        _predict(study, bundle, cohort).save(cached)
    return Predictions.load(cached)


def _predict(study: Study, bundle: Path, cohort: str) -> Predictions:
    # Here, since most promotions score nothing and need no torch.
    from cxrgate.inference.network_model import NetworkModel

    model = NetworkModel.load(bundle, study.device, study=study.folder).for_scores_only()
    films = load_films(study, load_held_out(study, cohort), model.size)
    return Predictions(predict_dataset(model, films).predictions.scores)
