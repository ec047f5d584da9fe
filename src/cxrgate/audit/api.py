"""`cxrgate.audit_model`: one model's whole audit."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cxrgate.audit.blanking import score_blanked
from cxrgate.audit.figures import PROBES, audit_figures
from cxrgate.audit.metadata import score_metadata
from cxrgate.audit.saliency import Saliency
from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.cohorts.store import PixelStore
from cxrgate.errors import InputError
from cxrgate.evaluation.cases import JoinedTables
from cxrgate.findings import can_supply, canonical_names
from cxrgate.inference.model import Model, outputs_of
from cxrgate.inference.predict import predict_dataset
from cxrgate.io.tables import Cohort, conform


def audit_model(
    model: Model,
    cohort: Cohort,
    *,
    findings: Iterable[str] | None = None,
    development: Cohort | None = None,
) -> pd.DataFrame:
    """Score films again with the evidence hidden, and measure where the model looks.

    Args:
        model: Any `Model`.
        cohort: Labelled films that the model has not learned from. Only with boxes can lesions be
            erased, and can the model's own boxes or heat maps be judged.
        findings: The findings to audit. By default, all that have both scores and labels.
        development: Other labelled films, on which to fit a baseline that reads only metadata.
            Without them there is no such row.

    Returns:
        A row for each finding and metric, with `estimate`, `ci_low`, `ci_high` and `flagged`.
        docs/audit.md explains each metric.

    Raises:
        InputError: The model does not score a finding, the cohort does not label it, or a film has
            changed since it was ingested.

    Examples:
        >>> def corner(images):
        ...     return images[:, :8, :8].mean(axis=(1, 2))[:, None]
        >>> model = cxrgate.from_function(corner, findings=["effusion"], size=64)
        >>> audit = cxrgate.audit_model(model, cxrgate.Study("study").cohort("internal"))
        >>> aucs = audit.set_index("metric")["estimate"]
        >>> bool(aucs["auc_periphery"] == aucs["auc"])
        True
    """
    outputs, asked = outputs_of(model), canonical_names(findings)
    if not isinstance(cohort, Cohort):
        raise InputError("`cohort` must come from `cxrgate.ingest` or from a study's `cohort`.")
    for finding in asked:
        if not can_supply(finding, outputs):
            raise InputError(f"The model does not score {finding}. It has: {', '.join(outputs)}.")
    labelled = JoinedTables(cohort, {}).labelled(asked or outputs)
    if not labelled or len(labelled) < len(asked):
        lacking = [finding for finding in asked or outputs if finding not in labelled]
        raise InputError(
            f"The cohort has no labels for {', '.join(lacking)}.\n"
            f"It labels: {', '.join(cohort.truth['finding'].unique())}."
        )

    with TemporaryDirectory() as scratch:
        films = ImageDataset.packed(cohort, PixelStore(Path(scratch)), model.size)
        output = predict_dataset(model, films)
        saliency = Saliency(cohort, output.predictions, output.heat_maps, outputs)
        _, figures = run_probes(model, films, saliency, development, labelled)
    return figures.reset_index(drop=True)


def run_probes(
    model: Model,
    test: ImageDataset,
    saliency: Saliency,
    development: Cohort | None,
    findings: Sequence[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the probes' scores, and the figures that follow from them."""
    findings = JoinedTables(test.cohort, {}).labelled(findings)
    scores = list(score_blanked(model, test, findings))
    if development:
        scores += score_metadata(development, test.cohort, findings)
    probes = conform(pd.concat(scores), PROBES)
    return probes, audit_figures(saliency, probes, findings)
