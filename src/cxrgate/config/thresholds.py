"""The `thresholds` section."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from cxrgate.config.section import Name, OpenShare, Section

SHEETS = (".csv", ".gz", ".json", ".parquet", ".tsv", ".xls", ".xlsm", ".xlsx")


class CalibrationFilms(Section):
    """A share of an external cohort's patients, who fix the thresholds and are not tested on."""

    cohort: Name
    share: OpenShare


class CalibrationSource(Section):
    """What those films are read from, for `seal`'s fingerprint.

    If dvc.yaml named their folder, a study from before it existed could not keep its bundles.
    """

    source: Path
    settings: str

    def files_read(self, folder: Path) -> list[Path]:
        """Only its sheets, since films are many. The gates refuse thresholds that are stale."""
        source = folder / self.source
        return [source, *(one for one in source.rglob("*") if one.suffix.lower() in SHEETS)]


class ThresholdRule(Section):
    sensitivity: OpenShare | None = None
    confidence: OpenShare | None = None
    calibration: CalibrationFilms | None = None

    @property
    def description(self) -> str:
        films = "the validation films"
        if self.calibration:
            share, cohort = 100 * self.calibration.share, self.calibration.cohort
            films = f"{share:g}% of the patients at {cohort}, who were then not tested on"
        if self.sensitivity is None:
            return f"Where sensitivity and specificity sum highest, on {films}"
        sure = f", with {100 * self.confidence:g}% confidence" if self.confidence else ""
        return f"For a sensitivity of {self.sensitivity:g}{sure}, on {films}"

    @model_validator(mode="after")
    def _demand_a_target(self) -> Self:
        if self.confidence and not self.sensitivity:
            raise ValueError("confidence is that of reaching a sensitivity. Set that too.")
        return self
