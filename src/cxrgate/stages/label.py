"""Label one cohort's reports, if it has any."""

from cxrgate.labeller.api import label_texts
from cxrgate.labeller.sources.table import read_texts
from cxrgate.study.api import Study
from cxrgate.study.paths import REPORT_LABELS_FILE


def run(study: Study, name: str) -> None:
    folder = study.paths.report_labels / name
    folder.mkdir(parents=True, exist_ok=True)
    if (reports := study.config.report_sources[name]) is None:
        # DVC warns of an empty output.
        (folder / "none").write_text("This cohort takes no labels from reports.\n")
        return
    texts = read_texts(study.folder / reports.sheet, reports.key)
    label_texts(texts, study.folder / reports.labeller, reports.hedged, folder / REPORT_LABELS_FILE)
