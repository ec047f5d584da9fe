import numpy as np

from cxrgate.config.policy import Policy
from cxrgate.dossier.gallery import Exhibit, draw_gallery
from cxrgate.dossier.summary import Summary
from cxrgate.dossier.text_tables import markdown_table
from cxrgate.gates.judge import judge
from cxrgate.tables import Predictions
from tests.support import FINDINGS, fixed_cohort, metrics_of


def test_the_summary_says_why_a_model_was_refused():
    policy = Policy(findings=["mass"], auc_floor=0.75, localisation_waiver="*no* boxes")
    verdict = judge(metrics_of(b=fixed_cohort(auc=0.6)), policy, subject={})
    page = Summary({"net": verdict}, {"net": 4}, ["No champion."]).markdown()
    assert "| net | 4 | fail | external_auc, mass at b: AUC 0.600 is below 0.75<br>" in page
    assert r"waived: \*no\* boxes" in page


def test_users_text_stays_text_in_markdown():
    table = markdown_table(["a|b"], [["<img src=x> [link](y)"]])
    assert table.splitlines()[::2] == [r"| a\|b |", r"| \<img src=x\> \[link\](y) |"]


def test_the_gallery_shows_only_the_films_it_is_given_and_names_none(films, hospital):
    cohort = films.cohort
    predictions = Predictions(cohort.truth.assign(score=0.5), cohort.boxes.assign(score=0.5))
    exhibits = {"net": Exhibit(predictions, np.ones((len(films), 4, 2, 2), np.float16))}
    assert draw_gallery(cohort, exhibits, FINDINGS, files={}, title="") is None

    files = {film.sha256: hospital / film.path for film in cohort.images.itertuples()}
    figure = draw_gallery(cohort, exhibits, FINDINGS, files=files, title="")
    assert [panel.get_title() for panel in figure.axes[:4]] == FINDINGS
    assert [len(panel.patches) for panel in figure.axes] == [1] * 8
    texts = [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]
    assert "net: Grad-CAM" in texts
    assert not any("h-000" in text for text in texts)
