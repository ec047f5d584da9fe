"""The description that travels with a labeller's weights. Reading it needs no torch."""

from pathlib import Path
from typing import Literal

from cxrgate.config.cohorts import HedgePolicy, labeller_files
from cxrgate.config.labeller import JointNetworkConfig
from cxrgate.errors import InputError
from cxrgate.io.files import Record, hash_files
from cxrgate.labeller.rules.lexicon import Lexicon

MANIFEST_FILE = "labeller.json"


class LabellerManifest(Record):
    format_version: Literal[1, 2] = 2
    network: JointNetworkConfig
    labels: list[str]
    thresholds: dict[str, float]
    """For the labels that it has learned, in the order of its outputs. The rest stay unknown."""
    hedged: HedgePolicy
    weights_sha256: str
    notice: str | None
    lexicon: Lexicon | None = None
    """The one that its network reads with, if any. Version 1 had none."""


def refuse_unless_labeller(folder: Path) -> None:
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"{folder} is no report labeller: it has no {MANIFEST_FILE}.\n"
            "Train one with `dvc repro` in pipelines/reports, and name its outputs/labeller."
        )


def labeller_hash(folder: Path) -> str:
    refuse_unless_labeller(folder)
    return hash_files(labeller_files(folder))
