"""Balancing the training films by a confounder."""

import numpy as np
import pandas as pd
import pytest

from cxrgate.errors import InputError
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.sampling import MOST_REWEIGHTING, balanced
from tests.support import tiny_model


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
