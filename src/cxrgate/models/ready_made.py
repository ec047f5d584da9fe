"""The extension point for a model that was made elsewhere. Its settings need no torch."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat, model_validator

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file, hash_text
from cxrgate.data.predictions import Predictions
from cxrgate.data.settings import Finding, Section, Text
from cxrgate.data.sheets import file_of, read_sheet
from cxrgate.imaging.framing import Fit, Framing, GreyValues
from cxrgate.models.model import Images, Model
from cxrgate.models.settings import ModelSettings


class ReadyMade(ModelSettings):
    """A kind of model that a study validates and does not train. Its fields are its settings.

    Subclass `Runnable` or `Prescored`, and name the subclass in the entry-point group
    `cxrgate.architectures`.
    """

    is_trained = False
    settings_outside_identity: ClassVar[frozenset[str]] = frozenset(
        {"source", "version", "trained_on", "thresholds", "expected", "tolerance"}
    )
    """The settings that change no score."""

    source: Path
    """Its file or folder."""
    version: Text | None = None
    """Its maker's name for this release, for the dossier."""
    trained_on: list[Text] | None = None
    """The hospitals or data sets that its maker names. Without it, the evidence is insufficient."""
    thresholds: dict[Finding, float] = Field(default_factory=dict)
    """Its maker's own, as in `{pneumothorax: 0.15}`."""

    @abstractmethod
    def files(self, source: Path) -> dict[str, Path]:
        """Give the files that make the model what it is, by their names within its folder."""

    def check_for(self, source: Path, cohort: str) -> None:
        """Raise InputError if the model's files lack what it needs for this cohort."""

    def files_read(self, folder: Path) -> list[Path]:
        return list(self.files(folder / self.source).values())

    def behaviour(self, study: Path) -> list[str]:
        """Give its scores on fixed films, if its files and settings may not determine them."""
        return []

    def identity(self, hashes: Mapping[str, str], behaviour: Sequence[str] = ()) -> str:
        """Hash its files' hashes, its `behaviour` and the settings that shape its scores."""
        settings = self.model_dump(
            mode="json", exclude=set(self.settings_outside_identity), exclude_defaults=True
        )
        # A lone file may be renamed. Among several, the names say which one is loaded.
        files = sorted(hashes.items()) if len(hashes) > 1 else list(hashes.values())
        return hash_text(json.dumps([files, settings, *behaviour], sort_keys=True))

    def identity_in(self, study: Path) -> str:
        """Return the `identity` of its files as they are now in a study's folder."""
        files = self.files(study / self.source)
        hashes = {name: hash_file(path) for name, path in files.items()}
        return self.identity(hashes, self.behaviour(study))

    @model_validator(mode="before")
    @classmethod
    def _refuse_training(cls, given: Any) -> Any:
        for key in ("recipe", "tuning", "backbone") if isinstance(given, dict) else ():
            if key in given:
                raise ValueError(f'a ready-made model is not trained. Remove "{key}".')
        return given


class FramingSettings(Section):
    """How the decoder prepares a film for a model. See `Framing`."""

    fit: Fit = "squash"
    """The whole film, its central square, or the whole film in a black square."""
    values: GreyValues = "displayed"
    """`displayed` is what a viewer shows, in 8 bits. `stored` is the file's values, as 16-bit
    shares of the most that its bit depth allows."""

    def framing(self, size: int) -> Framing:
        return Framing(size, self.fit, self.values)

    def in_words(self, square: str) -> str:
        """Describe the film that the model gets. `square` names what it is fitted to."""
        values = "in its stored values with no window, " if self.values == "stored" else ""
        fitted = {
            "squash": "squashed",
            "crop": "cut to its central square and resized",
            "pad": "padded with black and resized",
        }
        return f"One frontal chest radiograph, {values}{fitted[self.fit]} to {square}"


class Runnable(ReadyMade):
    """A model that cxrgate runs on films, and so can audit. Its files go into its bundle."""

    can_run = True

    preprocessing: FramingSettings = FramingSettings()
    expected: Path | None = None
    """A sheet of a few films' true scores. See docs/ready-made.md#catching-wrong-preprocessing."""
    tolerance: PositiveFloat = 0.02
    """How far a score may be from those."""

    @abstractmethod
    def open(self, folder: Path) -> Model:
        """Load the model from the folder that has its `files`. It must ask for `preprocessing`."""

    def check_settings(self, model: Model, images: Images) -> None:
        """Raise InputError if a trial of the model on these pictures shows a wrong setting."""

    def files_read(self, folder: Path) -> list[Path]:
        if self.expected is None or not file_of(sheet := folder / self.expected).is_file():
            return super().files_read(folder)
        films = read_sheet(sheet, required=["path"]).names("path").str.replace("\\", "/")
        return [*super().files_read(folder), sheet, *map(sheet.parent.joinpath, films)]


class Prescored(ReadyMade):
    """A model of which there are only scores. They name films, so no bundle holds them."""

    can_run = False

    @abstractmethod
    def check_for(self, source: Path, cohort: str) -> None:
        """Raise InputError if there are no scores for this cohort."""

    @abstractmethod
    def read(self, source: Path, name: str, cohort: Cohort, findings: Sequence[str]) -> Predictions:
        """Give the output that there is for any of this cohort's films, on just these findings."""
