"""Folders that `predict` wrote before it kept a record: the last batch's tables, and an outbox."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrgate.errors import InputError

COLUMNS_OF_OURS = {
    "scores": {"image_id", "finding", "score", "threshold", "decision", "model_version"},
    "detections": {"image_id", "finding", "score", "model_version"},
    "rejected": {"image_id", "reason", "detail"},
    "dicom": {"image_id", "report", "picture", "refusal"},
}


def earlier_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the tables that are there, and refuse a file of the same name that is someone else's."""
    tables = {}
    for name, columns in COLUMNS_OF_OURS.items():
        for path in filter(Path.exists, (folder / f"{name}.csv", folder / f"{name}.parquet")):
            table = pd.DataFrame()
            with suppress(ValueError):
                table = _read(path)
            if not columns <= set(table):
                raise InputError(
                    f"{path} is no table of `cxrgate predict`, and would be lost.\n"
                    "Move it, or give another folder."
                )
            tables[name] = table
    return tables


def _read(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, dtype="str", keep_default_na=False, na_values="")


def earlier_objects(outbox: Path) -> Iterator[tuple[Path, str]]:
    """Give each object's file, and its model's version unless it is damaged."""
    from pydicom import dcmread

    for path in sorted(outbox.glob("2.25.*.dcm")):
        version = ""
        # A damaged file can make pydicom raise nearly anything.
        with suppress(Exception):
            result = dcmread(path)
            if result.Modality == "SR":
                is_whole = bool(result.ContentSequence[-1].ContentSequence[-1].TextValue)
            else:
                is_whole = len(result.PixelData) >= 3 * result.Rows * result.Columns
            version = result.ManufacturerModelName if is_whole else ""
        yield path, version


def earlier_receipts(path: Path) -> list[list[str]]:
    """Give the UID and the PACS of each object that was acknowledged."""
    lines = path.read_text().splitlines() if path.exists() else []
    return [line.split(" ", 1) for line in lines if " " in line]
