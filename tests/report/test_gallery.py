from dataclasses import replace

import numpy as np
import pytest

from cxrgate.data.predictions import Predictions
from cxrgate.report.gallery import FilmViewer, Overlay, Pseudonyms, hits_and_errors, side_by_side
from tests.support import FINDINGS


@pytest.fixture
def viewer(films, hospital, tmp_path):
    files = {film.sha256: hospital / film.path for film in films.cohort.images.itertuples()}
    return FilmViewer(films.cohort, FINDINGS, files, Pseudonyms(tmp_path / "key"))


def overlay(cohort, scores):
    predictions = Predictions(cohort.truth.assign(score=scores), cohort.boxes.assign(score=0.5))
    heat_maps = np.ones((len(cohort.images), 4, 2, 2), np.float16)
    return Overlay(predictions, heat_maps, dict.fromkeys(FINDINGS, 0.5))


def texts_of(artist):
    return [text.get_text() for text in artist.findobj(lambda part: hasattr(part, "get_text"))]


def test_the_gallery_shows_only_the_films_it_is_given_and_names_none(viewer):
    overlays = {"net": overlay(viewer.cohort, 0.5)}
    assert side_by_side(replace(viewer, files={}), overlays, "") is None

    figure = side_by_side(viewer, overlays, "")
    assert [panel.get_title() for panel in figure.axes[:4]] == FINDINGS
    assert [len(panel.patches) for panel in figure.axes] == [1] * 8
    assert {"net: Grad-CAM", *viewer.pseudonyms.table()["pseudonym"]} < set(texts_of(figure))
    assert not any("h-000" in text for text in texts_of(figure))


def test_the_worst_errors_are_shown_and_an_absent_kind_says_so(viewer):
    truth = viewer.cohort.truth
    scores = truth["label"].astype(float) * 0.8
    positives = truth.index[(truth["finding"] == "nodule") & (truth["label"] == 1)]
    scores[positives[:2]] = 0.4, 0.1
    hit, miss, false = hits_and_errors(viewer, overlay(viewer.cohort, scores), "nodule").axes
    assert "score 0.80" in texts_of(hit)
    assert "score 0.10, no call" in texts_of(miss)
    # The truth is drawn on both, and the model's box and heat only where it made a call.
    assert [(len(one.patches), len(one.images)) for one in (hit, miss)] == [(2, 2), (1, 1)]
    assert "none" in texts_of(false)


def test_a_true_call_whose_box_is_elsewhere_says_so(viewer):
    shown = overlay(viewer.cohort, 0.8)
    assert hits_and_errors(viewer, shown, "nodule").axes[0].get_title() == "A typical true call"
    shown.predictions.detections[["x_min", "y_min", "x_max", "y_max"]] = 0, 0, 5, 5
    assert "off the lesion" in hits_and_errors(viewer, shown, "nodule").axes[0].get_title()


def test_a_pseudonym_follows_from_the_studys_key(films, tmp_path):
    film = films.cohort.images.iloc[0]
    first, again, other = (Pseudonyms(tmp_path / key).of(film) for key in ("a", "a", "b"))
    assert first == again != other
