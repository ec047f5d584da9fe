"""The `model_card` and `paper` sections."""

from pathlib import Path

from pydantic import Field

from cxrgate.data.settings import Name, Section


class ModelCard(Section):
    """What only the study's authors can say, for the dossier."""

    intended_use: str | None = None
    population: str | None = None
    reference_standard: str | None = None
    ethics: str | None = None
    limitations: str | None = None


class Paper(Section):
    """What goes into the tables and figures of Luo et al."""

    compared: list[Name] = Field(min_length=1)
    classification: list[Name] = Field(default_factory=list)
    localisation: list[Name] = Field(default_factory=list)
    reads: Path | None = None

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / self.reads] if self.reads else []
