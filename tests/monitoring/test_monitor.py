"""Synthetic scores, in which a patient's films resemble each other."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from cxrgate import InputError, monitor
from cxrgate.monitoring import scan
from cxrgate.report.monitoring import headline
from tests.support import cxrgate

MONDAY, WEEK = pd.Timestamp("2026-01-05"), pd.Timedelta(weeks=1)
FINDINGS = ["effusion", "nodule"]


def films_of(patients, *, weeks=None, seed=0, films_each=1):
    random = np.random.default_rng([seed, patients])
    patient = np.arange(patients).repeat(films_each)
    films = pd.DataFrame({"patient_id": [f"p{seed}-{patients}-{one}" for one in patient]})
    films["image_id"] = films["patient_id"] + "-" + films.index.astype(str)
    films["ill"] = (random.random(patients) < 0.25)[patient].astype(int)
    for finding in FINDINGS:
        own = random.normal(size=patients)[patient] + 0.3 * random.normal(size=len(films))
        films[finding] = special.expit(own + 2 * films["ill"] - 3)
    films["view"] = random.choice(["AP", "PA"], patients, p=[0.12, 0.88])[patient]
    films["site"] = random.choice(["North", "South"], patients)[patient]
    if weeks:
        films["time"] = MONDAY + WEEK * pd.Series(random.uniform(0, weeks, len(films)))
    return films


def labels_of(films, **columns):
    return films[["image_id"]].assign(effusion=films["ill"], **columns)


def shifted(films, rows, by=1.0):
    moved = special.expit(special.logit(films["effusion"]) + by)
    return films.assign(effusion=films["effusion"].mask(rows, moved))


def watched(reference, recent, **options):
    return monitor(reference, recent, findings=FINDINGS, **options)


def signals(*tables, **options):
    return set(watched(*tables, **options).alarms["signal"])


@pytest.fixture(scope="module")
def reference():
    return films_of(1000)


@pytest.fixture(scope="module")
def recent():
    return films_of(2400, weeks=12)


@pytest.fixture(scope="module")
def late(recent):
    return recent["time"] >= MONDAY + 6 * WEEK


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
    whole = watched(reference, drifting).alarms.drop(columns="ongoing")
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
    assert report.since == MONDAY + 6 * WEEK
    assert report.films + report.waiting == late.sum()


def test_a_since_that_leaves_no_week_is_not_called_no_alarm(reference, recent, late):
    report = watched(reference, shifted(recent, late), since="2027-01-05")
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


def test_a_film_that_comes_again_with_another_score_is_warned_of(reference, recent, caplog):
    watched(reference, [recent, recent.round({"effusion": 4})])
    assert not caplog.messages
    watched(reference, [recent, recent[:7].assign(effusion=2.0)])
    assert "7 films came again with other scores" in caplog.text


def test_a_reference_with_one_time_missing_says_what_that_leaves_out():
    before, after = films_of(300, weeks=12), films_of(300, weeks=12, seed=1, films_each=5)
    assert not any("later visits" in note for note in watched(before, after).notes)
    before.loc[0, "time"] = pd.NaT
    assert any("later visits" in note for note in watched(before, after).notes)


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
    assert "Not watched from 2026-02-16 on, as no film says anything of them: view." in report.notes


@pytest.mark.parametrize("form", ["%Y%m%d%H%M%S", "%Y%m%d%H%M%S.%f", "%Y%m%d", "%Y-%m-%d %H:%M"])
def test_offsets_from_utc_are_dropped_though_the_clocks_change(reference, recent, late, form):
    spelled = recent["time"].dt.strftime(form) + np.where(late, "+0200", "+0100")
    weeks = watched(reference, recent.assign(time=spelled)).weeks
    pd.testing.assert_frame_equal(weeks, watched(reference, recent).weeks)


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
    report = watched(reference, recent, reference_labels=labels_of(reference), **given)
    assert report.alarms.empty
    assert any("by report labels are not watched for effusion" in note for note in report.notes)
    baseline = {"reference_labels": from_reports(reference)}
    assert signals(reference, recent, **baseline, **given) == set()
    worse = signals(reference, recent, labels=from_reports(recent, 2), **baseline)
    assert worse == {"effusion AUC by report labels"}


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
        (lambda films: films, {"since": "March"}, "`since`"),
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


def test_the_command_counts_no_film_twice_and_exits_3(reference, recent, late, tmp_path):
    def as_long(films):
        return films.melt(list(films.columns.drop(FINDINGS)), FINDINGS, "finding", "score")

    recent = shifted(recent, late).replace({"site": {"South": "<b>=South"}})
    reference = reference.replace({"site": {"South": "<b>=South"}})
    as_long(reference).assign(threshold=0.2).to_csv(tmp_path / "reference.csv", index=False)
    recent[~late].to_csv(tmp_path / "early.csv", index=False)
    as_long(recent[recent["time"] > MONDAY + 3 * WEEK]).to_parquet(tmp_path / "later.parquet")
    recent[:0].to_csv(tmp_path / "none.csv", index=False)
    options = "--reference", tmp_path / "reference.csv", "--out", tmp_path / "out"

    assert "Nothing judged yet" in cxrgate("monitor", tmp_path / "none.csv", *options)
    assert "No alarm" in cxrgate("monitor", tmp_path / "early.csv", *options)
    said = cxrgate("monitor", tmp_path / "later.parquet", *options, exits=3)
    assert "effusion score rose" in said
    assert "effusion calls rose" in said
    assert cxrgate("monitor", tmp_path / "early.csv", *options, exits=3) == said
    assert len(pd.read_parquet(tmp_path / "out/films.parquet")) == len(recent)
    page = (tmp_path / "out/monitor.html").read_text()
    assert "site: &lt;b&gt;=South" in page
    assert "http" not in page.replace("http-equiv", "")
    assert "p0-2400" not in page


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
        watched(reference, new, history=kept)


def test_a_history_is_never_given_films_without_one_of_its_scores(reference, recent, tmp_path):
    kept = tmp_path / "films.parquet"
    watched(reference, recent[:5].assign(effusion=np.nan, nodule=np.nan), history=kept)
    watched(reference, recent[:400], history=kept)
    with pytest.raises(InputError, match="kept with scores for effusion, nodule"):
        monitor(reference, recent[400:], findings=["effusion"], history=kept)
