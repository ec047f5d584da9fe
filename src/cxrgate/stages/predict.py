"""Give one sealed model's output on every held-out cohort."""

import logging

import numpy as np

from cxrgate.cohorts.partner_file import is_a_partners, partner_predictions
from cxrgate.inference.network_model import NetworkModel, predict_among_ranks
from cxrgate.inference.predict import Output, predict_dataset
from cxrgate.io.files import hash_files
from cxrgate.io.tables import INTERNAL
from cxrgate.models.ready_made import Prescored
from cxrgate.ready.model import BundledModel, open_bundle
from cxrgate.ready.preprocessing import check_spread
from cxrgate.runtime import ranks
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import bundle_of, load_films, load_held_out, load_manifest
from cxrgate.study.paths import HEAT_MAPS_FILE, ORIGIN_FILE, write_none
from cxrgate.study.ready_made import read_sealed_scores

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    source: Prescored | BundledModel
    if isinstance(ready_made := study.config.ready_made[name], Prescored):
        source = ready_made
    else:
        bundle = bundle_of(study, name)
        source = open_bundle(bundle, study.device, study=study.folder, trust_code=True)

    for cohort in study.config.test_cohorts:
        output = _output(study, name, source, cohort)
        if ranks.is_first():
            folder = study.paths.predictions / name / cohort
            output.predictions.save(folder)
            current_origin(study, name, cohort, folder).save(folder / ORIGIN_FILE)
            if output.heat_maps is not None:
                np.save(folder / HEAT_MAPS_FILE, output.heat_maps)
            log.info(f"{cohort}: scored {output.predictions.scores['image_id'].nunique():,} films")

    if (audited := study.config.audited_cohort) != INTERNAL:
        # dvc.yaml has the audit depend on this folder, so it must follow the cohort that stands in.
        origin = hash_files([study.paths.predictions / name / audited / ORIGIN_FILE])
        why = f"There is no internal test set. The audit is on {audited}: {origin}"
        write_none(study.paths.predictions / name / INTERNAL, why)


def _output(study: Study, name: str, source: Prescored | BundledModel, cohort: str) -> Output:
    tables = load_held_out(study, cohort)
    if isinstance(source, Prescored):
        return Output(read_sealed_scores(study, name, source, tables), None)
    if is_a_partners(tables):
        weights = load_manifest(study, name).weights_sha256
        return Output(partner_predictions(study.sources[cohort], tables, name, weights), None)
    films = load_films(study, tables, source.size)
    if isinstance(source, NetworkModel):
        return predict_among_ranks(source, films)
    if cohort == study.config.audited_cohort != INTERNAL and not source.matched_expected:
        # Sealing did this if there were validation films. On other cohorts, it is a result.
        check_spread(source, films, origin=f"models.{name}")
    return predict_dataset(source, films)
