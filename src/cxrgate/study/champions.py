"""Show the gates a champion that the study no longer trains, on today's held-out films."""

import logging
from copy import copy
from pathlib import Path

from cxrgate.data.files import hash_text
from cxrgate.data.findings import can_supply
from cxrgate.data.predictions import Predictions
from cxrgate.datasets.partner_file import (
    other_weights,
    weights_run_in,
)
from cxrgate.models.manifest import bundle_hash
from cxrgate.registry.candidates import Trained
from cxrgate.registry.entries import ModelRef
from cxrgate.study.api import Study
from cxrgate.study.fingerprints import scoring_fingerprint
from cxrgate.study.kept_scores import scores_kept_for
from cxrgate.study.loading import load_output
from cxrgate.study.scoring import score_bundle

log = logging.getLogger(__name__)


def can_score(study: Study, model: Trained) -> bool:
    if _name_in(study, model):
        return True
    if not model.manifest.can_be_served:
        return scores_kept_for(study, model.manifest) is not None
    return all(model.weights in weights_run_in(source) for source in _partners(study))


def refuse_partners_without(study: Study, champion: ModelRef) -> None:
    """A file that was asked for without it must not be what takes its alias away."""
    for source in _partners(study):
        if champion.weights not in (run := weights_run_in(source)):
            raise other_weights(source, "the champion", champion.weights, run)


def output_of(study: Study, model: Trained) -> dict[str, Predictions]:
    """Reuse scores only if they come from this very bundle, and these films and code."""
    if name := _name_in(study, model):
        return load_output(study, name)
    if not model.manifest.can_be_served and (kept := scores_kept_for(study, model.manifest)):
        return load_output(_view_of(study, model, kept), model.bundle.name)
    view, name = _view_of(study, model, _cache_for(study, model)), model.bundle.name
    done = view.paths.predictions.with_name("done")
    if not done.exists():
        log.info(f"Scoring an earlier champion on {', '.join(study.config.test_cohorts)}.")
        _score(view, name)
        done.touch()
    return load_output(view, name)


def _name_in(study: Study, model: Trained) -> str | None:
    hashes = {bundle_hash(study.paths.bundles / name): name for name in study.config.model_names}
    return hashes.get(model.bundle_sha256)


def _partners(study: Study) -> list[Path]:
    return [study.sources[name] for name, one in study.config.cohorts.items() if one.brings_scores]


def _known(study: Study, model: Trained) -> list[str]:
    return [one for one in study.config.gates.findings if can_supply(one, model.manifest.findings)]


def _cache_for(study: Study, model: Trained) -> Path:
    policy = study.config.gates
    parts = [
        model.bundle_sha256,
        scoring_fingerprint(study, model.manifest),
        *_known(study, model),
        study.config.audited_cohort,
        str(policy.shortcuts_waiver is None),
    ]
    return study.paths.baseline_scores / hash_text(" ".join(parts))[:32]


def _view_of(study: Study, model: Trained, cache: Path) -> Study:
    """Give the study as it would be with this bundle among its outputs, and the cache for those."""
    view = copy(study)
    gates = study.config.gates.model_copy(update={"findings": _known(study, model)})
    view.config, view.paths = study.config.model_copy(update={"gates": gates}), copy(study.paths)
    view.paths.bundles = model.bundle.parent
    view.paths.predictions, view.paths.audits = cache / "predictions", cache / "audits"
    return view


def _score(study: Study, name: str) -> None:
    for cohort, predictions in score_bundle(study, study.paths.bundles / name, name).items():
        predictions.save(study.paths.predictions / name / cohort)
