"""What the settings beyond the paper's do."""

import numpy as np
import pytest
import torch
from torch import nn

from cxrgate.datasets.split import with_box_fraction, with_training_fraction
from cxrgate.errors import InputError
from cxrgate.models.config import ModelConfig
from cxrgate.models.network_model import build_network
from cxrgate.runtime.hardware import seeded
from cxrgate.study.config import StudyConfig
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.module import WeightAverage
from tests.support import CPU, FINDINGS, ROOT, tiny_model


def test_a_box_fraction_keeps_every_label_and_the_boxes_that_a_fraction_would(films):
    sparse, few = (thin(films.cohort, 0.3) for thin in (with_box_fraction, with_training_fraction))
    assert sparse.truth.equals(films.cohort.truth)
    assert sparse.boxes.equals(few.boxes)
    assert 0 < len(sparse.in_splits("train").boxes) < len(films.cohort.in_splits("train").boxes) / 2


def test_class_balance_repeats_the_few_boxed_films(films):
    sparse = type(films)(with_box_fraction(films.cohort, 0.2), films.store, films.size)

    def share_boxed(balance):
        recipe = tiny_model("chexdet", epochs=20, class_balance=balance).recipe
        batches = TrainingBatches(sparse.in_splits("train"), FINDINGS, recipe, 0, boxes=True)
        steps = range(len(batches))
        return np.mean([count > 0 for step in steps for count in batches[step][2].box_counts])

    assert share_boxed(0.5) > 1.5 * share_boxed(0) > 0


def test_fitted_anchors_span_the_training_boxes_and_ignore_the_others(films):
    config = tiny_model("chexdet", fit_anchors=True)
    anchors = config.fitted_to(films.cohort, FINDINGS).network.anchors
    assert anchors == config.fitted_to(films.cohort.in_splits("train"), FINDINGS).network.anchors
    # The smallest are the phantoms' nodules, and the largest their wide hearts.
    assert 0.06 < anchors[0].sides[0] < 0.1
    assert 0.3 < anchors[-1].sides[-1] < 0.5
    assert max(anchors[-1].aspects) < 1


def test_anchors_are_not_fitted_to_no_boxes(films):
    with pytest.raises(InputError, match="0 boxes, too few"):
        tiny_model("chexdet", fit_anchors=True).fitted_to(films.cohort, ["fracture"])


def test_the_average_is_swapped_in_and_the_live_weights_come_back():
    layer = nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(0)
    average = WeightAverage(layer, decay=0.75)
    layer.weight.fill_(4)
    average.update(step=1000)
    with average.applied():
        assert layer.weight.item() == 1
    assert layer.weight.item() == 4


def test_the_average_follows_weights_that_move_in_memory_as_a_gpus_lstms_do():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    average = WeightAverage(layer, decay=0.75)
    layer.weight.data = layer.weight.data + 4
    average.update(step=1000)
    with average.applied():
        assert layer.weight.item() == 1


def test_what_a_recipe_freezes_stays_and_the_rest_learns(films):
    config = tiny_model("chexdet", freeze_stem=True, freeze_norms=True)
    with seeded(0, CPU):
        before = build_network(config.network, len(FINDINGS)).backbone.state_dict()
    after = fit(config, films, FINDINGS, 0, Run("m", CPU)).network.backbone.state_dict()
    changed = {name for name in before if not before[name].equal(after[name])}
    assert {name.split(".")[0] for name in changed} == {"layer2", "layer3", "layer4"}
    assert not any("running" in name for name in changed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box_fraction": 0.2}, "box_fraction belongs to a model that learns from boxes"),
        ({"recipe": {"epochs": 1, "image_label_weight": 1}}, '"image_label_weight" is not a'),
        ({"film_context": True}, '"film_context" is not a setting'),
        ({"proposals": 9}, '"proposals" is not a setting'),
        ({"recipe": {"epochs": 1, "steps": 5}}, "either epochs or steps"),
        ({"recipe": {}}, "either epochs or steps"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        ModelConfig.parse(tiny_model("chexnet").model_dump() | change, origin="m")


@pytest.mark.parametrize("model", ["chexnet_100", "chexdet_100"])
def test_the_papers_full_size_recipe_takes_real_steps(films, model):
    paper = StudyConfig.load(ROOT / "pipelines/paper/params.yaml").models[model]
    # Two films a step, since 48 at 512 px would need some 30 GB on a CPU.
    recipe = {"epochs": None, "steps": 2, "batch_size": 2, "validations": 1, "precision": "fp32"}
    config = paper.model_copy(
        update={"pretrained": False, "recipe": paper.recipe.model_copy(update=recipe)}
    )
    cohort = films.cohort
    ill = cohort.images["image_id"].isin(cohort.boxes.query("finding == 'nodule'")["image_id"])
    few = cohort.subset(cohort.images.groupby(["split", ill])["image_id"].head(1))
    large = type(films).packed(few, films.store, config.network.size)

    with seeded(0, CPU):
        before = next(build_network(config.network, 1).parameters())
    fitted = fit(config, large, ["nodule"], 0, Run("m", CPU))
    assert large.size == {"chexnet_100": 512, "chexdet_100": 768}[model]
    assert fitted.step == 2
    assert 0 < torch.dist(before, next(fitted.network.parameters())) < before.norm() / 2
