"""A guard, a frozen reference and a monitor's history, all of synthetic films. Never regenerate."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import cxrgate
from cxrgate.imaging.guard import FilmGuard
from cxrgate.monitoring import watch

KEPT = Path(__file__).parent / "monitoring_1"


def two_lungs():
    film = np.linspace(120, 250, 64).repeat(64).reshape(64, 64).astype(np.uint8)
    film[10:46, 8:26] = film[10:42, 38:56] = 40
    return film


def test_a_stored_guard_marks_what_it_marked():
    film = two_lungs()
    marks = FilmGuard.load(KEPT / "guard.json").marks([film, film.T, 255 - film])
    assert marks.tolist() == [False, True, True]


def test_a_stored_history_and_reference_give_their_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "FEWEST_REFERENCE_PATIENTS", 20)
    history = shutil.copy(KEPT / "films.parquet", tmp_path)
    nothing_new = pd.DataFrame(columns=["image_id", "time"])
    reference = KEPT / "reference.parquet"
    report = cxrgate.monitor(reference, nothing_new, findings="effusion", history=history)
    assert report.films == 31
    assert "effusion score" in set(report.alarms["signal"])
