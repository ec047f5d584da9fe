"""The paper's Tables 1 to 3, from a study's evidence."""

from collections.abc import Iterator

import pandas as pd

from cxrgate.config.reporting import Paper
from cxrgate.evaluation.evidence import Evidence
from cxrgate.render.metric_tables import MetricTable, metric_tables
from cxrgate.render.text_tables import escaped, markdown_table


def tables_in_markdown(paper: Paper, evidence: Evidence, notice: str | None) -> str:
    parts = ["# Tables", *map(escaped, filter(None, [notice]))]
    for number, table in _tables(paper, evidence):
        title = escaped(f"Table {number}. {table.title}")
        parts += [f"## {title}", markdown_table(table.headings, table.rows)]
    return "\n\n".join(parts) + "\n"


def _tables(paper: Paper, evidence: Evidence) -> Iterator[tuple[str, MetricTable]]:
    order = pd.DataFrame({"model": paper.compared})
    wanted = [
        *((cohort, {"": "auc"}) for cohort in paper.classification),
        # The paper says wAFROC, but its intervals are wAFROC1's.
        *((cohort, {"a": "wafroc1", "b": "wafroc"}) for cohort in paper.localisation),
    ]
    for number, (cohort, parts) in enumerate(wanted, start=1):
        metrics = order.merge(evidence.metrics[evidence.metrics["cohort"] == cohort])
        own = Evidence(metrics, evidence.comparisons, evidence.subgroups)
        tables = {one.metric: one for one in metric_tables(own, reference=paper.compared[0])}
        for letter, metric in parts.items():
            if metric in tables:
                yield f"{number}{letter}", tables[metric]
