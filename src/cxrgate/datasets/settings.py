"""The `split` and `phantoms` sections, and what cohorts share with the report labeller."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cxrgate.data.settings import Section, Share
from cxrgate.data.sheets import file_of

type HedgePolicy = Literal["unknown", "positive", "negative"]

BUILT_IN_LEXICON = Path(__file__).parents[1] / "labeller/lexicon.yaml"
PAPER_LEXICON = BUILT_IN_LEXICON.with_name("lexicon_paper.yaml")


class ReportSheet(Section):
    sheet: Path
    """A sheet of reports within `source`, to fill empty labels from."""
    labeller: Path | None = None
    """A trained labeller's folder, in place of the built-in one."""
    lexicon: Path | None = None
    """Your own words, for the built-in one."""
    hedged: HedgePolicy | None = None
    """What a hedged finding is."""
    review: Path | None = None
    """A filled-in sample from `cxrgate review draw`."""

    @model_validator(mode="after")
    def _refuse_a_lexicon_that_does_nothing(self) -> Self:
        if self.labeller and self.lexicon:
            raise ValueError('a trained labeller has its own lexicon. Remove "lexicon".')
        return self


class ReportSource(ReportSheet):
    """A cohort's reports, with `sheet` as a path from the study's folder."""

    key: str
    """The column by which a report names its film, or its films."""

    def files_read(self, folder: Path) -> list[Path]:
        files = [folder / self.sheet]
        if self.review:
            files += [folder / self.review, review_key_of(folder / self.review)]
        if self.labeller:
            return files + labeller_files(folder / self.labeller)
        return files + lexicon_files(self.lexicon and folder / self.lexicon)


def lexicon_files(own: Path | None = None, *, paper: bool = False) -> list[Path]:
    """List a lexicon's files: ours, any words for the paper's labels, and a hospital's own."""
    return [BUILT_IN_LEXICON, *([PAPER_LEXICON] if paper else []), *([own] if own else [])]


def review_key_of(sheet: Path) -> Path:
    return sheet.parent / f"{file_of(sheet).stem}_key.csv"


def labeller_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])


class SplitConfig(Section):
    validation: float = Field(default=0.15, gt=0)
    """The share of internal patients to validate on."""
    test: float = Field(default=0.25, gt=0)
    """The share to test on."""
    seed: NonNegativeInt = 0
    """A split follows from this and the patient's id, so adding patients moves nobody."""

    @model_validator(mode="after")
    def _leave_films_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no films to train on. Lower them.")
        return self


class PhantomConfig(Section):
    patients: PositiveInt
    """A tenth of them have two films. Sex and age change nothing in the picture."""
    scanner: Literal["computed", "digital"]
    """10-bit MONOCHROME1 and square, or 12-bit MONOCHROME2 and oblong. Blur, noise and gamma differ
    too."""
    marker_correlation: Share
    """At 1, a corner marker is on ill patients' films only. At 0, it is on a random half."""
    marked_finding: Literal["cardiomegaly", "effusion", "nodule", "pneumonia"] | None = None
    """The one that the marker goes with. Without it, findings come together in ill patients."""
    positioning_error: float = Field(default=0.012, ge=0, le=0.05)
    """How far off centre a patient typically stands, as a share of the film."""
