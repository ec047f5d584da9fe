"""Read the reference cases, whose answers come from pROC and RJafroc."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cxrgate.data.given_tables import GivenTables
from cxrgate.data.inputs import Layout

CASES = Path(__file__).parent / "cases"


def agree(actual, expected, where="answer"):
    """Hold everything in `actual` to its counterpart, to 1e-9. NaN answers to null."""
    if isinstance(actual, dict):
        for key, value in actual.items():
            agree(value, expected[key], f"{where}.{key}")
    elif expected is None:
        assert np.isnan(actual).all(), where
    else:
        assert actual == pytest.approx(expected, abs=1e-9, rel=1e-9), where


def answers_in(folder):
    return json.loads((folder / "expected.json").read_text())


def cases_in(folder, models):
    """Line up a case's files as `cxrgate evaluate` would."""

    def optional(name):
        return folder / name if (folder / name).exists() else None

    boxes = optional("boxes.csv")
    files = GivenTables(
        folder / "truth.csv",
        {model: folder / f"{model}_scores.csv" for model in models},
        optional("patients.csv"),
        boxes,
        {model: folder / f"{model}_boxes.csv" for model in models if boxes},
    )
    return list(files.read("test", [], Layout())[0].cases.values())


def ratings_in(folder):
    """Read a reader study as its lesions, the number of films, and each reading's marks."""
    lesions = pd.read_csv(folder / "lesions.csv")
    marks = pd.read_csv(folder / "marks.csv")
    films = pd.Index(lesions["case"].unique())
    for table in (lesions, marks):
        table["film"] = films.get_indexer(table["case"])
    return lesions[lesions["lesion"] > 0], len(films), marks


def interval(estimate):
    return [estimate.low, estimate.high]


def difference(result, statistic):
    """Lay out a `Difference` as the answers do."""
    ratio = result.value / result.se if result.se else (0 if result.p_value == 1 else math.nan)
    return {
        "diff": result.value,
        "se": result.se,
        statistic: ratio,
        "p": result.p_value,
        "ci": interval(result),
    }
