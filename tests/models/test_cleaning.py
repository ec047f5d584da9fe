"""Taking nuisances off films, in training and in prediction."""

from typing import get_args

import numpy as np
import pytest
import torch
from torchvision.transforms.v2.functional import adjust_sharpness

from cxrgate.models.cleaning import Cleaner
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.models.recipe import Nuisance
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from tests.support import CPU, FINDINGS, KINDS, tiny_model

EVERY_KIND = get_args(Nuisance)


@pytest.fixture(scope="module")
def pixels(films):
    return torch.from_numpy(films.pixels(range(len(films))))[:, None]


def painted(rows, columns, level=255):
    def paint(pixels):
        pixels[..., rows, columns] = level
        return pixels

    return paint


ROW_GAINS = 1 + 0.1 * (2 * torch.arange(64.0)[:, None]).sin()
SPOILERS = {
    "marker": ("surround", painted(slice(2, 8), slice(54, 60))),
    "border": ("surround", painted(slice(0, 5), slice(None), 0)),
    "drain": ("objects", painted(slice(16, 40), 20)),
    "pacemaker": ("objects", painted(slice(20, 26), slice(42, 48))),
    "sharpening": ("texture", lambda pixels: adjust_sharpness(pixels, 3)),
    "grid": ("texture", lambda pixels: pixels.clamp(max=245) + 10 * (torch.arange(64) % 3 == 0)),
    "banding": ("stripes", lambda pixels: (pixels * ROW_GAINS).clamp(max=255)),
    "gamma": ("tone", lambda pixels: 255 * (pixels / 255) ** 1.8),
    "exposure": ("tone", lambda pixels: 0.7 * pixels + 50),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_film_is_cleaned_to_much_the_same_with_a_nuisance_as_without(pixels, name):
    kind, spoil = SPOILERS[name]
    clean, bare = Cleaner([kind], 64), pixels[:8]
    spoilt = spoil(bare.clone()).byte()
    before, after = (
        (first.float() - second).std()
        for first, second in ((spoilt, bare), (clean(spoilt), clean(bare)))
    )
    assert after < 0.4 * before


def test_shading_takes_off_over_a_third_of_a_heel_effect(pixels):
    def right_less_left(spoilt, bare):
        left, right = (spoilt.float() - bare)[..., 8:-8, 8:-8].chunk(2, dim=-1)
        return (right - left).mean().abs()

    clean, bare = Cleaner(["shading"], 64), pixels[:8]
    heeled = (bare + (255 - bare) * torch.linspace(0, 0.4, 64)).byte()
    assert right_less_left(clean(heeled), clean(bare)) < 0.65 * right_less_left(heeled, bare)


def test_a_lesion_outlasts_the_cleaning(films, pixels):
    cleaned = Cleaner(EVERY_KIND, 64)(pixels)
    boxes = films.cohort.boxes.merge(films.cohort.images.reset_index(names="row"))
    contrasts = []
    for nodule in boxes[boxes["finding"] == "nodule"].itertuples():
        x = int((nodule.x_min + nodule.x_max) / 2 / nodule.width * films.size)
        y = int((nodule.y_min + nodule.y_max) / 2 / nodule.height * films.size)
        around = torch.stack([pixels, cleaned])[:, nodule.row, 0, y - 4 : y + 5, x - 4 : x + 5]
        contrasts.append(around[:, 4, 4] - around.flatten(1).float().quantile(0.25, dim=1))
    before, after = torch.stack(contrasts).median(dim=0).values
    assert after > 0.6 * before > 10


def test_a_film_is_cleaned_alike_in_any_batch_and_precision(pixels):
    clean = Cleaner(EVERY_KIND, 64)
    with torch.autocast("cpu", torch.bfloat16):
        some = clean(pixels[1:8:2])
    torch.testing.assert_close(some, clean(pixels[:8])[1::2], rtol=0, atol=1)


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_film_stays_blank(level):
    blank = torch.full((1, 1, 64, 64), level, dtype=torch.uint8)
    assert [len(Cleaner([kind], 64)(blank).unique()) for kind in EVERY_KIND] == [1] * 6
    # Together, each step's greatest gain multiplies the last one's rounding errors.
    assert Cleaner(EVERY_KIND, 64)(blank).float().std() < 1


def test_the_cleaning_is_the_one_that_stored_weights_were_trained_on():
    rows, columns = np.indices((64, 64))
    film = 120 + 60 * np.sin(rows / 7) * np.cos(columns / 5) + 8 * np.sin(rows * columns)
    film[20:40, 30], film[44:50, 14:20] = 255, 250
    cleaned = Cleaner(EVERY_KIND, 64)(torch.from_numpy(film).byte()[None, None])
    pinned = [85, 190, 80, 175, 108, 174, 139, 148, 122]
    assert cleaned[0, 0, 6::20, 10::20].flatten().tolist() == pytest.approx(pinned, abs=1)


def test_cleaning_reads_nothing_back_from_the_device(pixels):
    # A tensor on this device has no values, so to ask for one is an error.
    clean = Cleaner(EVERY_KIND, 64).to("meta")
    assert clean._cleaned(pixels.to("meta") / 255).shape == pixels.shape


@pytest.mark.parametrize("kind", [*KINDS, "fpn"])
def test_a_marker_cannot_move_a_repaired_models_scores(films, pixels, kind):
    def moved(**repair):
        torch.manual_seed(0)
        config = tiny_model(kind, repair=repair).fitted_to(films.cohort, FINDINGS)
        model = NetworkModel(build_network(config.network, len(FINDINGS)).eval(), FINDINGS)
        pair = torch.cat([pixels[:1], SPOILERS["marker"][1](pixels[:1].clone())])
        first, second = model.predict(pair[:, 0].numpy() / np.float32(255)).scores
        return np.abs(first - second).max()

    assert moved(nuisances=["surround"]) < 1e-8 < moved()


def test_a_marker_cannot_move_a_repaired_models_weights(films, monkeypatch):
    recipe = {"epochs": None, "steps": 2, "validations": 1, "augmentation": {"shift": 0.2}}
    config = tiny_model("chexnet", repair={"nuisances": True}, **recipe)
    config = config.fitted_to(films.cohort, FINDINGS)
    unmarked = fit(config, films, FINDINGS, 0, Run("m", CPU)).network.state_dict()
    read, mark = type(films).pixels, SPOILERS["marker"][1]
    monkeypatch.setattr(type(films), "pixels", lambda *given: mark(read(*given).copy()))
    marked = fit(config, films, FINDINGS, 0, Run("m", CPU)).network.state_dict()
    torch.testing.assert_close(marked, unmarked, rtol=0, atol=0)


def test_the_model_card_says_what_the_model_never_sees(films):
    config = tiny_model("chexnet", repair={"nuisances": ["objects"]})
    told = config.fitted_to(films.cohort, FINDINGS).network.input_description
    assert told.endswith("Before it is read, thin or metal-bright things are painted over.")
