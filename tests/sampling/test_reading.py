"""The readers' sheets, out and back."""

import shutil

import pandas as pd
import pytest

import cxrgate
from cxrgate.sampling.reading import Rule, collect, hand_out, hand_out_more
from tests.sampling.hospital import fill_in, hospital, images_of, labels_of, table_of

FILMS = hospital(1000, prevalence=0.1)
TRUE = labels_of(FILMS)
SAMPLE = cxrgate.draw_sample(
    table_of(FILMS, "score"),
    findings=["effusion"],
    reads=40,
    reports=table_of(FILMS, "report"),
    images=images_of(FILMS),
)
IDS = SAMPLE.films["image_id"].tolist()


@pytest.fixture
def sheets(tmp_path):
    return hand_out(SAMPLE, tmp_path, ["a", "b"])


def cells(path):
    return pd.read_excel(path, header=1, dtype=str)


def labels(collected):
    return collected.truth.set_index("image_id")["effusion"].dropna().to_dict()


def test_a_sheet_is_blind_shuffled_and_keeps_long_accession_numbers(sheets):
    first, second = map(cells, sheets)
    assert " ".join(first) == "code accession_number image_id effusion unreadable comment"
    assert set(first["image_id"]) == set(second["image_id"]) == set(IDS)
    assert first["image_id"].tolist() not in (second["image_id"].tolist(), sorted(IDS))
    assert set(first["accession_number"]) < set(FILMS["accession_number"])


def test_an_id_that_looks_like_a_formula_stays_text(tmp_path):
    scores = pd.DataFrame({"image_id": ["=1+1", "b"], "effusion": [0.1, 0.2]})
    [sheet] = hand_out(cxrgate.draw_sample(scores, findings=["effusion"], reads=2), tmp_path, ["a"])
    assert set(cells(sheet)["image_id"]) == {"=1+1", "b"}


def test_a_tie_waits_for_a_third_reader_who_settles_it(sheets, tmp_path):
    fill_in(sheets[0], TRUE)
    fill_in(sheets[1], TRUE | {film: 1 - TRUE[film] for film in IDS[:3]})
    waiting = collect(tmp_path)
    assert (waiting.truth, waiting.tied) == (None, 3)
    assert not (tmp_path / "truth.csv").exists()
    assert waiting.agreement[["only_first", "only_second"]].sum(axis=None) == 3
    assert collect(tmp_path).third_sheets == waiting.third_sheets
    [third] = waiting.third_sheets
    assert set(cells(third)["image_id"]) == set(IDS[:3])
    fill_in(third, {film: TRUE[film] for film in IDS[:2]})
    fill_in(third, {IDS[2]: 1}, "unreadable")
    settled = collect(tmp_path)
    assert labels(settled) == {film: TRUE[film] for film in IDS if film != IDS[2]}
    assert settled.unreadable == 1


@pytest.mark.parametrize(("rule", "label"), [(Rule.ANY, 1), (Rule.ALL, 0)])
def test_the_other_rules_need_no_third_reader(sheets, tmp_path, rule, label):
    fill_in(sheets[0], TRUE | {IDS[0]: 1})
    fill_in(sheets[1], TRUE | {IDS[0]: 0})
    assert labels(collect(tmp_path, rule))[IDS[0]] == label


def test_kappa_is_that_of_the_hospitals_films(sheets, tmp_path):
    from sklearn.metrics import cohen_kappa_score

    other = TRUE | {film: 1 - TRUE[film] for film in IDS[:6]}
    fill_in(sheets[0], TRUE)
    fill_in(sheets[1], other)
    both = ([answers[film] for film in IDS] for answers in (TRUE, other))
    expected = cohen_kappa_score(*both, sample_weight=SAMPLE.films["weight"])
    assert collect(tmp_path).agreement["kappa"].item() == pytest.approx(expected)


def test_unread_and_unreadable_films_are_unknown_and_not_negative(sheets, tmp_path):
    fill_in(sheets[0], {film: TRUE[film] for film in IDS[5:]})
    fill_in(sheets[0], {IDS[0]: "x"}, "unreadable")
    got = collect(tmp_path)
    assert (got.unread, got.unreadable, got.read_once) == (4, 1, 35)
    assert labels(got).keys() == set(IDS[5:])


def test_a_second_wave_has_sheets_of_its_own_and_nothing_is_overwritten(sheets, tmp_path):
    fill_in(sheets[0], TRUE)
    before = sheets[0].read_bytes()
    with pytest.raises(cxrgate.InputError, match="may hold someone's work"):
        hand_out(SAMPLE, tmp_path, ["a"])
    _, later = hand_out_more(tmp_path, 20)
    assert set(cells(later[0])["image_id"]).isdisjoint(IDS)
    fill_in(later[0], TRUE)
    assert len(labels(collect(tmp_path))) == 60
    assert sheets[0].read_bytes() == before
    (tmp_path / "truth.csv").write_text("corrected by a radiologist")
    with pytest.raises(cxrgate.InputError, match="has changed since"):
        collect(tmp_path)


def test_a_sheet_saved_as_csv_with_its_numbers_spoilt_is_read(sheets, tmp_path):
    fill_in(sheets[0], TRUE)
    spoilt = cells(sheets[0]).assign(accession_number="1.2E+17").sort_values("effusion")
    spoilt.to_csv(sheets[0].with_suffix(".csv"), sep=";", index=False)
    assert labels(collect(tmp_path)) == {film: TRUE[film] for film in IDS}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.assign(code=sorted(rows["code"])), "was drawn with another code"),
        (lambda rows: rows.replace({"effusion": {"0": None}}), "only 1s and empty cells"),
        (lambda rows: rows.assign(effusion="maybe"), '"maybe" is not a label'),
        (lambda rows: pd.concat([rows, rows[:1]]), "is listed twice"),
        (lambda rows: rows.assign(code=rows["code"] + "0"), "is not in the sample's key"),
        (lambda rows: rows.assign(unreadable=1), "stands beside an answer for every finding"),
        (lambda rows: rows.assign(effusion=0), "another of that reader's sheets differ"),
    ],
)
def test_a_damaged_sheet_is_refused(sheets, tmp_path, damage, message):
    fill_in(sheets[0], TRUE)
    damage(cells(sheets[0])).to_csv(sheets[0].with_suffix(".csv"), index=False)
    with pytest.raises(cxrgate.InputError, match=message):
        collect(tmp_path)


def test_empty_sheets_a_strangers_copy_and_a_bad_name_are_refused(sheets, tmp_path):
    with pytest.raises(cxrgate.InputError, match="has been filled in"):
        collect(tmp_path)
    shutil.copy(sheets[0], sheets[0].with_name("Copy of a.wave1.xlsx"))
    with pytest.raises(cxrgate.InputError, match="is no reader's sheet"):
        collect(tmp_path)
    with pytest.raises(cxrgate.InputError, match="cannot name a sheet"):
        hand_out(SAMPLE, tmp_path / "new", ["../a"])
