"""Give one sealed model's output on every held-out cohort."""

import logging

import numpy as np

from cxrgate.data.files import hash_files
from cxrgate.data.tables import INTERNAL
from cxrgate.models.bundle import ReadyModel
from cxrgate.models.imported.preprocessing import check_spread
from cxrgate.models.ready_made import Prescored
from cxrgate.runtime import ranks
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import bundle_of, load_films
from cxrgate.study.paths import HEAT_MAPS_FILE, ORIGIN_FILE, write_none
from cxrgate.study.ready_made import refuse_mixed_up_scores
from cxrgate.study.scoring import Scorer

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    scorer = Scorer(study, bundle_of(study, name), name, trust_code=True)
    scored, model = scorer.held_out(), scorer.model
    tables = scored[study.config.audited_cohort].cohort
    stands_in = study.config.audited_cohort != INTERNAL and tables.has_films
    if stands_in and isinstance(model, ReadyModel) and not model.matched_expected:
        check_spread(model, load_films(study, tables, model.size), origin=f"models.{name}")
    for cohort, output in scored.items() if ranks.is_first() else ():
        folder = study.paths.predictions / name / cohort
        output.predictions.save(folder)
        current_origin(study, name, cohort, folder).save(folder / ORIGIN_FILE)
        if output.heat_maps is not None:
            np.save(folder / HEAT_MAPS_FILE, output.heat_maps)
        log.info(f"{cohort}: scored {output.predictions.scores['image_id'].nunique():,} films")
    if isinstance(settings := scorer.manifest.settings, Prescored):
        given = {cohort: (own.cohort, own.predictions) for cohort, own in scored.items()}
        refuse_mixed_up_scores(study, name, settings, given)

    if (audited := study.config.audited_cohort) != INTERNAL:
        # dvc.yaml has the audit depend on this folder, so it must follow the cohort that stands in.
        origin = hash_files([study.paths.predictions / name / audited / ORIGIN_FILE])
        why = f"There is no internal test set. The audit is on {audited}: {origin}"
        write_none(study.paths.predictions / name / INTERNAL, why)
