"""Steps that several readers take."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cxrgate.tables import TRUTH, conform


def stack_labels(image_ids: "pd.Series[str]", labels: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Turn a column of labels per finding into the truth table."""
    wide = pd.DataFrame({"image_id": image_ids, **labels})
    return conform(wide.melt("image_id", var_name="finding", value_name="label"), TRUTH)


def list_files(source: Path) -> list[Path]:
    """List a folder's files, relative to it, without the clutter that file managers add."""
    found = (
        (folder / name).relative_to(source)
        for folder, _, names in source.walk(follow_symlinks=True)
        for name in names
        if name.casefold() not in {"thumbs.db", "desktop.ini"}
    )
    return sorted(path for path in found if not any(part.startswith(".") for part in path.parts))
