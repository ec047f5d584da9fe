"""The first release's ledger, continued in version 2 of the format. Never regenerate it."""

import shutil
from pathlib import Path

import cxrgate


def test_a_ledger_with_entries_of_both_versions_opens_unchanged(stored):
    kept, mirror = Path(__file__).parent / "ledger_2", stored / "study/ledger/synthetic-stored"
    shutil.copytree(kept, mirror, dirs_exist_ok=True)
    registry = cxrgate.Study(stored / "study").registry
    actions = registry.history()["action"].tolist()
    assert actions[3:] == ["promote", "judge", "judge", "confirm", "rollback"]
    status = registry.status()
    assert (status.champion, status.looks) == (None, {"away": 4})
    assert (mirror / "entries.jsonl").read_bytes() == (kept / "entries.jsonl").read_bytes()
