"""Plant a shortcut in real films, and audit: `python -m benchmarks.stamped_marker pipelines/nih`.

The marker is synthetic. The audit is told nothing of it, and sees no external cohort.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.short_runs import Sample, ShortRuns
from cxrgate.audit.api import run_probes
from cxrgate.audit.saliency import Saliency
from cxrgate.cohorts.phantoms.scanner import stamp_marker
from cxrgate.cohorts.store import PixelStore
from cxrgate.inference.network_model import NetworkModel
from cxrgate.inference.predict import predict_dataset
from cxrgate.render.audit_table import audit_table

FINDING = "pneumonia"
SHARE_STAMPED = {1: 0.9, 0: 0.1}
RADIUS = 0.04


class StampingStore(PixelStore):
    def __init__(self, folder: Path, stamped: set[str]) -> None:
        super().__init__(folder)
        self._stamped = stamped

    def read(self, digest: str, size: int) -> NDArray[np.uint8]:
        pixels = super().read(digest, size)
        if digest not in self._stamped:
            return pixels
        marked = stamp_marker(pixels / 255, np.random.default_rng(int(digest, 16)), radius=RADIUS)
        return np.rint(255 * marked).astype(np.uint8)


def stamped(sample: Sample, cache: Path) -> Sample:
    cohorts = sample.development.cohort, sample.test.cohort
    films = pd.concat(
        one.images.merge(one.truth[one.truth["finding"] == FINDING]) for one in cohorts
    )
    chosen = [
        group["sha256"].sample(frac=SHARE_STAMPED[label], random_state=0)
        for (_, label), group in films.groupby(["split", "label"])
    ]
    store = StampingStore(cache, set(pd.concat(chosen)))
    parts = (replace(films, store=store) for films in (sample.development, sample.test))
    return Sample(*parts, alteration=repr([FINDING, SHARE_STAMPED, RADIUS]))


def main(folder: Path) -> None:
    runs = ShortRuns(folder)
    findings, marked = runs.findings, stamped(runs.sample, runs.study.paths.cache)
    for title, model, sample in [
        ("classifier", "chexnet", runs.sample),
        ("stamped classifier", "chexnet", marked),
        ("stamped detector", "chexdet", marked),
    ]:
        network = runs.train(title, runs.config(model), 0, sample)
        output = predict_dataset(NetworkModel(network, findings), sample.test)
        saliency = Saliency(sample.test.cohort, output.predictions, output.heat_maps, findings)
        _, figures = run_probes(
            NetworkModel(network, findings),
            sample.test,
            saliency,
            sample.development.cohort,
            findings,
        )
        print(title)
        print(audit_table(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
