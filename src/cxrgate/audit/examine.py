"""One model's whole audit."""

from collections.abc import Sequence

import pandas as pd

from cxrgate.audit.blanking import score_blanked
from cxrgate.audit.figures import PROBES, audit_figures
from cxrgate.audit.metadata import score_metadata
from cxrgate.audit.saliency import Saliency
from cxrgate.cohorts.dataset import ImageDataset
from cxrgate.evaluation.cases import JoinedTables
from cxrgate.io.tables import Cohort, conform
from cxrgate.models.network import Network


def examine(
    network: Network,
    test: ImageDataset,
    saliency: Saliency,
    development: Cohort,
    findings: Sequence[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the probes' scores, and the figures that follow from them."""
    findings = JoinedTables(test.cohort, {}).labelled(findings)
    scores = [
        *score_blanked(network, saliency.outputs, test, findings),
        *score_metadata(development, test.cohort, findings),
    ]
    probes = conform(pd.concat(scores), PROBES)
    return probes, audit_figures(saliency, probes, findings)
