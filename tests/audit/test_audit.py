import numpy as np
import pandas as pd
import pytest

from cxrgate.audit.api import run_probes
from cxrgate.audit.blanking import FILL, periphery_of, with_lesions_erased
from cxrgate.audit.figures import PROBES, audit_figures
from cxrgate.audit.metadata import score_metadata
from cxrgate.audit.regions import box_mask, lesions_by_row
from cxrgate.audit.saliency import Saliency
from cxrgate.evaluation.cases import JoinedTables
from cxrgate.imaging.surround import chest_mask
from cxrgate.inference.network_model import NetworkModel
from cxrgate.inference.predict import predict_dataset
from cxrgate.io.tables import Cohort, Predictions, conform
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from tests.support import CPU, FINDINGS, films_of, fixed_cohort, tiny_model, write_phantoms


def figures_of(cohort, predictions, heat_maps=None, probes=()):
    saliency = Saliency(cohort, predictions, heat_maps, ["mass"])
    probes = conform(pd.concat(probes) if probes else [], PROBES)
    return audit_figures(saliency, probes, ["mass"]).set_index("metric")


def boxed_cohort(**design):
    """Each lesion fills the top left quarter of its film."""
    cohort, predictions = fixed_cohort(auc=0.8, positives=40, negatives=40, **design)
    images = cohort.images.assign(width=20, height=20, cohort="a")
    return Cohort(images, cohort.truth, cohort.boxes), predictions


@pytest.mark.parametrize(("marker_correlation", "flagged"), [(0.95, True), (0, False)])
def test_the_audit_flags_a_classifier_only_if_it_could_read_a_marker(
    tmp_path, marker_correlation, flagged
):
    write_phantoms(tmp_path, patients=260, marker_correlation=marker_correlation)
    films = films_of(tmp_path, validation=0.1, test=0.4)
    development, test = films.in_splits("train", "validation"), films.in_splits("test")
    config = tiny_model("chexnet", epochs=16, learning_rate=0.004)
    network = fit(config, development, FINDINGS, 0, Run("m", CPU)).network
    output = predict_dataset(NetworkModel(network, FINDINGS), test)
    saliency = Saliency(test.cohort, output.predictions, output.heat_maps, FINDINGS)

    _, figures = run_probes(
        NetworkModel(network, FINDINGS), test, saliency, development.cohort, FINDINGS
    )
    assert figures.query("metric == 'auc'")["estimate"].mean() > 0.8
    assert figures["flagged"].any() == flagged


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
    assert not figures["flagged"].any()


def test_heat_counts_where_it_lies_and_a_blank_map_points_nowhere():
    cohort, predictions = boxed_cohort()
    maps = np.zeros((80, 1, 8, 8), np.float16)
    maps[:20, :, 1, 1] = 1
    maps[20:30, :, 6, 6] = 1
    figures = figures_of(cohort, Predictions(predictions.scores), maps)["estimate"]
    assert figures[["lesion_area", "heat_on_lesion", "pointing_game"]].tolist() == [0.25, 0.5, 0.5]


def test_a_detector_points_with_its_top_box():
    cohort, predictions = boxed_cohort(found=0.75)
    elsewhere = predictions.detections[:10].assign(x_min=12, x_max=18, score=1.0)
    marks = pd.concat([elsewhere, predictions.detections])
    figures = figures_of(cohort, Predictions(predictions.scores, marks))
    assert figures.loc["pointing_game", "estimate"] == 0.5
    assert "heat_on_lesion" not in figures.index
