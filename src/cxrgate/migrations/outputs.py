"""Recognise by their content the outputs of releases before 0.3.0, which left no receipts."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

RECORD = b'{\n  "format_version": '
ALARM_COLUMNS = b"time,signal,since,reference,recent,where,ongoing"
LABEL_COLUMNS = ["image_id", "finding", "label", "label_source"]


def written_before_receipts(command: str, files: Sequence[Path]) -> bool:
    """Say whether these files are what that command wrote. The first is its main output."""
    main, folder = files[0], files[0].parent
    if not main.is_file():
        return False
    match command:
        case "check":
            page = folder / "dossier.html"
            is_checks = not page.is_file() or b"judged on its scores alone" in page.read_bytes()
            return is_checks and _opens_with(main, RECORD, b'"verdict": ')
        case "evaluate":
            # A study's outputs have the same tables, and a summary too.
            return (
                _opens_with(main, b"cohort,model,finding,metric,estimate,se,ci_low,ci_high,n_pos,")
                and _opens_with(folder / "results.md", b"# Results\n")
                and not (folder / "summary.md").exists()
            )
        case "ingest":
            return _opens_with(main, RECORD, b'"kept": ')
        case "label":
            return _are_untouched_labels(*files)
        case "leakage":
            with main.open("rb") as file:
                return file.readline().endswith(b"image_id_a,image_id_b,reason\n")
        case "monitor":
            alarms = folder / "alarms.csv"
            return _opens_with(main, b"<!doctype html>") and _opens_with(alarms, ALARM_COLUMNS)
        case "partner":
            return _opens_with(main, RECORD, b'"made_by": "cxrgate ')
    return False


def _are_untouched_labels(table: Path, evidence: Path, page: Path) -> bool:
    """The page was written last, so a table that is newer has been saved by someone since."""
    if not (
        _opens_with(evidence, b"image_id,finding,words,start,end,")
        and _opens_with(page, b"<!doctype html>")
        and table.stat().st_mtime_ns <= page.stat().st_mtime_ns
    ):
        return False
    try:
        is_parquet = table.suffix.lower() == ".parquet"
        labels = pd.read_parquet(table) if is_parquet else pd.read_csv(table, dtype="category")
    except ValueError:
        return False
    return list(labels) == LABEL_COLUMNS and bool((labels["label_source"] == "model").all())


def _opens_with(path: Path, start: bytes, soon_after: bytes = b"") -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        opening = file.read(200).removeprefix(b"\xef\xbb\xbf")
    return opening.startswith(start) and soon_after in opening
