import numpy as np
import pandas as pd
import pytest

from cxrgate.audit.blanking import FILL, periphery_of, score_blanked, with_lesions_erased
from cxrgate.audit.figures import PROBES, audit_figures
from cxrgate.audit.metadata import score_metadata
from cxrgate.audit.regions import box_mask, lesions_by_row
from cxrgate.audit.saliency import Saliency
from cxrgate.data.tables import Cohort, Predictions, conform
from cxrgate.data.test_set import JoinedTables
from cxrgate.imaging.surround import chest_mask
from cxrgate.models.model import from_function
from tests.support import FINDINGS, fixed_cohort


def figures_of(cohort, predictions, heat_maps=None, probes=()):
    saliency = Saliency(cohort, predictions, heat_maps, ["mass"])
    probes = conform(pd.concat(probes) if probes else [], PROBES)
    return audit_figures(saliency, probes, ["mass"]).set_index("metric")


def boxed_cohort(**design):
    """Each lesion fills the top left quarter of its film."""
    cohort, predictions = fixed_cohort(auc=0.8, positives=40, negatives=40, places=1, **design)
    images = cohort.images.assign(width=20, height=20, cohort="a")
    return Cohort(images, cohort.truth, cohort.boxes), predictions


def test_negatives_get_the_same_patches_as_positives_and_no_lesion_is_left(films):
    sample = JoinedTables(films.cohort, {}).cases("nodule").localisable
    erased = with_lesions_erased(films, sample)
    positive = JoinedTables(erased.cohort, {}).cases("nodule").labelled.labels
    patches = np.array([erased.mask_of(row) for row in range(len(erased))])
    assert {*map(bytes, patches[~positive])} == {*map(bytes, patches[positive])}

    lesions = lesions_by_row(erased.cohort)
    assert sorted(lesions) == list(np.flatnonzero(positive))
    for row, boxes in lesions.items():
        assert (erased.pixels([row])[0][box_mask(boxes, films.size)] == FILL).all()


def test_the_periphery_keeps_the_corners_and_hides_the_chest(films):
    (whole,), (shown,) = films.pixels([0]), periphery_of(films).pixels([0])
    assert (shown[:8, :8] == whole[:8, :8]).all()
    assert (shown[16:52, 12:52] == FILL).all()
    assert chest_mask(256).mean() == pytest.approx(0.7, abs=0.01)


def test_metadata_alone_earns_the_auc_of_a_confounded_view():
    cohort, predictions = boxed_cohort()
    is_positive = cohort.truth["label"].to_numpy(bool)
    is_usual = np.arange(80) % 10 > 0
    cohort.images["view"] = np.where(is_positive == is_usual, "AP", "PA")
    del cohort.images["sex"]
    figures = figures_of(cohort, predictions, probes=list(score_metadata(cohort, cohort, ["mass"])))
    assert figures.loc["auc_metadata", "estimate"] == pytest.approx(0.9)
    assert figures.loc["auc_in_stratum", "group"].tolist() == ["AP", "PA"]
    assert not figures["blocks"].any()


def test_heat_counts_where_it_lies_and_a_blank_map_points_nowhere():
    cohort, predictions = boxed_cohort()
    maps = np.zeros((80, 1, 8, 8), np.float16)
    maps[:20, :, 1, 1] = 1
    maps[20:30, :, 6, 6] = 1
    figures = figures_of(cohort, Predictions(predictions.scores), maps)["estimate"]
    assert figures[["lesion_area", "heat_on_lesion", "pointing_game"]].tolist() == [0.25, 0.5, 0.5]


def test_the_fixed_point_is_where_most_lesions_are():
    cohort, predictions = boxed_cohort()
    cohort.boxes.loc[:9, ["x_min", "x_max"]] = 12, 18
    assert figures_of(cohort, predictions).loc["fixed_point", "estimate"] == 0.75


def test_a_detector_points_with_its_top_box():
    cohort, predictions = boxed_cohort(found=0.75)
    elsewhere = predictions.detections[:10].assign(x_min=12, x_max=18, score=1.0)
    marks = pd.concat([elsewhere, predictions.detections])
    figures = figures_of(cohort, Predictions(predictions.scores, marks))
    assert figures.loc["pointing_game", "estimate"] == 0.5
    assert "heat_on_lesion" not in figures.index


def test_a_film_with_several_findings_is_scored_once_with_its_lesions_erased(films):
    seen = []

    def brightness(images):
        seen.extend(map(bytes, images))
        return images.mean(axis=(1, 2))[:, None].repeat(len(FINDINGS), axis=1)

    model = from_function(brightness, findings=FINDINGS, size=films.size)
    _, *erased = score_blanked(model, films, FINDINGS)
    assert len(set(seen)) == len(seen) < len(films) + sum(map(len, erased))

    nodules = with_lesions_erased(films, JoinedTables(films.cohort, {}).cases("nodule").localisable)
    expected = nodules.pixels(range(len(nodules))).mean(axis=(1, 2)) / 255
    scores = erased[FINDINGS.index("nodule")].set_index("image_id")["score"]
    assert scores[nodules.cohort.images["image_id"]].tolist() == pytest.approx(expected, abs=1e-6)
