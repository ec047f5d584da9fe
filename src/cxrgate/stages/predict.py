"""Run one sealed model over every held-out cohort."""

import logging

import numpy as np

from cxrgate.inference.network_model import NetworkModel, predict_among_ranks
from cxrgate.runtime import ranks
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_origin
from cxrgate.study.loading import bundle_of, load_films, load_held_out
from cxrgate.study.paths import HEAT_MAPS_FILE, ORIGIN_FILE

log = logging.getLogger(__name__)


def run(study: Study, name: str) -> None:
    model = NetworkModel.load(bundle_of(study, name), study.device, study=study.folder)
    for cohort in study.config.test_cohorts:
        films = load_films(study, load_held_out(study, cohort), model.size)
        output = predict_among_ranks(model, films)
        if ranks.is_first():
            folder = study.paths.predictions / name / cohort
            output.predictions.save(folder)
            current_origin(study, name, cohort, folder).save(folder / ORIGIN_FILE)
            if output.heat_maps is not None:
                np.save(folder / HEAT_MAPS_FILE, output.heat_maps)
            log.info(f"{cohort}: scored {len(films):,} films")
