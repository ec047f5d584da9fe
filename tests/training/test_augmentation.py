import numpy as np
import pytest
import torch

from cxrgate.models.recipe import Augmentation
from cxrgate.training.batches import DRAWS_PER_FILM, Augmenter, StackedTargets

EVERYTHING = {"rotation_degrees": 5, "shift": 0.1, "zoom": 0.1, "intensity": 0.2}
DRAWS = np.random.default_rng(0).random((40, DRAWS_PER_FILM))


def augment(films, draws=DRAWS, box=(12.0, 20, 28, 30), **settings):
    count, augmenter = len(draws), Augmenter(Augmentation(**settings), 64)
    boxes, findings = torch.tensor([box] * count), torch.zeros(count, dtype=torch.int64)
    targets = StackedTargets(torch.ones(count, 1), boxes, findings, [1] * count, [0] * count)
    changes, targets = augmenter.plan(draws, targets)
    return augmenter.apply(films.expand(count, 1, 64, 64), changes), targets.by_film()


def noise(films):
    random = torch.Generator().manual_seed(0)
    return torch.randint(256, (films, 1, 64, 64), dtype=torch.uint8, generator=random)


@pytest.mark.parametrize("settings", [{}, {"shift": 0.1}, EVERYTHING])
def test_boxes_follow_their_pixels(settings):
    film = torch.zeros(64, 64, dtype=torch.uint8)
    film[20:30, 12:28] = 255
    for (moved,), target in zip(*augment(film, **settings), strict=True):
        rows, columns = (moved > moved.max() // 2).nonzero(as_tuple=True)
        extent = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert (target.boxes[0] - extent).abs().max() < (1.5 if "zoom" in settings else 1e-4)


def test_about_half_are_mirrored_and_nothing_else_changes_unasked():
    (film,) = noise(1)
    changed, _ = augment(film)
    mirrored = sum(result.equal(film.flip(-1)) for result in changed)
    assert 12 < mirrored == len(changed) - sum(result.equal(film) for result in changed) < 28
    assert all(result.equal(film) for result in augment(film, flip=False)[0])


def test_brightness_scales_a_film_and_contrast_scales_it_about_its_mean():
    film = torch.tensor([50, 150], dtype=torch.uint8).repeat(32)
    draws = np.full((3, DRAWS_PER_FILM), 0.5)
    draws[1, -2] = draws[2, -1] = 1
    changed, _ = augment(film, draws, intensity=0.2)
    assert changed[:, 0, 0, :2].tolist() == [[50, 150], [60, 180], [40, 160]]


def test_a_film_is_changed_alike_in_any_batch_and_under_bfloat16():
    films = noise(len(DRAWS))
    whole, _ = augment(films, **EVERYTHING)
    with torch.autocast("cpu"):
        share, _ = augment(films[1::4], DRAWS[1::4], **EVERYTHING)
    assert whole.dtype == torch.uint8
    assert share.equal(whole[1::4])


def test_a_box_pushed_off_the_film_leaves_an_unboxed_positive():
    _, targets = augment(noise(1), box=(0.0, 30, 4, 34), shift=0.2)
    lost = [len(target.boxes) == 0 for target in targets]
    assert 5 < sum(lost) < 25
    assert lost == [target.unboxed_positives.item() for target in targets]
