import pandas as pd
import pytest

from cxrgate import InputError
from cxrgate.data.tables import load_table
from cxrgate.deployment import predict
from tests.deployment.support import Detector, champion, score, write_film, write_films


def table_in(folder, name="scores"):
    return pd.read_csv(folder / f"{name}.csv", dtype={"image_id": "str"})


def test_each_batch_is_added_and_no_film_is_scored_twice(tmp_path):
    films, model, out = write_films(tmp_path, 3), champion(), tmp_path / "out"
    score({"0": films["0"]}, out, model, overlays=True)
    said = score(films, out, model)
    assert ("1 more were in its record already." in said, model.films_seen) == (True, 3)
    score({"röntgen": write_film(tmp_path / "x.dcm", StationName="XR2")}, out, champion(version=8))

    scores = table_in(out)
    assert scores.groupby("model_version")["image_id"].unique().map(list).to_dict() == {
        "models:/demo/7": ["0", "1", "2"],
        "models:/demo/8": ["röntgen"],
    }
    assert (len(scores), scores["station"].iloc[-1]) == (12, "XR2")
    assert pd.to_datetime(scores["scored_at"]).is_monotonic_increasing
    assert load_table(out / "scores.parquet")["image_id"].tolist() == scores["image_id"].tolist()
    assert table_in(out, "detections").groupby("finding")["decision"].sum().tolist() == [4, 0, 0]
    assert [path.name for path in out.glob("overlays/*")] == ["000001_0.png"]


def test_a_run_that_dies_keeps_its_finished_parts_and_the_next_carries_on(tmp_path, monkeypatch):
    class Dying(Detector):
        def predict(self, images):
            if self.films_seen:
                raise KeyboardInterrupt
            return super().predict(images)

    monkeypatch.setattr(predict, "FILMS_PER_PART", 2)
    films, out = write_films(tmp_path, 5), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        score(films, out, champion(Dying()), dicom=False)
    assert set(table_in(out)["image_id"]) == {"0", "1"}
    whole = (out / "scores.csv").read_bytes()
    (out / "scores.csv").write_bytes(whole[:-30])
    score(films, out, model := champion(), dicom=False)
    assert (model.films_seen, len(table_in(out))) == (3, 15)
    assert not list(out.glob("*.edited*"))


def test_a_call_replaces_no_call_and_is_never_itself_replaced(tmp_path):
    films, out = write_films(tmp_path, 1), tmp_path / "out"
    for refusal, calls in [("the model awaits approval", 0), ("", 2), ("it was rolled back", 2)]:
        score(films, out, champion(refusal=refusal), dicom=False)
        assert (len(table_in(out)), table_in(out)["decision"].count()) == (3, calls)


def test_nobodys_own_table_or_edits_are_lost(tmp_path):
    films, out = write_films(tmp_path, 2), tmp_path / "out"
    score({"0": films["0"]}, out)
    table_in(out).assign(reader="agreed").to_csv(out / "scores.csv", index=False)
    score(films, out)
    (edited,) = out.glob("scores.edited-*.csv")
    assert ("agreed" in edited.read_text(), len(table_in(out))) == (True, 6)

    (tmp_path / "scores.csv").write_text("image_id,effusion\na,0.5\n")
    with pytest.raises(InputError, match="is no table of `cxrgate predict`"):
        score(films, tmp_path)
    assert not (tmp_path / "record.db").exists()


def test_an_earlier_releases_results_are_added_to_and_their_hashes_keyed(stored_2):
    out = stored_2 / "outbox"
    before = table_in(out)
    score(write_films(stored_2 / "in", 1), out)
    after = table_in(out)
    same = before.columns.drop("patient_id")
    pd.testing.assert_frame_equal(after[same][: len(before)], before[same], check_dtype=False)
    assert (len(after), len(table_in(out, "dicom"))) == (len(before) + 3, 3)
    assert after["patient_id"].nunique() == 3
    assert not set(after["patient_id"]) & set(before["patient_id"])


def test_a_damaged_record_is_named_and_can_be_made_again(tmp_path):
    films, out = write_films(tmp_path, 2), tmp_path / "out"
    score({"0": films["0"]}, out)
    (out / "record.db").write_text("no database" * 99)
    with pytest.raises(InputError, match=r"record\.db cannot be used"):
        score(films, out)
    (out / "record.db").unlink()
    assert "1 more were in its record already." in score(films, out)
    assert len(table_in(out)) == 6
