"""Score the sealed labeller on the test reports."""

import json

from cxrgate.labeller.bundle import Labeller, read_annotated
from cxrgate.labeller.corpus import Corpus, labelled_segments
from cxrgate.labeller.metrics import evaluate, overall
from cxrgate.study.labeller import LabellerStudy


def run(study: LabellerStudy) -> None:
    paths = study.paths
    sealed, test = Labeller.load(paths.labeller), Corpus.load(paths.test).reports
    readings = read_annotated(sealed.network, test)
    figures = evaluate(
        test,
        [labelled_segments(reading, sealed.manifest.thresholds) for reading in readings],
        sealed.manifest,
        headline=study.config.headline,
        development=Corpus.load(paths.development).reports,
    )
    figures.to_csv(paths.metrics, index=False)
    means = overall(figures)
    keys = means["level"] + "_" + means["label"] + "_" + means["metric"]
    headlines = dict(zip(keys, means["estimate"], strict=True))
    paths.headline_metrics.write_text(json.dumps(headlines, indent=2))
