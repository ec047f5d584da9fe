"""Accuracy on labels, and the labels that cannot be judged."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cxrgate import InputError
from cxrgate.report.monitoring import describe, headline
from tests.monitoring.feeds import (
    MONDAY,
    WEEK,
    films_of,
    labels_of,
    shifted,
    signals,
    watched,
)


def test_labels_show_a_fall_in_accuracy_that_the_scores_hide(reference, recent, late):
    blind = recent.assign(ill=recent["ill"].mask(late, recent["ill"].to_numpy()[::-1]))
    options = {"thresholds": {"effusion": 0.15}, "reference_labels": labels_of(reference)}
    report = watched(reference, blind, labels=labels_of(blind), **options)
    assert set(report.alarms["signal"]) == {"effusion AUC", "effusion sensitivity"}
    week = recent[recent["time"] < MONDAY + WEEK]
    first = report.weeks.query("signal == 'effusion AUC'").iloc[0]
    assert first["value"] == pytest.approx(roc_auc_score(week["ill"], week["effusion"]))
    moved = signals(reference, shifted(recent, late, -2), labels=labels_of(recent), **options)
    assert "effusion sensitivity" in moved
    assert "effusion AUC" not in moved


def test_labels_from_reports_are_judged_only_against_their_own_kind(reference, recent):
    def from_reports(films, wrong=4):
        noisy = films.assign(ill=films["ill"] ^ (films.index % wrong == 0))
        return labels_of(noisy, label_source="model: rules")

    given = {"labels": from_reports(recent)}
    with pytest.raises(InputError, match="effusion by report labels: it has 0 positive"):
        watched(reference, recent, reference_labels=labels_of(reference), **given)
    baseline = {"reference_labels": from_reports(reference)}
    assert signals(reference, recent, **baseline, **given) == set()
    worse = signals(reference, recent, labels=from_reports(recent, 2), **baseline)
    assert worse == {"effusion AUC by report labels"}


def coin_toss(films, rows):
    return films.assign(ill=films["ill"].mask(rows, films["ill"].to_numpy()[::-1]))


def test_a_fall_in_accuracy_is_not_over_because_the_labels_stop(reference):
    films = films_of(5000, weeks=40)
    broken = coin_toss(films, films["time"].between(MONDAY + 2 * WEEK, MONDAY + 6 * WEEK))
    options = {"reference_labels": labels_of(reference)}
    early = labels_of(broken[broken["time"] < MONDAY + 6 * WEEK])
    report = watched(reference, films, labels=early, **options)
    (alarm,) = report.alarms.to_dict("records")
    assert (alarm["ongoing"], alarm["latest_week"]) == (True, MONDAY + 5 * WEEK)
    assert describe(alarm, report).endswith("nothing is known of it since.")
    assert report.watched["effusion AUC"] == pd.Timestamp("2025-02-16")
    (alarm,) = watched(reference, films, labels=labels_of(broken), **options).alarms.to_dict(
        "records"
    )
    assert (alarm["ongoing"], alarm["ended"]) == (False, MONDAY + 6 * WEEK)


def test_labels_that_the_reference_cannot_judge_are_refused_and_not_kept(
    reference, recent, tmp_path
):
    options = {"labels": labels_of(recent), "history": tmp_path / "films.parquet"}
    with pytest.raises(InputError, match="effusion: it has 0 positive and 0 negative"):
        watched(reference, recent, **options)
    silent_run = films_of(1500, weeks=8, seed=1)
    triaged = labels_of(silent_run[silent_run["effusion"] > 0.1])
    with pytest.raises(InputError, match="effusion: its labelled films score unlike the rest"):
        watched(silent_run, recent, reference_labels=triaged, **options)
    assert not options["history"].exists()


@pytest.mark.parametrize("is_read", ["effusion >= 0.15", "effusion < 0.15"])
def test_labels_that_the_calls_chose_are_not_judged(reference, recent, late, is_read):
    options = {"thresholds": {"effusion": 0.15}, "reference_labels": labels_of(reference)}
    chosen = late & recent.eval(is_read)
    report = watched(reference, recent, labels=labels_of(recent[~late | chosen]), **options)
    assert (headline(report), report.all_clear) == ("Labels not judged", False)
    assert report.labels_set_aside == (chosen & (recent["time"] < report.period.end)).sum()
    assert report.watched["effusion AUC"] == pd.Timestamp("2025-02-16")


def test_a_sample_that_is_random_or_has_weights_is_judged(reference, recent):
    options = {"thresholds": {"effusion": 0.15}, "reference_labels": labels_of(reference)}
    is_drawn, is_called = recent.index % 3 == 0, recent["effusion"] >= 0.15
    assert watched(reference, recent, labels=labels_of(recent[is_drawn]), **options).all_clear

    def sampled(films):
        return labels_of(films, weight=np.where(is_called, 1, 3))[is_drawn | is_called]

    assert watched(reference, recent, labels=sampled(recent), **options).all_clear
    assert not watched(
        reference, recent, labels=sampled(recent).drop(columns="weight"), **options
    ).all_clear
    tossed = sampled(coin_toss(recent, recent.index >= 0))
    assert "effusion AUC" in signals(reference, recent, labels=tossed, **options)
    with pytest.raises(InputError, match="is not above 0"):
        watched(reference, recent, labels=labels_of(recent, weight=0), **options)
