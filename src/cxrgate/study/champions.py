"""Show the gates a champion that the study no longer trains, on today's held-out films."""

import logging
from copy import copy
from dataclasses import replace

import pandas as pd

from cxrgate.audit.blanking import score_blanked
from cxrgate.audit.figures import PROBES, PROBES_FILE, RELIANCE_FILE
from cxrgate.audit.reliance import probe_reliance
from cxrgate.evaluation.cases import JoinedTables
from cxrgate.findings import can_supply
from cxrgate.gates.evidence import ModelEvidence
from cxrgate.inference.predict import predict_dataset
from cxrgate.io.files import hash_text
from cxrgate.io.tables import INTERNAL, Cohort, conform, save_table
from cxrgate.models.manifest import bundle_hash
from cxrgate.registry.candidates import Trained
from cxrgate.study.api import Study
from cxrgate.study.evidence import load_evidence
from cxrgate.study.fingerprints import class_name, hash_code
from cxrgate.study.loading import load_films, load_held_out

log = logging.getLogger(__name__)

OTHER_TRAINING_FILMS = (
    "It was trained on an earlier development set, so today's test films were not searched for "
    "copies of its training films."
)


def evidence_on(study: Study, model: Trained) -> ModelEvidence:
    """Reuse scores only if they come from this very bundle, and these films and code."""
    for name in study.config.model_names:
        if bundle_hash(study.paths.bundles / name) == model.bundle_sha256:
            return load_evidence(study, name)

    view, name = _view_of(study, model), model.bundle.name
    done = view.paths.predictions.with_name("done")
    if not done.exists():
        log.info(f"Scoring an earlier champion on {', '.join(study.config.test_cohorts)}.")
        _score(view, name)
        done.touch()
    evidence = load_evidence(view, name)
    if model.manifest.development_sha256 == Cohort.content_hash(study.paths.development):
        return evidence
    # A leak into today's training films says nothing of this model's, nor does the lack of one.
    return replace(evidence, provenance=None, caveats=[*evidence.caveats, OTHER_TRAINING_FILMS])


def _view_of(study: Study, model: Trained) -> Study:
    """Give the study as it would be with this bundle among its outputs, and the cache for those."""
    policy = study.config.gates
    known = [one for one in policy.findings if can_supply(one, model.manifest.findings)]
    parts = [
        model.bundle_sha256,
        hash_code([f"{__name__}._score", class_name(type(model.manifest.network))]),
        *(
            one + Cohort.content_hash(study.paths.held_out / one)
            for one in study.config.test_cohorts
        ),
        *known,
        f"{policy.shortcut_auc_ceiling is None} {policy.shortcuts_waiver is None}",
    ]
    cache = study.paths.baseline_scores / hash_text(" ".join(parts))[:32]
    view = copy(study)
    gates = policy.model_copy(update={"findings": known})
    view.config, view.paths = study.config.model_copy(update={"gates": gates}), copy(study.paths)
    view.paths.bundles = model.bundle.parent
    view.paths.predictions, view.paths.audits = cache / "predictions", cache / "audits"
    return view


def _score(study: Study, name: str) -> None:
    # Here, since most promotions score nothing and need no torch.
    from cxrgate.inference.network_model import NetworkModel

    paths, policy = study.paths, study.config.gates
    model = NetworkModel.load(paths.bundles / name, study.device, study=study.folder)
    for cohort in study.config.test_cohorts:
        films = load_films(study, load_held_out(study, cohort), model.size)
        predictions = predict_dataset(model, films).predictions
        predictions.save(paths.predictions / name / cohort)
        findings = JoinedTables(films.cohort, {}).labelled(policy.findings)
        if cohort == INTERNAL and findings and not policy.shortcuts_waiver:
            reliance, _ = probe_reliance(model, films, predictions, findings)
            save_table(reliance, paths.audits / name / RELIANCE_FILE)
        if cohort == INTERNAL and policy.shortcut_auc_ceiling is not None:
            probes = conform(pd.concat(score_blanked(model, films, findings)), PROBES)
            save_table(probes, paths.audits / name / PROBES_FILE)
