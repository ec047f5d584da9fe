"""The `split` and `phantoms` sections, and what cohorts share with the report labeller."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cxrgate.config.section import Section, Share

type HedgePolicy = Literal["unknown", "positive", "negative"]


class ReportSheet(Section):
    sheet: Path
    labeller: Path
    hedged: HedgePolicy | None = None


class ReportSource(ReportSheet):
    """A cohort's reports, with `sheet` as a path from the study's folder."""

    key: str
    """The column by which a report names its film, or its films."""

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / self.sheet, *labeller_files(folder / self.labeller)]


def labeller_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])


class SplitConfig(Section):
    validation: float = Field(default=0.15, gt=0)
    test: float = Field(default=0.25, gt=0)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _leave_films_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no films to train on. Lower them.")
        return self


class PhantomConfig(Section):
    patients: PositiveInt
    scanner: Literal["computed", "digital"]
    marker_correlation: Share
