"""The calendar: wrong dates, silences and starved feeds."""

import numpy as np
import pandas as pd
import pytest

from cxrgate.report.monitoring import headline, incidents
from tests.monitoring.feeds import (
    MONDAY,
    WEEK,
    films_of,
    shifted,
    signals,
    watched,
)

DAY = WEEK / 7


@pytest.mark.parametrize("weekday", range(7))
def test_a_dead_feed_is_an_alarm_within_a_week(reference, recent, weekday):
    died = MONDAY + 6 * WEEK + (weekday + 0.5) * DAY
    dead = recent[recent["time"] < died]
    alarms = watched(reference, dead, until=dead["time"].max() + WEEK).alarms.set_index("signal")
    silence = alarms.loc["days without a film"]
    assert (silence["since"], silence["ongoing"]) == (died.ceil("D"), True)


def test_the_last_week_before_a_silence_is_judged(reference, recent):
    last_week = recent["time"] >= MONDAY + 11 * WEEK
    zeros = recent.assign(effusion=recent["effusion"].mask(last_week, 0))
    assert "effusion score" not in signals(reference, zeros)
    assert "effusion score" in signals(reference, zeros, until="2025-03-30")
    assert "effusion score" not in signals(reference, zeros, until="2025-03-29")


def test_a_silence_that_ended_stays_until_since_leaves_it_behind(reference, recent):
    gap = recent[~recent["time"].between(MONDAY + 4 * WEEK, MONDAY + 6 * WEEK)]
    report = watched(reference, gap)
    assert headline(report) == "4 alarms, none ongoing"
    assert set(report.alarms["ended"]) == {MONDAY + 6 * WEEK}
    assert len(incidents(report)) == 1
    assert watched(reference, gap, since="2025-02-17").all_clear
    assert "days without a film" in signals(reference, gap, since="2025-06-02", until="2025-06-03")


def test_weekends_a_long_holiday_and_a_weekly_clinic_are_no_alarm(reference, recent):
    day = (recent["time"] - MONDAY) // DAY
    assert watched(reference, recent[(day % 7 < 5) & ~day.between(45, 49)]).all_clear
    assert watched(reference, recent[(day // 7 != 6) | (recent.index % 4 == 0)]).all_clear
    weekly = recent.assign(time=MONDAY + day // 7 * WEEK)
    assert watched(reference, weekly).all_clear
    assert "days without a film" in signals(reference, weekly[day // 7 != 5])


@pytest.mark.parametrize(("kept", "weeks"), [(50, 1), (5, 2), (2, 4)])
def test_a_starved_feed_is_an_alarm(reference, recent, late, kept, weeks):
    report = watched(reference, recent[~late | (recent.index % kept == 0)], until="2025-03-30")
    alarm = report.alarms.set_index("signal").loc["film count"]
    assert (alarm["since"], alarm["time"]) == (MONDAY + 6 * WEEK, MONDAY + (6 + weeks) * WEEK)
    assert (alarm["direction"], alarm["ongoing"]) == ("fall", True)
    assert alarm["reference"] == pytest.approx(200, rel=0.1)


def test_a_slow_decline_does_not_become_usual(reference):
    films = films_of(8000, weeks=40)
    share = 0.97 ** ((films["time"] - MONDAY) / WEEK)
    assert "film count" in signals(reference, films[np.random.default_rng(0).random(8000) < share])


def test_a_silent_run_says_what_is_usual_from_the_start(recent):
    silent_run = films_of(1600, weeks=8, seed=1)
    silent_run["time"] -= 8 * WEEK
    assert "film count" in signals(silent_run, recent[::20])


def test_a_small_site_that_stops_is_named_though_the_reference_has_no_sites(
    reference, recent, late
):
    sites = recent.assign(site=np.where(recent.index % 6 == 0, "Clinic", "Main"))
    report = watched(reference.drop(columns="site"), sites[~late | (sites["site"] == "Main")])
    (alarm,) = report.alarms.to_dict("records")
    assert (alarm["signal"], alarm["where"]) == ("film count, site: Clinic", "site: Clinic")
    assert (alarm["since"], alarm["latest"]) == (MONDAY + 6 * WEEK, 0)


@pytest.mark.parametrize(
    ("wrong", "films"),
    [
        *((time, 3) for time in ("", "NULL", "14:05", "211503.25", "00000000", "9999-99-99")),
        *((time, 3) for time in ("2019-05-06", "2025-11-03", "2162-03-04 10:00", "9999-12-31")),
        *((time, 300) for time in ("0001-01-01 00:00:00", "1970-01-01", "2000-01-01")),
    ],
)
def test_a_dummy_missing_or_future_date_spoils_nothing(reference, recent, late, wrong, films):
    risen = shifted(recent, late)
    misdated = [risen[films:], risen[:films].assign(time=wrong)]
    report = watched(reference, misdated)
    assert report.undated == films
    pd.testing.assert_frame_equal(report.alarms, watched(reference, risen[films:]).alarms)


def test_a_feed_of_which_many_films_have_no_date_is_not_all_clear(reference, recent):
    report = watched(reference, recent.assign(time=recent["time"].mask(recent.index % 3 == 0)))
    assert (headline(report), report.all_clear) == ("Many films not judged", False)


def test_a_film_that_comes_again_with_its_true_date_is_judged(reference, recent):
    assert watched(reference, [recent.assign(time="1900-01-01"), recent]).undated == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda films: films.assign(time=films["time"].max()),
        lambda films: films.assign(time=""),
        lambda films: films.sort_values("time")[:400:40],
    ],
)
def test_a_feed_that_cannot_be_judged_is_not_all_clear(reference, recent, change):
    report = watched(reference, change(recent.assign(effusion=0.0)))
    assert (headline(report), report.all_clear) == ("Nothing judged yet", False)
