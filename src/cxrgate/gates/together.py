"""Show several small hospitals to a gate as one cohort."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cxrgate.data.test_set import Cases, Sample
from cxrgate.errors import InputError
from cxrgate.gates.evidence import POOLED, Baseline, CohortEvidence, ModelEvidence
from cxrgate.stats.estimates import FloatArray
from cxrgate.stats.marks import Marks


def together(evidence: ModelEvidence, names: Collection[str]) -> ModelEvidence:
    sites = {name: one for name, one in evidence.external.items() if name in names and one.cases}
    if not sites:
        return evidence
    if POOLED in evidence.external:
        raise InputError(f'"{POOLED}" names the pooled hospitals. Rename that cohort.')
    others = {name: one for name, one in evidence.external.items() if name not in sites}
    return replace(
        evidence,
        external=others | {POOLED: _merged(list(sites.values()))},
        baselines=[_baseline(one, sites) for one in evidence.baselines],
    )


def _merged(sites: Sequence[CohortEvidence]) -> CohortEvidence:
    starts = np.cumsum([0, *(len(one.images) for one in sites[:-1])])
    cases = {
        finding: _cases(
            [
                (one.cases[finding], start)
                for one, start in zip(sites, starts, strict=True)
                if finding in one.cases
            ]
        )
        for finding in dict.fromkeys(finding for one in sites for finding in one.cases)
    }
    return CohortEvidence(
        pd.concat([one.images for one in sites], ignore_index=True),
        cases,
        {finding for one in sites for finding in one.model_labelled},
        names_patients=all(one.names_patients for one in sites),
    )


def _cases(parts: Sequence[tuple[Cases, int]]) -> Cases:
    """Each part's rows start further on. So do its patients, who number no more than its rows."""
    own, starts = zip(*parts, strict=True)

    def sample(samples: Iterable[Sample]) -> Sample:
        shifted = [
            (one.rows + start, one.labels, one.patients + start)
            for one, start in zip(samples, starts, strict=True)
        ]
        return Sample(*map(np.concatenate, zip(*shifted, strict=True)))

    def boxes(tables: Iterable[FloatArray]) -> FloatArray:
        pairs = zip(tables, starts, strict=True)
        return np.vstack([np.column_stack([one[:, 0] + start, one[:, 1:]]) for one, start in pairs])

    localisable = sample(one.localisable for one in own)
    lesions = boxes(one.lesion_boxes for one in own)
    # A hospital for which a model gave no boxes has its lesions missed.
    mark_boxes = {
        model: boxes(one.mark_boxes.get(model, np.empty((0, 6))) for one in own)
        for model in {model for one in own for model in one.mark_boxes}
    }
    marks: dict[str, Marks] = {
        model: localisable.match(lesions, given, iou=0.5) for model, given in mark_boxes.items()
    }
    scores = {
        model: np.concatenate([one.scores[model] for one in own])
        for model in own[0].scores
        if all(model in one.scores for one in own)
    }
    labelled = sample(one.labelled for one in own)
    return Cases(own[0].finding, labelled, scores, localisable, marks, lesions, mark_boxes)


def _baseline(baseline: Baseline, sites: Collection[str]) -> Baseline:
    if baseline.scores is None:
        return baseline
    parts = [baseline.scores[name] for name in sites]
    merged = {
        finding: np.concatenate([one[finding] for one in parts if finding in one])
        for finding in {finding for one in parts for finding in one}
    }
    return replace(baseline, scores={**baseline.scores, POOLED: merged})
