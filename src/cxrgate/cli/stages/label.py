"""The stage from a cohort's reports to its labels."""

from cxrgate import layout
from cxrgate.cli.label import write_labels
from cxrgate.cli.stages.context import load_study


def label(cohort: str) -> None:
    """Label one cohort's reports, if it has any."""
    config, folder = load_study().cohorts[cohort], layout.REPORT_LABELS / cohort
    folder.mkdir(parents=True, exist_ok=True)
    if (reports := config.report_source) is None:
        # DVC warns of an empty output.
        (folder / "none").write_text("This cohort takes no labels from reports.\n")
        return
    from cxrgate.labeller.sources.table import read_texts

    texts = read_texts(reports.sheet, reports.key)
    truth = folder / layout.REPORT_LABELS_FILE
    write_labels(texts, reports.labeller, truth, reports.hedged)
