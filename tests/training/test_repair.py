"""Nuisances, the consistency loss, and balancing by a confounder."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.transforms.v2.functional import adjust_sharpness

from cxrgate.errors import InputError
from cxrgate.models.network import Network
from cxrgate.models.network_model import build_network
from cxrgate.models.recipe import Nuisance, Repair
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.repair import Nuisances, RepairedLosses
from cxrgate.training.sampling import MOST_REWEIGHTING, balanced
from tests.support import CPU, FINDINGS, KINDS, tiny_model

EVERY_KIND = get_args(Nuisance)


@pytest.fixture(scope="module")
def batch(films):
    recipe = tiny_model("chexnet", batch_size=8).recipe
    batches = TrainingBatches(films, FINDINGS, recipe, 0, boxes=True)
    pixels, changes, targets = batches[0]
    return batches.augmenter.apply(pixels, changes), targets.by_film()


def untrained(kind):
    torch.manual_seed(0)
    return build_network(tiny_model(kind).network, len(FINDINGS))


def with_marker(grey):
    grey[..., 2:6, 54:60] = 1
    return grey


def with_drain(grey):
    grey[..., 16:40, 20] = 1
    return grey


SPOILERS = {
    "surround": with_marker,
    "objects": with_drain,
    "texture": lambda grey: adjust_sharpness(grey, 3),
    "tone": lambda grey: 0.7 * grey + 0.2,
}


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_an_exchange_takes_a_films_own_nuisance_off_and_puts_the_donors_on(batch, kind):
    clean = batch[0][:1] / 255
    spoilt = SPOILERS[kind](clean.clone())
    films = (255 * torch.cat([clean, spoilt])).round().byte()
    nuisances = Nuisances(films, [kind])

    def difference(pair):
        return pair.float().diff(dim=0)[..., 4:-4, 4:-4].norm()

    for donor in (0, 1):
        assert difference(nuisances(films, [donor, donor])) < 0.4 * difference(films)
    assert difference(nuisances(films[[0, 0]], [0, 1])) > 0.7 * difference(films)


def test_a_lesion_stays_with_its_film(films):
    pixels = torch.from_numpy(films.pixels(range(len(films))))[:, None]
    changed = Nuisances(pixels, EVERY_KIND)(pixels, range(1, len(films) + 1))
    boxes = films.cohort.boxes.merge(films.cohort.images.reset_index(names="row"))
    contrasts = []
    for nodule in boxes[boxes["finding"] == "nodule"].itertuples():
        x = int((nodule.x_min + nodule.x_max) / 2 / nodule.width * films.size)
        y = int((nodule.y_min + nodule.y_max) / 2 / nodule.height * films.size)
        around = torch.stack([pixels, changed])[:, nodule.row, 0, y - 4 : y + 5, x - 4 : x + 5]
        contrasts.append(around[:, 4, 4] - around.flatten(1).float().quantile(0.25, dim=1))
    before, after = torch.stack(contrasts).median(dim=0).values
    assert after > 0.6 * before > 10


def test_a_films_nuisances_follow_from_its_seed_whatever_shares_its_batch(batch):
    films, seeds = batch[0], list(range(8))
    nuisances = Nuisances(films, EVERY_KIND)
    whole = nuisances(films, seeds)
    with torch.autocast("cpu", torch.bfloat16):
        one_ranks = nuisances(films[1::2], seeds[1::2])
    torch.testing.assert_close(one_ranks, whole[1::2], rtol=0, atol=1)
    assert not nuisances(films, seeds[::-1]).equal(whole)


def test_nuisances_read_nothing_back_from_the_device(batch):
    # A tensor on this device has no values, so to ask for one is an error.
    films = batch[0].to("meta")
    lots = torch.arange(8, device="meta")
    assert Nuisances(films, EVERY_KIND)._exchanged(films / 255, lots).shape == films.shape


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_twin_that_differs_leaves_a_gap_and_the_gap_teaches_the_backbone(films, batch, kind):
    (pixels, targets), network = batch, untrained(kind)
    twins = pixels.clone()
    twins[0, :, :20, :20] = 255
    _, gaps = network.paired_losses(torch.cat([pixels, twins]), targets)
    assert gaps.shape == (8, len(FINDINGS))
    assert gaps[1:].abs().max() < 1e-5 < gaps[0].abs().max()

    losses = RepairedLosses(Repair(nuisances=True), films, 0, CPU)(network, *batch, torch.clone)
    assert losses.keys() == {*network.losses(*batch), "consistency"}
    losses["consistency"].backward()
    assert next(network.backbone.parameters()).grad.any()


def test_a_network_that_knows_nothing_of_repair_gets_the_same_losses(batch):
    (films, targets), network = batch, untrained("chexnet").eval()
    pairs = torch.cat([films.flip(-1), films])
    torch.testing.assert_close(
        Network.paired_losses(network, pairs, targets),
        network.paired_losses(pairs, targets),
        check_dtype=False,
        rtol=1e-4,
        atol=1e-5,
    )


def test_without_nuisances_the_losses_are_the_networks_own(films, batch):
    network, losses = untrained("chexnet"), RepairedLosses(Repair(balance=["sex"]), films, 0, CPU)
    assert losses(network, *batch, torch.clone) == network.losses(*batch)


def ward(films=4000):
    """One finding goes with the view and the other with age, and some of each are unknown."""
    random = np.random.default_rng(0)
    view, age = random.choice(["AP", "pa", "PA", ""], films), random.integers(20, 90, films)
    chances = np.column_stack([np.where(view == "AP", 0.6, 0.1), age / 200])
    labels = (random.random((films, 2)) < chances).astype(np.float32)
    labels[::7, 0] = np.nan
    return pd.DataFrame({"view": view, "age": age.astype(str)}), labels


def test_balance_makes_every_finding_as_common_in_every_group_of_every_column():
    images, labels = ward()
    weights = balanced(np.ones(len(images)), images, labels, ["a", "b"], ["view", "age"])
    views, old = images["view"].str.upper(), images["age"].astype(int) >= 60
    for label in labels.T:
        for groups in [(views == "AP", views == "PA"), (old, ~old)]:
            known = [group & ~np.isnan(label) for group in groups]
            first, second = (np.average(label[group], weights=weights[group]) for group in known)
            assert first == pytest.approx(second, abs=0.01)
            assert first == pytest.approx(np.nanmean(label), abs=0.05)


def test_a_balanced_run_shows_the_rare_pairings_more_often(films):
    ill = films.cohort.truth.query("finding == 'effusion'")["label"].to_numpy(bool)
    # Nine films in ten have a drain exactly if they have an effusion.
    drain = ill != (np.arange(len(films)) % 10 == 0)
    cohort = type(films.cohort)(films.cohort.images.assign(drain=drain), *films.cohort.tables[1:])
    drained = type(films)(cohort, films.store, films.size)

    def correlation(**repair):
        recipe = tiny_model("chexnet", epochs=50, repair=repair).recipe
        shown = TrainingBatches(drained, ["effusion"], recipe, 0, boxes=False)._order
        return np.corrcoef(ill[shown], drain[shown])[0, 1]

    assert abs(correlation(balance=["Drain"])) < 0.05 < 0.7 < correlation()


def test_a_lone_exception_is_not_shown_without_limit_and_the_shortfall_is_told(caplog):
    labels = np.repeat(np.float32([1, 0]), 200)[:, None]
    drain = labels[:, 0].copy()
    drain[[0, -1]] = 0, 1
    weights = balanced(np.ones(400), pd.DataFrame({"drain": drain}), labels, ["mass"], ["drain"])
    assert weights.max() == MOST_REWEIGHTING
    assert "too few films go against the trend to balance mass by drain" in caplog.text


def test_a_column_that_cannot_be_balanced_by_is_refused(caplog):
    images, labels = ward(400)
    images["copy"] = labels[:, 1]
    repeats = np.ones(len(images))
    with pytest.raises(InputError, match=r'no column "veiw"\. Did you mean "view"'):
        balanced(repeats, images, labels, ["a", "b"], ["veiw"])
    with pytest.raises(InputError, match="Only other data can"):
        balanced(repeats, images, labels[:, 1:], ["b"], ["copy"])
    balanced(repeats, images, labels, ["a", "b"], ["copy"])
    assert "b cannot be balanced" in caplog.text
