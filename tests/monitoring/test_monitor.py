"""What the monitor reads, and what it makes of changes in synthetic scores."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from cxrgate import InputError, monitor
from cxrgate.monitoring import scan
from cxrgate.monitoring.films import age_bands
from cxrgate.report.monitoring import headline, incidents
from tests.monitoring.feeds import (
    FINDINGS,
    MONDAY,
    WEEK,
    films_of,
    labels_of,
    shifted,
    signals,
    watched,
)
from tests.report.browser import read_on_both_screens
from tests.support import cxrgate


def test_an_alarm_says_what_moved_since_when_and_where(reference, recent, late):
    assert signals(reference, recent) == set()
    report = watched(reference, shifted(recent, late & (recent["site"] == "South"), 2))
    alarm = report.alarms.set_index("signal").loc["effusion score"]
    assert (alarm["since"], alarm["where"]) == (MONDAY + 6 * WEEK, "site: South")
    assert alarm["since"] < alarm["time"] < alarm["since"] + WEEK
    assert alarm["recent"] > alarm["reference"]
    assert alarm["ongoing"]
    assert not report.alarms["signal"].str.contains("nodule").any()


@pytest.mark.parametrize(
    ("change", "signal"),
    [
        ({"view": "a.p."}, "view: AP"),
        ({"site": "East"}, "site: any other"),
        ({"effusion": np.nan, "nodule": np.nan}, "refusals"),
    ],
)
def test_a_change_in_the_films_alarms_alone(reference, recent, late, change, signal):
    rows = late & (recent.index % 3 == 0)
    changed = recent.assign(**{name: recent[name].mask(rows, to) for name, to in change.items()})
    assert signals(reference, changed) == {signal}


def test_scores_that_collapse_to_their_mean_alarm_by_their_calls(reference, recent):
    flat = recent.assign(effusion=special.expit(special.logit(reference["effusion"]).mean()))
    assert signals(reference, flat) == {"effusion high scores"}
    assert signals(reference, flat, thresholds={"Effusion": 0.2}) == {"effusion calls"}


def test_a_vendors_scores_need_not_be_probabilities(reference, recent, late):
    def in_points(films):
        return films.assign(effusion=(100 * films["effusion"]).round())

    assert signals(in_points(reference), in_points(recent)) == set()
    assert "effusion score" in signals(in_points(reference), in_points(shifted(recent, late)))


@pytest.mark.parametrize("reference_weeks", [None, 12])
def test_returning_patients_do_not_count_as_new_evidence(reference_weeks):
    before = films_of(200, weeks=reference_weeks, films_each=30)
    after = films_of(300, weeks=12, films_each=30)
    assert signals(before, after) == set()
    as_strangers = [films.drop(columns="patient_id") for films in (before, after)]
    assert "have no patient_id" in (report := watched(*as_strangers)).notes[0]
    assert not report.alarms.empty


def test_an_earlier_run_gives_just_the_alarms_up_to_its_last_whole_week(reference, recent, late):
    drifting = shifted(recent, late, 0.45)
    whole = watched(reference, drifting).alarms.drop(
        columns=["ongoing", "ended", "latest", "latest_week"]
    )
    assert not whole.empty
    for days in (3, 45, 52, 59, 66):
        now = MONDAY + pd.Timedelta(days=days)
        part = watched(reference, drifting[drifting["time"] < now]).alarms
        due = whole[whole["time"] < MONDAY + days // 7 * WEEK]
        pd.testing.assert_frame_equal(part[whole.columns], due)


def test_a_mended_fault_is_left_behind_with_since(reference, recent, late):
    mended = shifted(recent, ~late)
    assert "effusion score" in signals(reference, mended)
    friday = MONDAY + pd.Timedelta(weeks=5, days=4)
    report = watched(reference, mended, since=friday.date())
    assert report.alarms.empty
    assert report.period.since == MONDAY + 6 * WEEK
    assert report.films + report.waiting == late.sum()


def test_a_since_that_leaves_no_week_is_not_called_no_alarm(reference, recent, late):
    report = watched(reference, shifted(recent, late), since="2026-01-05")
    assert (headline(report), report.films) == ("Nothing judged yet", 0)


def test_exports_that_reuse_their_file_names_lose_no_film(reference, recent, late):
    drifting = shifted(recent, late).drop(columns="patient_id")
    exports = [films.reset_index(drop=True) for _, films in drifting.groupby(late)]
    exports = [films.assign(image_id="IM" + films.index.astype(str)) for films in exports]
    report = watched(reference, [*exports, exports[0]])
    assert report.films + report.waiting == len(recent)
    assert "effusion score" in set(report.alarms["signal"])


def test_a_film_that_is_tried_again_on_another_day_is_one_film(reference, recent):
    failed = recent.assign(effusion=np.nan, nodule=np.nan, reason="timeout")
    report = watched(reference, [failed.assign(time=recent["time"] - WEEK / 7), recent])
    assert (report.films + report.waiting, len(report.alarms)) == (len(recent), 0)


def test_routine_files_are_no_refusals_unless_nothing_else_comes(reference, recent, late):
    def set_aside(rows):
        unscored = {name: recent[name].mask(rows) for name in FINDINGS}
        return watched(reference, recent.assign(**unscored, reason=np.where(rows, "lateral", "")))

    report = set_aside(recent.index % 2 == 0)
    assert report.alarms.empty
    assert "1,200 laterals and other routine files were not counted as refusals." in report.notes
    assert set(set_aside(late).alarms["signal"]) == {"refusals"}


def test_a_tag_that_stops_coming_is_noted(reference, recent, late):
    report = watched(reference, [recent[~late], recent[late].rename(columns={"view": "x"})])
    assert "Not watched from 2025-02-17 on, as no film says anything of them: view." in report.notes


@pytest.mark.parametrize("form", ["%Y%m%d%H%M%S", "%Y%m%d%H%M%S.%f", "%Y%m%d", "%Y-%m-%d %H:%M"])
def test_offsets_from_utc_are_dropped_though_the_clocks_change(reference, recent, late, form):
    spelled = recent["time"].dt.strftime(form) + np.where(late, "+0200", "+0100")
    weeks = watched(reference, recent.assign(time=spelled)).weeks
    pd.testing.assert_frame_equal(weeks, watched(reference, recent).weeks)


def test_the_test_of_shares_is_scipys_g_test():
    window, before = scan.Moments(*np.r_[9 / 40, 0, 40]), scan.Moments(*np.r_[12 / 1000, 0, 1000])
    expected = stats.chi2_contingency([[9, 31], [12, 988]], lambda_="log-likelihood").statistic
    assert scan._shares_z(window, before) ** 2 == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda films: films.drop(columns="time"), {}, 'no column "time"'),
        (lambda films: films.assign(time="01/02/2026"), {}, "Write the year first"),
        (lambda films: films.assign(time=3), {}, "Write the year first"),
        (lambda films: films.drop(columns="nodule"), {}, "no scores for nodule"),
        (lambda films: films.assign(nodule=np.inf), {}, "is not a number"),
        (lambda films: films.assign(patient_id="ANON"), {}, "placeholder"),
        (lambda films: films, {"budget": 5}, "between 0 and 1"),
        (lambda films: films.assign(time="2025-31-01"), {}, "Write the year first"),
        (lambda films: films, {"since": "March"}, "`since`"),
        (lambda films: films, {"until": "01/02/2025"}, "`until`"),
        (lambda films: films, {"columns": {"time": "Taken"}}, 'no table has "Taken"'),
        (lambda films: films, {"tags": ["ward"]}, 'no column "ward"'),
        (lambda films: films, {"thresholds": {"efusion": 0.5}}, 'Did you mean "effusion"'),
        (lambda films: films, {"labels": labels_of(films_of(5))}, "labels none of the films"),
    ],
)
def test_bad_input_is_named(reference, recent, change, options, message):
    with pytest.raises(InputError, match=message):
        watched(reference, change(recent[:30]), **options)


def test_a_reference_of_many_films_and_few_patients_is_refused(recent):
    with pytest.raises(InputError, match=r"too small .* 199 patients"):
        watched(films_of(199, films_each=10), recent)


def test_the_command_counts_no_film_twice_and_exits_3(
    reference, recent, late, tmp_path, tab, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    recent = shifted(recent, late).replace({"site": {"South": "<b>=South"}})
    reference = reference.replace({"site": {"South": "<b>=South"}})
    as_long(reference).assign(threshold=0.2).to_csv(tmp_path / "reference.csv", index=False)
    recent[~late].to_csv(tmp_path / "early.csv", index=False)
    as_long(recent[recent["time"] > MONDAY + 3 * WEEK]).to_parquet(tmp_path / "later.parquet")
    recent[:0].to_csv(tmp_path / "none.csv", index=False)
    options = "--reference", tmp_path / "reference.csv", "--out", tmp_path / "out"

    def shown():
        read_on_both_screens(tab, tmp_path / "out/monitor.html")
        return tab.inner_text(".verdict h2")

    assert "Nothing judged yet" in cxrgate("monitor", tmp_path / "none.csv", *options, exits=4)
    assert shown() == "Nothing judged yet"
    early = "monitor", tmp_path / "early.csv", *options
    assert "No alarm" in cxrgate(*early, "--until", "2025-02-16")
    assert shown() == "No alarm"
    assert "Films are missing, from about 2025-02-17" in cxrgate(*early, exits=3)
    options += "--until", "2025-03-30"
    said = cxrgate("monitor", tmp_path / "later.parquet", *options, exits=3)
    assert "effusion score rose" in said
    assert "effusion calls rose" in said
    assert cxrgate("monitor", tmp_path / "early.csv", *options, exits=3) == said
    assert len(pd.read_parquet(tmp_path / "out/films.parquet")) == len(recent)
    assert shown().endswith(" alarms")
    page = (tmp_path / "out/monitor.html").read_text()
    assert "site: &lt;b&gt;=South" in page
    assert "http" not in page.replace("http-equiv", "")
    assert "p0-2400" not in page
    assert f"Made on {pd.Timestamp.now():%Y-}" in page
    assert page.count("What to do.") == 1
    assert "<dt>Up to 2025-03-30</dt><dd>" in page


def test_the_history_keeps_late_labels_and_other_models_films(reference, recent, tmp_path):
    kept = tmp_path / "films.parquet"
    options = {"history": kept, "reference_labels": labels_of(reference), "findings": "effusion"}
    old, new = recent[:400].assign(model_version="1"), recent[400:].assign(model_version="2")
    monitor(reference, old, **options)
    monitor(reference, new[:1000], labels=labels_of(new[:500]), versions="2", **options)
    untagged = new[1000:].drop(columns="view")
    report = monitor(reference, untagged, labels=labels_of(new[500:]), versions="2", **options)
    assert report.alarms.empty
    assert report.films + report.waiting == len(new)
    counts = pd.read_parquet(kept).count()
    assert (counts["film"], counts["label:effusion"]) == (len(recent), len(new))
    with pytest.raises(InputError, match="kept with scores for effusion"):
        watched(reference, new, history=kept, versions="2")


def test_a_history_is_never_given_films_without_one_of_its_scores(reference, recent, tmp_path):
    kept = tmp_path / "films.parquet"
    watched(reference, recent[:5].assign(effusion=np.nan, nodule=np.nan), history=kept)
    watched(reference, recent[:400], history=kept)
    with pytest.raises(InputError, match="kept with scores for effusion, nodule"):
        monitor(reference, recent[400:], findings=["effusion"], history=kept)


def as_long(films):
    return films.melt(list(films.columns.drop(FINDINGS)), FINDINGS, "finding", "score")


@pytest.mark.parametrize("layout", [as_long, pd.DataFrame])
def test_a_film_with_two_scores_is_an_alarm_that_the_history_keeps(
    reference, recent, layout, tmp_path
):
    assert signals(reference, [recent, layout(recent.round({"effusion": 2}))]) == set()
    twice = layout(pd.concat([recent, recent[:7].assign(effusion=2.0)]))
    for tables in (twice, recent):
        alarms = watched(reference, tables, history=tmp_path / "films.parquet").alarms
        assert alarms[["signal", "latest"]].to_numpy().tolist() == [["effusion scored twice", 7]]
    with pytest.raises(InputError, match="two different scores for effusion on 7 films"):
        watched(twice, recent)


def test_a_silent_run_does_without_a_few_undated_films_but_not_without_many():
    before, after = films_of(300, weeks=12), films_of(300, weeks=12, seed=1)
    before.loc[:4, "time"] = [pd.NaT, *pd.to_datetime(["1900-01-01", "2162-03-04"] * 2)]
    assert watched(before, after).reference_patients == 295
    before.loc[:99, "time"] = pd.NaT
    assert watched(before, after).reference_patients == 300


def test_a_reference_without_times_still_watches_returning_patients(reference):
    ward = films_of(100, weeks=10, films_each=40)
    is_late = ward["time"] >= MONDAY + 4 * WEEK
    assert signals(reference, shifted(ward, is_late)) == set(), "Returning patients are sicker"
    report = watched(reference, ward.assign(effusion=ward["effusion"].mask(is_late, 0)))
    alarm = report.alarms.set_index("signal").loc["effusion score"]
    assert (alarm["since"], alarm["direction"]) == (MONDAY + 4 * WEEK, "fall")


def test_a_rise_and_a_later_fall_are_two_episodes_each_with_its_own_place(reference, recent, late):
    second_week = recent["time"].between(MONDAY + WEEK, MONDAY + 2 * WEEK)
    changed = shifted(recent, second_week & (recent["site"] == "North"), 3)
    report = watched(reference, shifted(changed, late & (recent["site"] == "South"), -3))
    rise, fall = report.alarms.query("signal == 'effusion score'").to_dict("records")
    told = ["direction", "since", "where", "ongoing"]
    assert [rise[name] for name in told] == ["rise", MONDAY + WEEK, "site: North", False]
    assert [fall[name] for name in told] == ["fall", MONDAY + 6 * WEEK, "site: South", True]
    assert rise["ended"] == MONDAY + 2 * WEEK
    assert fall["latest"] == report.weeks.query("signal == 'effusion score'")["value"].iloc[-1]
    assert [incident.title for incident in incidents(report)] == [
        "The scores have moved, from about 2025-02-17",
        "The scores have moved, from about 2025-01-13 (over)",
    ]


def test_children_at_an_adults_model_alarm_in_their_first_week(reference, recent, late):
    adults = reference.assign(PatientAge=(20 + reference.index % 70).map("{:03}Y".format))
    ages = pd.Series(20 + recent.index % 70)
    assert signals(adults, recent.assign(age=ages)) == set()
    report = watched(adults, recent.assign(age=ages.mask(late & (recent.index % 10 == 0), 4)))
    (alarm,) = report.alarms.to_dict("records")
    assert (alarm["signal"], alarm["reference"]) == ("age: under 18", 0)
    assert alarm["time"] < MONDAY + 7 * WEEK
    assert "the arrival of children would not show" in " ".join(watched(reference, recent).notes)


@pytest.mark.parametrize(("ages", "band"), [([], None), (["1"], "under 18"), (["", "NA"], "")])
def test_the_ages_of_a_small_batch_are_read(ages, band):
    assert age_bands(pd.Series(ages, dtype="str")).tolist() == [band] * len(ages)


@pytest.mark.parametrize("name", ["alarms.csv", "films.parquet"])
def test_the_command_replaces_no_file_of_the_users(reference, recent, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    reference.to_parquet("reference.parquet")
    recent[:50].to_parquet("recent.parquet")
    theirs = shutil.copy("reference.parquet", tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=f"{name} is not"):
        cxrgate(
            "monitor",
            "recent.parquet",
            "--reference=reference.parquet",
            "--finding=nodule",
            "--out=.",
        )
    assert (tmp_path / name).read_bytes() == theirs


def test_two_versions_scores_are_never_mixed(reference, recent, tmp_path):
    first, second = (recent.assign(model_version=name) for name in "12")
    second, named = shifted(second, second.index >= 0), reference.assign(model_version="1")
    for tables in ((reference, [first, second]), (named, second)):
        with pytest.raises(InputError, match="scored by 2 versions: 1, 2"):
            watched(*tables)
    assert watched(named, [second, first], versions="1").all_clear
    with pytest.raises(InputError, match="No film of the reference was scored by 2"):
        watched(named, second, versions="2")
    watched(reference, first[:300], history=tmp_path / "films.parquet")
    with pytest.raises(InputError, match="scored by 2 versions"):
        watched(reference, second[300:], history=tmp_path / "films.parquet")
    with pytest.raises(InputError, match=r"two thresholds, 0\.2 and 0\.5"):
        watched(as_long(reference).assign(threshold=0.2), as_long(recent).assign(threshold=0.5))


def test_headings_and_merged_findings_are_read_as_check_reads_them(reference, recent):
    expected = watched(reference, recent).weeks
    theirs = recent.rename(columns={"time": "Taken", "effusion": "Pleural Effusion"})
    for table in (theirs, as_long(recent).rename(columns={"time": "Taken"})):
        pd.testing.assert_frame_equal(
            watched(reference, table, columns={"time": "Taken"}).weeks, expected
        )
    highest = (films.assign(any=films[FINDINGS].max(axis=1)) for films in (reference, recent))
    merged = monitor(reference, as_long(recent), findings="effusion_or_nodule").weeks["value"]
    pd.testing.assert_series_equal(merged, monitor(*highest, findings="any").weeks["value"])


def test_a_folder_that_predict_did_not_finish_is_refused(reference, tmp_path):
    (tmp_path / "rejected.csv").write_text("image_id,reason,time\n")
    with pytest.raises(InputError, match="lists no film, scored or refused"):
        watched(reference, tmp_path)


@pytest.mark.processes
def test_the_command_needs_no_heavy_library(reference, recent, tmp_path):
    reference.to_csv(tmp_path / "reference.csv", index=False)
    recent.to_csv(tmp_path / "recent.csv", index=False)
    code = """
import sys
sys.modules |= dict.fromkeys("pydicom PIL torch mlflow dvc sklearn matplotlib".split())
from cxrgate.cli import main
main()
"""
    options = "--reference=reference.csv --finding=effusion --out=out --until=2025-03-30"
    command = [sys.executable, "-c", code, "monitor", "recent.csv", *options.split()]
    environment = os.environ | {"MLFLOW_TRACKING_URI": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("No alarm. 2,400 films"), done.stderr
