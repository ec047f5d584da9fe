"""Score the champions, present and past, on today's external cohorts."""

from pathlib import Path
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_films

if TYPE_CHECKING:
    from cxrgate.config.study import Study
    from cxrgate.gates.evidence import Rival
    from cxrgate.registry.entries import Standing
    from cxrgate.registry.ledger import Ledger
    from cxrgate.stats.estimates import FloatArray
    from cxrgate.tables import Cohort, Predictions


def score_rivals(study: "Study", ledger: "Ledger", standing: "Standing") -> dict[str, "Rival"]:
    """Key each rival by its bundle's hash."""
    from cxrgate.gates.evidence import Rival
    from cxrgate.registry.archive import fetch_bundle

    rivals = {}
    for contender in standing.rivals:
        reigns = contender == standing.champion
        name = "the champion" if reigns else f"past champion {contender.weights[:8]}"
        bundle, cohorts = fetch_bundle(ledger, contender), study.cohorts_in_role("external")
        scores = {cohort: _scores(study, bundle, cohort) for cohort in cohorts} if bundle else None
        rivals[contender.bundle] = Rival(name, reigns, scores)
    return rivals


def _scores(study: "Study", bundle: Path, name: str) -> dict[str, "FloatArray"]:
    from cxrgate.findings import can_supply
    from cxrgate.gates.evidence import Exam
    from cxrgate.tables import Cohort

    cohort = Cohort.load(layout.HELD_OUT / name)
    predictions = _predictions(study, bundle, name, cohort)
    known = set(predictions.scores["finding"])
    shared = [finding for finding in study.gates.findings if can_supply(finding, known)]
    return Exam.of(cohort, predictions, shared).scores()


def _predictions(study: "Study", bundle: Path, name: str, cohort: "Cohort") -> "Predictions":
    """Reuse scores only if they come from these very weights, films and code."""
    from cxrgate.fingerprints import fingerprint
    from cxrgate.models.manifest import bundle_hash
    from cxrgate.tables import Cohort, Predictions

    weights, films = bundle_hash(bundle), Cohort.content_hash(layout.HELD_OUT / name)
    for model in study.models:
        if bundle_hash(layout.BUNDLES / model) == weights:
            return Predictions.load(layout.PREDICTIONS / model / name)

    key = "-".join(digest[:16] for digest in (weights, films, fingerprint("models")))
    cached = layout.CACHE / "rivals" / key
    if not (cached / "scores.parquet").exists():
        from cxrgate.hardware import choose_device
        from cxrgate.inference.predict import predict
        from cxrgate.models.bundle import Bundle

        print(f"Scoring an earlier champion on {name}.")
        rival = Bundle.load(bundle)
        packed = load_films(study, cohort, rival.manifest.network.size)
        network = rival.network.to(choose_device(study.compute.device))
        output = predict(network, packed, rival.manifest.findings, localise=False)
        Predictions(output.predictions.scores).save(cached)
    return Predictions.load(cached)
