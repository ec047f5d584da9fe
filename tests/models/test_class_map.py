"""The class map, in the classifier that is built on it and in the detector."""

import pytest
import torch

from cxrgate.models.class_map import pointing_loss, pooled_logits
from cxrgate.models.network import Target
from cxrgate.models.network_model import build_network
from tests.support import DETECTORS, tiny_model

# In the upper right of a film of 64 pixels, around the cell in row 1 and column 6 of 8.
BOX = [44.0, 4, 60, 20]


def target(labels, boxed=()):
    boxes = torch.tensor([BOX] * len(boxed)).reshape(-1, 4)
    return Target(torch.tensor(labels).float(), boxes, torch.tensor(boxed, dtype=torch.int64))


def test_one_hot_cell_makes_a_film_positive_and_a_flat_map_keeps_its_level():
    cells = torch.full((1, 2, 8, 8), -5.0)
    cells[0, 0, 3, 3] = 10
    hot, flat = pooled_logits(cells)[0].tolist()
    assert (hot > 5, flat) == (True, pytest.approx(-5))


def test_a_box_draws_its_own_findings_heat_to_its_centre_and_leaves_the_level_alone():
    cells = torch.zeros(2, 2, 8, 8, requires_grad=True)
    pointing_loss(cells, [target([1, 0]), target([1, 1], boxed=[1])], 64).backward()
    assert divmod(int(cells.grad[1, 1].argmin()), 8) == (1, 6)
    assert cells.grad[1, 1].sum().abs() < 1e-6
    assert cells.grad.flatten(2).any(dim=2).tolist() == [[False, False], [False, True]]


def test_a_batch_without_boxes_has_no_pointing_loss():
    assert pointing_loss(torch.rand(1, 2, 8, 8), [target([1, 0])], 64) == 0


def test_the_classifier_learns_to_point_at_a_spot_wherever_it_is():
    torch.manual_seed(0)
    network = build_network(tiny_model("fpn").network, 1)

    def batch():
        films, corners = torch.randint(60, (8, 1, 64, 64)).byte(), torch.randint(48, (8, 2))
        for film, (x, y) in zip(films, corners, strict=True):
            film[:, y : y + 16, x : x + 16] = 220
        return films, torch.cat([corners, corners + 16], dim=1).float()

    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(20):
        films, boxes = batch()
        targets = [Target(torch.ones(1), box[None], torch.tensor([0])) for box in boxes]
        optimiser.zero_grad()
        sum(network.losses(films, targets).values()).backward()
        optimiser.step()
    films, boxes = batch()
    cells = network.read(films, localise=True).heat_maps.flatten(1).argmax(dim=1)
    points = 8 * torch.column_stack([cells % 8, cells // 8]) + 4
    assert ((boxes[:, :2] <= points) & (points <= boxes[:, 2:])).all()


@pytest.mark.parametrize("kind", DETECTORS)
def test_the_detector_adds_the_map_at_each_regions_centre_to_its_logits(kind):
    config = tiny_model(kind).network.model_copy(update={"class_map": True})
    detector = build_network(config, 2).eval()
    films = torch.randint(256, (1, 1, 64, 64), dtype=torch.uint8)
    seen, regions = detector(films), [torch.tensor([BOX, [4, 44, 20, 60]])]
    cells = torch.zeros_like(seen.cells)
    (cold,), _ = detector._read_regions(seen._replace(cells=cells), regions)
    cells[0, 1, 1, 6] = 3
    (hot,), _ = detector._read_regions(seen._replace(cells=cells), regions)
    torch.testing.assert_close(hot - cold, torch.tensor([[0, 3.0], [0, 0]]))
    assert {"map_labels", "pointing"} < detector.losses(films, [target([1, 0], [0])]).keys()
    scores = detector.read(films, localise=True).scores
    torch.testing.assert_close(scores, pooled_logits(seen.cells).double().sigmoid())
