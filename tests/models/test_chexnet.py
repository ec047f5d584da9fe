import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from cxrgate.errors import InputError
from cxrgate.models.chexnet.gradcam import boxes_from_maps, grad_cam, tune_cuts
from cxrgate.models.network import Detections, Target
from cxrgate.models.network_model import build_network
from tests.support import tiny_model


def plain_boxes(maps, probabilities, size, cuts):
    """Enlarge each of a film's maps whole, and label every pixel."""
    enlarged = functional.interpolate(maps[None], (size, size), mode="bilinear")[0].numpy()
    boxes, findings, scores = [], [], []
    for finding, heat in enumerate(enlarged):
        if not heat.any():
            continue
        heat = heat / heat.max()
        regions, _ = ndimage.label(heat >= cuts[finding], structure=np.ones((3, 3)))
        for number, (rows, columns) in enumerate(ndimage.find_objects(regions), start=1):
            peak = heat[rows, columns][regions[rows, columns] == number].max()
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
            findings.append(finding)
            scores.append(float(probabilities[finding]) * float(peak))
    return Detections(
        torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        torch.tensor(findings, dtype=torch.int64),
        torch.tensor(scores, dtype=torch.float64),
    )


def random_films():
    torch.manual_seed(0)
    return torch.randint(256, (2, 1, 64, 64), dtype=torch.uint8)


def test_grad_cam_equals_its_definition_by_gradients():
    films = random_films()
    network = build_network(tiny_model("chexnet").network, 3).eval()
    logits, features = network(films)
    maps = grad_cam(features, network.head.weight)
    assert maps.any()
    for finding in range(3):
        (gradient,) = torch.autograd.grad(logits[:, finding].sum(), features, retain_graph=True)
        expected = (gradient.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1).relu()
        expected = (expected / expected.amax(dim=(1, 2), keepdim=True)).nan_to_num()
        torch.testing.assert_close(maps[:, finding], expected, atol=1e-4, rtol=0)


def test_each_hot_region_is_a_box_scored_by_probability_times_peak():
    maps = torch.zeros(2, 16, 16)
    maps[0, 2:4, 5:9], maps[0, 10:12, 0:2], maps[0, 14, 14] = 1, 0.8, 0.5
    (detections,) = boxes_from_maps(maps[None], torch.tensor([[0.5, 0.9]]), size=16, cuts=0.6)
    assert detections.boxes.tolist() == [[5, 2, 9, 4], [0, 10, 2, 12]]
    assert detections.scores.tolist() == pytest.approx([0.5, 0.4])
    assert detections.findings.tolist() == [0, 0]


@pytest.mark.parametrize(("cells", "size"), [(3, 96), (12, 96), (16, 512)])
def test_the_boxes_are_those_of_the_whole_enlarged_map(cells, size):
    torch.manual_seed(0)
    maps, cuts = torch.randn(4, 3, cells, cells).relu(), [0.3, 0.6, 0.8]
    maps[1] = 0
    scores = torch.rand(4, 3, dtype=torch.float64)

    def rows(film):
        table = torch.column_stack([film.findings, film.boxes, film.scores])
        return {tuple(row) for row in table.round(decimals=4).tolist()}

    ours = list(map(rows, boxes_from_maps(maps, scores, size, cuts)))
    plain = [rows(plain_boxes(*film, size, cuts)) for film in zip(maps, scores, strict=True)]
    # Two regions that touch only at a pixel's corner are one in the plain way, and two in ours.
    same = sum(len(fast & slow) for fast, slow in zip(ours, plain, strict=True))
    assert same >= 0.95 * max(sum(map(len, ours)), sum(map(len, plain))) > 0
    assert not ours[1]


def test_each_findings_cut_is_the_one_that_fits_its_lesions(films):
    cohort, size = films.cohort, 64
    pixels = np.arange(size) + 0.5
    maps = np.zeros((len(films), 3, size, size), np.float16)
    lesions = cohort.boxes.merge(cohort.images.reset_index(names="row"))
    for column, (finding, edge) in enumerate({"cardiomegaly": 0.3, "effusion": 0.8}.items()):
        for box in lesions[lesions["finding"] == finding].itertuples():
            spans = (box.x_min, box.x_max, box.width), (box.y_min, box.y_max, box.height)
            x, y = (abs(2 * pixels * side / size - a - b) / (b - a) for a, b, side in spans)
            # It falls from 1 at the lesion's centre to `edge` at its outline.
            maps[box.row, column] = (1 - (1 - edge) * np.maximum(x, y[:, None])).clip(0)
    cuts = tune_cuts(cohort, maps, ["cardiomegaly", "effusion", "fracture"], size)
    assert cuts == pytest.approx([0.3, 0.8, 0.6], abs=0.051)


def test_a_finer_map_has_the_same_weights_and_a_bundles_cuts_are_used():
    coarse = tiny_model("chexnet").network
    fine = coarse.model_copy(update={"map_stride": 8, "box_cut": [0.01, 0.99]})
    network = build_network(fine, 2).eval()
    network.load_state_dict(build_network(coarse, 2).state_dict())
    network.head.weight.data.fill_(1)
    output = network.read(random_films(), localise=True)
    assert output.heat_maps.shape == (2, 2, 8, 8)
    film = output.detections[0]
    areas = (film.boxes[:, 2:] - film.boxes[:, :2]).prod(dim=1)
    assert areas[film.findings == 0].max() > 10 * areas[film.findings == 1].max()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "densenet121", "map_stride": 8}, "cannot give a finer map"),
        ({"box_cut": [0.5, 0.5, 0.5]}, "box_cut has 3 cuts for 2 findings"),
    ],
)
def test_a_map_or_cuts_that_cannot_be_had_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build_network(tiny_model("chexnet").network.model_copy(update=settings), 2)


def test_an_unknown_label_teaches_nothing():
    films = random_films()
    network = build_network(tiny_model("chexnet").network, 2)
    target = Target(torch.tensor([1, torch.nan]), torch.empty(0, 4), torch.empty(0, dtype=int))
    network.losses(films, [target, target])["classification"].backward()
    assert (network.head.bias.grad != 0).tolist() == [True, False]
