"""What the labeller's stages leave on disk. MLflow can be rebuilt from these, without torch."""

from typing import Any, Literal

from cxrgate.config.labeller import LabellerConfig
from cxrgate.io.files import Record
from cxrgate.training.records import Environment, Point, RunRecord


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
    """Leave out the sources' paths, which may say whose reports they are."""
    private: Any = {"name": True, "sources": True, "encoder": {"pretraining": {"reports"}}}
    private["rules"] = {"lexicon", "reports"}
    return config.model_dump(mode="json", exclude=private)
