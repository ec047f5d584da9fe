"""One model's whole audit."""

from collections.abc import Sequence

import pandas as pd

from cxrgate.audit.attention import Attention
from cxrgate.audit.blanking import score_blanked
from cxrgate.audit.figures import PROBES, audit_figures
from cxrgate.audit.metadata import score_metadata
from cxrgate.cohorts.films import Films
from cxrgate.evaluation.cases import Casebook
from cxrgate.models.network import Network
from cxrgate.tables import Cohort, conform


def examine(
    network: Network,
    test: Films,
    attention: Attention,
    development: Cohort,
    findings: Sequence[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the probes' scores, and the figures that follow from them."""
    findings = Casebook(test.cohort, {}).labelled(findings)
    scores = [
        *score_blanked(network, attention.outputs, test, findings),
        *score_metadata(development, test.cohort, findings),
    ]
    probes = conform(pd.concat(scores), PROBES)
    return probes, audit_figures(attention, probes, findings)
