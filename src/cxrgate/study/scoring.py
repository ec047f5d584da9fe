"""Score some of a study's films with one of its sealed models, of whichever kind."""

from cxrgate.data.cohort import Cohort
from cxrgate.datasets.partner_file import is_a_partners, partner_predictions
from cxrgate.models.bundle import BundledModel, open_bundle
from cxrgate.models.predict import Output, predict_among_ranks
from cxrgate.models.ready_made import Prescored
from cxrgate.study.api import Study
from cxrgate.study.loading import bundle_of, load_films, load_manifest
from cxrgate.study.ready_made import read_sealed_scores

type Scorer = Prescored | BundledModel


def open_scorer(study: Study, name: str) -> Scorer:
    if isinstance(ready_made := study.config.ready_made[name], Prescored):
        return ready_made
    return open_bundle(
        bundle_of(study, name), study.compute.device, study=study.folder, trust_code=True
    )


def output_on(study: Study, name: str, scorer: Scorer, tables: Cohort) -> Output:
    if isinstance(scorer, Prescored):
        return Output(read_sealed_scores(study, name, scorer, tables), None)
    if is_a_partners(tables):
        file = study.sources[tables.images["cohort"].iloc[0]]
        weights = load_manifest(study, name).weights_sha256
        return Output(partner_predictions(file, tables, name, weights), None)
    return predict_among_ranks(scorer, load_films(study, tables, scorer.size))
