"""The JSON records of a trained labeller and of its training. Reading them needs no torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from cxrgate.data.files import Record, hash_files
from cxrgate.datasets.settings import HedgePolicy, labeller_files
from cxrgate.errors import InputError
from cxrgate.labeller.config import JointNetworkConfig, LabellerConfig
from cxrgate.labeller.lexicon import Lexicon
from cxrgate.migrations.labeller import upgrade_manifest
from cxrgate.training.records import Environment, Point, RunRecord

MANIFEST_FILE = "labeller.json"


class LabellerManifest(Record):
    format_version: Literal[3] = 3
    network: JointNetworkConfig
    labels: list[str]
    thresholds: dict[str, float]
    """For the labels that it has learned, in the order of its outputs. The rest stay unknown."""
    hedged: HedgePolicy
    weights_sha256: str
    notice: str | None
    lexicon: Lexicon | None
    """The one that its network reads with, if any."""
    english: bool
    """Whether it learned from English reports, so that the English rules can check its input."""

    _upgrade = model_validator(mode="before")(upgrade_manifest)


def refuse_unless_labeller(folder: Path) -> None:
    if not (folder / MANIFEST_FILE).is_file():
        raise InputError(
            f"{folder} is no report labeller: it has no {MANIFEST_FILE}.\n"
            "Train one with `dvc repro` in pipelines/reports, and name its outputs/labeller."
        )


def labeller_hash(folder: Path) -> str:
    refuse_unless_labeller(folder)
    return hash_files(labeller_files(folder))


class PretrainingRecord(Record):
    format_version: Literal[1] = 1
    curves: list[Point]

    @property
    def named_curves(self) -> list[Point]:
        return [renamed(point, "pretraining") for point in self.curves]


def renamed(point: Point, phase: str) -> Point:
    """Name an earlier phase's figures so that they can share a run with the training's."""
    figures = {f"{phase}/{name}": value for name, value in point.figures.items()}
    return Point(step=point.step, figures=figures)


class LabellerRecord(RunRecord):
    circumstances: Environment


def settings_of(config: LabellerConfig) -> dict[str, object]:
    """Give the settings to publish, without the paths, which may say whose reports they are."""
    private: Any = {"name": True, "sources": True, "encoder": {"pretraining": {"reports"}}}
    private["rules"] = {"lexicon", "reports"}
    return config.model_dump(mode="json", exclude=private)
