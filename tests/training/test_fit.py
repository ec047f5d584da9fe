import pytest
import torch

from cxrgate.metrics.thresholds import mean_figures
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.predict import predict_dataset
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.module import SCHEDULES
from tests.support import CPU, DETECTORS, FINDINGS, KINDS, tiny_model


def train(config, films):
    return fit(config, films, FINDINGS, 0, Run("m", CPU))


@pytest.mark.parametrize(
    ("kind", "metric", "floor"),
    [("chexnet", "auc", 0.8), *((kind, "wafroc", 0.3) for kind in DETECTORS)],
)
def test_a_model_learns_the_phantoms_and_keeps_its_best_checkpoint(films, kind, metric, floor):
    fitted = train(tiny_model(kind, epochs=30, learning_rate=0.004, validations=3), films)
    validated = [point.figures.get(f"validation/{metric}", 0) for point in fitted.curves]
    # The films are not square, so this also holds the boxes to source pixels.
    validation = films.in_splits("validation")
    predictions = predict_dataset(
        NetworkModel(fitted.network, FINDINGS, localise=False), validation
    ).predictions
    assert mean_figures(validation.cohort, predictions, FINDINGS)[metric] == max(validated) > floor


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_seed_gives_the_same_weights(films, kind):
    first, second = (train(tiny_model(kind), films).network.state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_divergence_is_raised_as_such(films, kind):
    with pytest.raises(FloatingPointError):
        train(tiny_model(kind, learning_rate=1e30), films)


def test_an_epoch_shows_every_film_once(films):
    recipe = tiny_model("chexnet", batch_size=len(films)).recipe
    pixels, *_ = TrainingBatches(films, FINDINGS, recipe, seed=0, boxes=False)[0]
    expected = films.pixels(range(len(films)))
    assert sorted(film.numpy().tobytes() for film in pixels) == sorted(map(bytes, expected))


def test_schedules_follow_their_recipes():
    assert [SCHEDULES["steps"](n / 120) for n in (69, 70, 100)] == pytest.approx([1, 0.1, 0.01])
    assert [SCHEDULES["cosine_restarts"](n) for n in (0, 0.1, 0.2)] == pytest.approx([1, 0.5, 1])
    assert [SCHEDULES["one_cycle"](n) for n in (0, 0.15, 1)] == pytest.approx([0.04, 1, 0])
