"""Label one cohort's reports, if it has any."""

from cxrgate.labeller.api import label_texts, open_labeller
from cxrgate.labeller.corpus import read_texts
from cxrgate.labeller.review import ACCURACY_FILE, score_sample
from cxrgate.study.api import Study
from cxrgate.study.paths import REPORT_LABELS_FILE


def run(study: Study, name: str) -> None:
    folder = study.paths.report_labels / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ACCURACY_FILE).unlink(missing_ok=True)
    if (reports := study.config.report_sources[name]) is None:
        # DVC warns of an empty output.
        (folder / "none").write_text("This cohort takes no labels from reports.\n")
        return
    texts = read_texts(study.folder / reports.sheet, reports.key)
    trained, lexicon = (one and study.folder / one for one in (reports.labeller, reports.lexicon))
    labeller = open_labeller(trained, lexicon)
    truth = label_texts(texts, labeller, reports.hedged, folder / REPORT_LABELS_FILE)
    if reports.review:
        score_sample(study.folder / reports.review, truth).save(folder / ACCURACY_FILE)
