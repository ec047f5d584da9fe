"""The `predict` stage: score and audit a model on validation films, and then on held-out ones.

A trial stops after the validation films, and so does a model that has no skill on them.
"""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.audit.api import run_audit
from cxrgate.audit.figures import EXAMPLES_FILE, FIGURES_FILE, TRANSPLANT_SHARE, as_figures
from cxrgate.audit.saliency import Saliency
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import INTERNAL, save_table
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.metrics.shortcuts import SHARE
from cxrgate.metrics.validation import (
    Interval,
    Leaning,
    ValidationFigures,
    is_constant,
    mean_auc,
    mean_lesion_sensitivity,
    shows_no_skill,
)
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.imported.preprocessing import check_spread
from cxrgate.models.manifest import bundle_hash
from cxrgate.report.tables import audit_printout
from cxrgate.runtime import ranks
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import StudyFolder, load_films, load_held_out, load_manifest
from cxrgate.study.paths import (
    HEAT_MAPS_FILE,
    ORIGIN_FILE,
    VALIDATION_AUDIT_FILE,
    VALIDATION_FILE,
    VALIDATION_FOLDER,
)
from cxrgate.study.repair_cost import repair_cost, score_with_transplants
from cxrgate.study.scoring import Scored, Scorer, refuse_mixed_up_scores
from cxrgate.study.trial import is_trial

log = logging.getLogger(__name__)


def predict(study: StudyFolder, name: str) -> None:
    in_a_trial, folder = is_trial(study.paths), study.paths.predictions / name
    _refuse_other_settings(study, name)
    scorer = Scorer(study, study.paths.bundles / name, name, trust_code=True)
    for own in (folder, study.paths.audits / name) if ranks.is_first() else ():
        shutil.rmtree(own, ignore_errors=True)
    validation = scorer.validation()
    figures = _measured(study, name, validation)
    if validation and scorer.model and scorer.manifest.is_trained:
        score_with_transplants(study, name, scorer.model, validation.cohort)
        if ranks.is_first() and (cost := repair_cost(study, name)) and cost.warning:
            log.warning(f"Warning: {cost.warning}")

    if figures.has_no_skill:
        log.warning(f"Warning: {name} has no skill on validation films, so it goes no further.")
    elif not in_a_trial:
        _predict_held_out(scorer)
    elif scorer.manifest.is_trained:
        # Here, so that an imported model needs no torch.
        from cxrgate.study.left_out import aucs_left_out

        figures = figures.model_copy(update={"left_out": aucs_left_out(study, name)})
    if ranks.is_first():
        _write_validation(scorer, validation, figures, folder / VALIDATION_FOLDER)


def _refuse_other_settings(study: StudyFolder, name: str) -> None:
    """An imported model's code may be run, so it must be the very one that params.yaml names."""
    wanted = study.config.ready_made[name] or study.config.networks[name]
    exported = load_manifest(study, name).settings
    is_stale = not exported.is_trained and exported != wanted
    if is_stale or exported.architecture != wanted.architecture:
        raise InputError(f"{name} was exported with other settings. Run `dvc repro`.")


def _measured(study: StudyFolder, name: str, validation: Scored | None) -> ValidationFigures:
    bundle = bundle_hash(study.paths.bundles / name)
    if validation is None:
        return ValidationFigures(bundle=bundle)
    films, findings = validation.cohort, study.config.findings
    test_set = TestSet.join(films, {name: validation.predictions}, findings)
    if not any(cases.labelled.has_both_classes for cases in test_set.labelled):
        return ValidationFigures(bundle=bundle)
    own, fixed = mean_lesion_sensitivity(test_set, name)
    return ValidationFigures(
        bundle=bundle,
        patients=films.images["patient_id"].nunique(),
        auc=Interval.of(mean_auc(test_set, name)),
        lesion_sensitivity=own,
        fixed_box_sensitivity=fixed,
        has_no_skill=shows_no_skill(test_set, name),
        is_constant=is_constant(test_set, name),
    )


def _write_validation(
    scorer: Scorer, validation: Scored | None, figures: ValidationFigures, folder: Path
) -> None:
    audit = as_figures([])
    if validation:
        validation.predictions.save(folder)
        if not figures.has_no_skill:
            audit = _audit(scorer, scorer.with_transplants(validation))
    write_sheet(audit, scorer.study.paths.audits / scorer.name / VALIDATION_AUDIT_FILE)
    shares = {"transplant": _leaning(audit, TRANSPLANT_SHARE), "confounder": _leaning(audit, SHARE)}
    figures.model_copy(update=shares).save(folder / VALIDATION_FILE)


def _leaning(audit: pd.DataFrame, metric: str) -> Leaning | None:
    """Take the greatest share that is shown, since a weak finding's estimate can be anything."""
    rows = audit[audit["metric"] == metric].dropna(subset="ci_low")
    if rows.empty:
        return None
    row = rows.sort_values(["blocks", "ci_low"]).iloc[-1]
    return Leaning(
        finding=row["finding"],
        share=Interval(value=row["estimate"], low=row["ci_low"], high=row["ci_high"]),
        column=row["variable"] if metric == SHARE else None,
        blocks=row["blocks"],
    )


def _predict_held_out(scorer: Scorer) -> None:
    study, name, model = scorer.study, scorer.name, scorer.model
    audited = study.config.audited_cohort
    # The export checked this if there were validation films. On other cohorts, it is a result.
    if audited != INTERNAL and isinstance(model, ReadyModel) and not model.matched_expected:
        cohort = load_held_out(study, audited)
        if cohort.has_films:
            check_spread(model, load_films(study, cohort, model.framing), origin=f"models.{name}")
    scored = scorer.held_out()
    if not ranks.is_first():
        return
    if scorer.manifest.imported:
        given = {cohort: (own.cohort, own.predictions) for cohort, own in scored.items()}
        refuse_mixed_up_scores(study, name, scorer.manifest, given)
    for cohort_name, own in scored.items():
        own.predictions.save(folder := study.paths.predictions / name / cohort_name)
        current_origin(study, name, cohort_name).save(folder / ORIGIN_FILE)
        if own.heat_maps is not None:
            np.save(folder / HEAT_MAPS_FILE, own.heat_maps)
        log.info(f"{cohort_name}: scored {own.predictions.scores['image_id'].nunique():,} films")
    figures, folder = _audit(scorer, scored[audited]), study.paths.audits / name
    write_sheet(figures, folder / FIGURES_FILE)
    if (examples := scored[audited].examples) is not None:
        save_table(examples, folder / EXAMPLES_FILE)
    for part in audit_printout(figures):
        log.info(part)


def _audit(scorer: Scorer, scored: Scored) -> pd.DataFrame:
    config, outputs = scorer.study.config, scorer.manifest.findings
    saliency = Saliency(scored.cohort, scored.predictions, scored.heat_maps, outputs)
    return run_audit(saliency, config.reported_findings, config.confounders).figures
