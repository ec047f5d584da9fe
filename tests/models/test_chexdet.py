import pytest
import torch
from torchvision.ops import box_iou

from cxrgate.errors import InputError
from cxrgate.models.chexdet.detector import BiFPN, vote_on_boxes
from cxrgate.models.chexdet.losses import (
    BatchTruth,
    bag_loss,
    best_proposals,
    box_offset_loss,
    label_regions,
    proposal_losses,
    sample,
)
from cxrgate.models.network import Detections, Target
from cxrgate.models.network_model import build_network
from tests.support import DETECTORS, changed_model, tiny_model

NAN = torch.nan
LESION = [8.0, 8, 30, 30]


def target(labels, boxed=()):
    boxes = torch.tensor([LESION] * len(boxed)).reshape(-1, 4)
    return Target(torch.tensor(labels).float(), boxes, torch.tensor(boxed, dtype=torch.int64))


@pytest.fixture(params=DETECTORS)
def detector(request):
    torch.manual_seed(0)
    return build_network(tiny_model(request.param).network, 2)


def noise():
    return torch.randint(256, (2, 1, 64, 64), dtype=torch.uint8)


def test_regions_are_background_only_for_findings_known_to_be_absent_there():
    regions = torch.tensor([LESION, [40, 40, 60, 60]])
    truth = BatchTruth.of([target([1, 1, 0, 1, NAN], boxed=[0, 1])])
    (labels,) = label_regions(box_iou(regions, truth.boxes), truth)
    expected = torch.tensor([[1, 1, 0, NAN, NAN], [0, 0, 0, NAN, NAN]])
    torch.testing.assert_close(labels, expected, equal_nan=True)


def test_normal_films_train_both_heads(detector):
    losses = detector.losses(noise(), [target([0, 0])] * 2)
    assert losses["objectness"] > 0
    assert losses["classification"] > 0
    assert losses["boxes"] == 0


def test_a_positive_without_a_box_is_not_background(detector):
    losses = detector.losses(noise(), [target([1, 0])] * 2)
    sum(losses.values()).backward()
    assert losses["objectness"] == 0
    assert (detector.classify.bias.grad != 0).tolist() == [False, True]


@pytest.mark.parametrize("kind", DETECTORS)
def test_a_films_score_is_its_top_box_even_past_the_limit_of_100(kind):
    torch.manual_seed(0)
    detector = build_network(tiny_model(kind).network, 30).eval()
    with torch.no_grad():
        detector.classify.bias[0] = -20
        output = detector.read(noise(), localise=True)
    for scores, marks in zip(output.scores, output.detections, strict=True):
        assert len(marks.scores) == 100
        assert scores.tolist() == [marks.scores[marks.findings == n].max() for n in range(30)]


def reading(detector, films, *, localise=True, **settings):
    detector.config = detector.config.model_copy(update=settings)
    with torch.no_grad():
        return detector.eval().read(films, localise=localise)


def test_polishing_the_boxes_changes_them_and_no_films_score(detector):
    films = noise()
    usual = reading(detector, films)
    for polish in {"average_flips": True}, {"average_flips": False, "suppression_iou": 0.1}:
        polished, rough = (reading(detector, films, localise=on, **polish) for on in (True, False))
        assert polished.scores.tolist() == rough.scores.tolist() == usual.scores.tolist()
        marks = [own.detections[0].scores.tolist() for own in (polished, rough, usual)]
        assert marks[0] != marks[1] == marks[2]


def test_with_flips_averaged_a_mirrored_film_gets_the_mirrored_box(detector, monkeypatch):
    torch.nn.init.normal_(detector.refine.weight, std=0.3)
    films, region = noise()[:1], torch.tensor([[10.0, 20, 30, 44]])
    mirrored_region = torch.tensor([[34.0, 20, 54, 44]])

    def top_box(films, region, **settings):
        monkeypatch.setattr(detector.engine, "propose", lambda _: [region])
        return reading(detector, films, **settings).detections[0].boxes[0].tolist()

    for average_flips in False, True:
        left, top, right, bottom = top_box(films, region, average_flips=average_flips)
        mirrored = top_box(films.flip(-1), mirrored_region)
        agree = mirrored == pytest.approx([64 - right, top, 64 - left, bottom], abs=1e-3)
        assert agree == average_flips


def test_flips_are_not_averaged_by_a_model_that_never_saw_one():
    with pytest.raises(InputError, match="Remove average_flips"):
        changed_model(tiny_model("chexdet", augmentation={"flip": False}), average_flips=True)


def test_overlapping_candidates_vote_on_a_kept_box_by_their_score_for_its_finding():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 14], [30, 30, 40, 40]])
    probabilities = torch.tensor([[0.1, 0.6], [0.9, 0.2], [0.9, 0.9]]).double()
    kept = Detections(boxes[:1], torch.tensor([1]), torch.tensor([0.6]))
    assert vote_on_boxes(kept, boxes, probabilities).boxes[0].tolist() == pytest.approx(
        [0, 0, 10, 11]
    )


def test_every_level_of_the_pyramid_hears_from_every_other():
    torch.manual_seed(0)
    inputs = [torch.randn(1, 8, side, side, requires_grad=True) for side in (16, 8, 4, 2)]
    for output in BiFPN([8] * 4, 16, layers=1)(inputs):
        gradients = torch.autograd.grad(output[0, 0, 0, 0], inputs, retain_graph=True)
        assert all(gradient.any() for gradient in gradients)


def test_image_labels_teach_a_positive_that_has_no_box(detector):
    detector.prepare(tiny_model("chexdet", image_label_weight=1).recipe, torch.zeros(2))
    detector.losses(noise(), [target([1, 0])] * 2)["image_labels"].backward()
    assert detector.classify.bias.grad.sign().tolist() == [-1, 1]


def test_a_bag_is_as_positive_as_its_best_region_and_unknown_costs_nothing():
    one_lesion = torch.tensor([[[9.0, 9], [-9, -9], [-9, -9], [20, 20]]])
    filled = torch.tensor([[True, True, True, False]])
    assert bag_loss(one_lesion, filled, torch.tensor([[1, NAN]])) < 0.001
    assert bag_loss(one_lesion, filled, torch.tensor([[0, NAN]])) == pytest.approx(9, abs=0.001)


def test_training_sees_the_proposals_that_the_engine_makes_in_prediction(detector):
    with torch.no_grad():
        pyramid = detector.eval()(noise()).pyramid
        ours = best_proposals(detector.engine.score_anchors(pyramid), detector.config)
        torch.testing.assert_close(list(ours), detector.engine.propose(pyramid), atol=1e-4, rtol=0)


def test_the_offsets_that_cost_nothing_are_those_that_the_engine_moves_a_region_by(detector):
    regions, offsets = torch.tensor([LESION]), torch.tensor([[1.0, -2, 3, -1]])
    given = regions, detector.engine.decode(regions, offsets), torch.tensor([True])
    assert box_offset_loss(offsets, *given, weights=(10, 5), beta=1) < 1e-9
    assert box_offset_loss(offsets + 2, *given, weights=(10, 5), beta=1) == pytest.approx(4 * 1.5)


def test_with_every_anchor_sampled_the_proposal_losses_are_detectron2s_own():
    from detectron2.modeling.matcher import Matcher
    from detectron2.structures import Boxes, ImageList, Instances
    from detectron2.utils.events import EventStorage

    torch.manual_seed(0)
    detector = build_network(tiny_model("chexdet").network, 2)
    config = detector.config.model_copy(update={"sampled_anchors": 10_000})
    targets = [target([1, 1], boxed=[0, 1]), target([0, 0])]
    targets[0].boxes[1] = torch.tensor([40, 21, 43.5, 60])
    pyramid = detector(noise()).pyramid
    ours = proposal_losses(detector.engine.score_anchors(pyramid), BatchTruth.of(targets), config)

    theirs = detector.engine.proposer
    theirs.anchor_matcher = Matcher([0.3, 0.7], [0, -1, 1], allow_low_quality_matches=True)
    theirs.batch_size_per_image, theirs.positive_fraction, theirs.smooth_l1_beta = (
        10_000,
        0.5,
        1 / 9,
    )
    with EventStorage():
        _, expected = theirs(
            ImageList(torch.empty(0), [(64, 64)] * 2),
            dict(zip(theirs.in_features, pyramid, strict=True)),
            [Instances((64, 64), gt_boxes=Boxes(target.boxes)) for target in targets],
        )
    torch.testing.assert_close(list(ours.values()), list(expected.values()))


def test_a_sample_takes_its_share_of_foreground_and_fills_up_with_what_background_there_is():
    draws = torch.tensor([[0.1, 0.3, 0.2, 0.9, 0.8, 0.7]] * 3)
    kinds = torch.tensor([[1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0], [1, -1, -1, -1, -1, 0]])
    chosen, filled = sample(draws, kinds == 1, kinds == 0, count=4, most_foreground=2)
    taken = [own[wanted].tolist() for own, wanted in zip(chosen, filled, strict=True)]
    assert taken == [[1, 2, 3, 4], [3, 4, 5, 1], [0, 5]]


def test_a_film_costs_the_same_alone_as_beside_one_with_more_boxes(detector):
    films, targets = noise(), [target([1, 0], boxed=[0]), target([1, 1], boxed=[0, 1, 1])]
    targets[1].seed = 1
    first, second = (detector.eval().losses(films[[n]], [targets[n]]) for n in (0, 1))
    means = {name: (first[name] + second[name]) / 2 for name in first}
    torch.testing.assert_close(detector.losses(films, targets), means)
