"""Score the champions, present and past, on today's external cohorts."""

from pathlib import Path
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_films

if TYPE_CHECKING:
    from cxrgate.config.study import StudyConfig
    from cxrgate.gates.evidence import Baseline
    from cxrgate.io.tables import Cohort, Predictions
    from cxrgate.registry.entries import RegistryState
    from cxrgate.registry.ledger import Ledger
    from cxrgate.stats.estimates import FloatArray


def score_rivals(
    study: "StudyConfig", ledger: "Ledger", state: "RegistryState"
) -> dict[str, "Baseline"]:
    """Key each rival by its bundle's hash."""
    from cxrgate.gates.evidence import Baseline
    from cxrgate.registry.archive import fetch_bundle

    baselines = {}
    for ref in state.baselines:
        reigns = ref == state.champion
        name = "the champion" if reigns else f"past champion {ref.weights[:8]}"
        bundle, cohorts = fetch_bundle(ledger, ref), study.cohorts_in_role("external")
        scores = {cohort: _scores(study, bundle, cohort) for cohort in cohorts} if bundle else None
        baselines[ref.bundle] = Baseline(name, reigns, scores)
    return baselines


def _scores(study: "StudyConfig", bundle: Path, name: str) -> dict[str, "FloatArray"]:
    from cxrgate.findings import can_supply
    from cxrgate.gates.evidence import CohortEvidence
    from cxrgate.io.tables import Cohort

    cohort = Cohort.load(layout.HELD_OUT / name)
    predictions = _predictions(study, bundle, name, cohort)
    known = set(predictions.scores["finding"])
    shared = [finding for finding in study.gates.findings if can_supply(finding, known)]
    return CohortEvidence.of(cohort, predictions, shared).scores()


def _predictions(study: "StudyConfig", bundle: Path, name: str, cohort: "Cohort") -> "Predictions":
    """Reuse scores only if they come from these very weights, films and code."""
    from cxrgate.fingerprints import fingerprint
    from cxrgate.io.tables import Cohort, Predictions
    from cxrgate.models.manifest import bundle_hash

    weights, films = bundle_hash(bundle), Cohort.content_hash(layout.HELD_OUT / name)
    for model in study.models:
        if bundle_hash(layout.BUNDLES / model) == weights:
            return Predictions.load(layout.PREDICTIONS / model / name)

    key = "-".join(digest[:16] for digest in (weights, films, fingerprint("models")))
    cached = layout.CACHE / "rivals" / key
    if not (cached / "scores.parquet").exists():
        from cxrgate.inference.predict import predict
        from cxrgate.models.bundle import Bundle
        from cxrgate.runtime.hardware import choose_device

        print(f"Scoring an earlier champion on {name}.")
        baseline = Bundle.load(bundle)
        packed = load_films(study, cohort, baseline.manifest.network.size)
        network = baseline.network.to(choose_device(study.compute.device))
        output = predict(network, packed, baseline.manifest.findings, localise=False)
        Predictions(output.predictions.scores).save(cached)
    return Predictions.load(cached)
