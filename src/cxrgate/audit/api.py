"""`cxrgate.audit_model`: one model's whole audit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cxrgate.audit.figures import EXAMPLES, as_figures
from cxrgate.audit.reliance import measure_reliance
from cxrgate.audit.saliency import Saliency, audit_figures
from cxrgate.data.cohort import Cohort
from cxrgate.data.findings import can_supply, canonical_names
from cxrgate.data.tables import conform
from cxrgate.data.test_set import TestSet
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.errors import InputError, suggest
from cxrgate.metrics.shortcuts import confounder_rows
from cxrgate.models.model import Model, framing_of, outputs_of
from cxrgate.models.predict import predict_dataset


def audit_model(
    model: Model,
    cohort: Cohort,
    *,
    findings: Iterable[str] | None = None,
    confounders: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Find out whether a model leans on something that goes with disease and is not disease.

    Args:
        model: Any `Model`.
        cohort: Labelled films that the model has not learned from, best from its own hospital: a
            shortcut shows only where it goes with the label. Boxes keep lesions out of transplants,
            and let the model's own boxes or heat maps be judged.
        findings: The findings to audit. By default, all that have both scores and labels.
        confounders: Columns of the cohort's images table, such as "view", that the scores must not
            lean on.

    Returns:
        A row for each finding and metric, with `estimate`, `ci_low`, `ci_high` and `blocks`, which
        says whether the row would fail the shortcut gate. If so, `shortcut` names what the model
        leans on. docs/audit.md explains each metric.

    Raises:
        InputError: The model does not score a finding, the cohort does not label it, a confounder
            is no column, or a film has changed since it was ingested.

    Examples:
        >>> def corner(images):
        ...     return images[:, :8, :8].mean(axis=(1, 2))[:, None]
        >>> model = cxrgate.from_function(corner, findings=["effusion"], size=64)
        >>> audit = cxrgate.audit_model(model, cxrgate.Study("study").cohort("internal"))
        >>> audit.set_index("metric").loc["transplant_share", "reason"]
        'fewer than 10 positive or negative patients'
        >>> audit.loc[audit["blocks"], "shortcut"].tolist()
        []
    """
    outputs, asked = outputs_of(model), canonical_names(findings)
    if not isinstance(cohort, Cohort):
        raise InputError("`cohort` must come from `cxrgate.ingest` or from a study's `cohort`.")
    for finding in asked:
        if not can_supply(finding, outputs):
            raise InputError(f"The model does not score {finding}. It has: {', '.join(outputs)}.")
    labelled = TestSet.join(cohort, {}, asked or outputs).findings
    if not labelled or len(labelled) < len(asked):
        lacking = [finding for finding in asked or outputs if finding not in labelled]
        raise InputError(
            f"The cohort has no labels for {', '.join(lacking)}.\n"
            f"It labels: {', '.join(cohort.truth['finding'].unique())}."
        )
    columns = canonical_names(confounders)
    for column in columns:
        if column not in cohort.images:
            hint = suggest(column, cohort.images.columns)
            raise InputError(f'`confounders`: the images table has no column "{column}". {hint}')

    with TemporaryDirectory() as scratch:
        films = ImageDataset.packed(cohort, PixelStore(Path(scratch)), framing_of(model))
        output = predict_dataset(model, films)
        saliency = Saliency(cohort, output.predictions, output.heat_maps, outputs)
        return run_audit(saliency, labelled, columns, runnable=(model, films)).figures


@dataclass(frozen=True)
class Audit:
    figures: pd.DataFrame
    reliance: pd.DataFrame
    """The rows of `figures` that come from transplants."""
    examples: pd.DataFrame
    """Pairs of films that show each shortcut that blocks."""


def run_audit(
    saliency: Saliency,
    findings: Sequence[str],
    confounders: Sequence[str] = (),
    *,
    runnable: tuple[Model, ImageDataset] | None = None,
) -> Audit:
    """Audit a model's output on a cohort, for those of `findings` that the cohort labels.

    Transplants need the model and the cohort's films, as `runnable`, unless the predictions have
    them already. The rest needs only scores.
    """
    findings = TestSet.join(saliency.cohort, {}, findings).findings
    reliance, examples = as_figures([]), conform([], EXAMPLES)
    if (measured := saliency.predictions.reliance) is not None:
        reliance = measured
    elif runnable:
        reliance, examples = measure_reliance(*runnable, saliency.predictions, findings)
    tables = [
        audit_figures(saliency, findings),
        reliance,
        as_figures(confounder_rows(saliency.cohort, saliency.predictions, findings, confounders)),
    ]
    figures = pd.concat(tables).sort_values(
        "finding", key=lambda names: names.map(findings.index), kind="stable", ignore_index=True
    )
    return Audit(figures, reliance, examples)
