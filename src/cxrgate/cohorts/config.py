"""A cohort's entry in params.yaml. Each reader subclasses it, to add its own options."""

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from cxrgate.cohorts import readers
from cxrgate.cohorts.listing import Listing
from cxrgate.config.cohorts import ReportSource
from cxrgate.config.section import Finding, Name, Section, Share, parse_as
from cxrgate.errors import suggest


class CohortConfig(Section):
    """What every cohort has, whichever layout its source is in."""

    usual_hospital: ClassVar[str | None] = None
    """Who issued a public data set's patient ids, unless `hospital` says otherwise."""
    usual_selection: ClassVar[Mapping[str, list[str]]] = {}
    """The rows that are kept, unless `only` says otherwise."""
    brings_scores: ClassVar[bool] = False
    """Whether its source holds the models' output, in place of the films."""

    reader: str
    source: Path
    role: Literal["internal", "external", "extra"]
    extra_findings: list[Finding] = Field(default_factory=list)
    hospital: Name | None = None
    private: bool = True
    show_films: bool = False
    only: dict[Finding, list[str]] | None = None
    only_in: Path | None = None
    films: bool | None = None
    """False for labels alone. With None, a study decides by its models and the folder."""
    split_sheet: Path | None = None
    max_rejected_share: Share | None = None

    @abstractmethod
    def read(self, findings: Sequence[str]) -> Listing:
        """List what the source holds. No film is decoded yet."""

    @property
    def mapped_names(self) -> set[str]:
        """All that the options map the source's own words to."""
        return set()

    @property
    def report_source(self) -> ReportSource | None:
        """The free text that fills this cohort's empty labels, if there is any."""
        return None

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / self.source / self.only_in] if self.only_in else []

    def within(self, folder: Path) -> Self:
        """Take a relative `source` to start from this folder."""
        return self.model_copy(update={"source": folder / self.source})

    @model_validator(mode="after")
    def _refuse_options_that_do_nothing(self) -> Self:
        if self.split_sheet and self.role != "internal":
            raise ValueError(f'an {self.role} cohort is never split. Remove "split_sheet".')
        if self.extra_findings and self.role != "extra":
            raise ValueError('only a cohort with "role: extra" has "extra_findings". Remove them.')
        return self


def reader_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(readers.__path__)]


def find_reader(name: str) -> type[CohortConfig]:
    """Give the subclass that the module of this name in `readers` defines."""
    if name not in reader_names():
        raise ValueError(f'"{name}" is not a reader. {suggest(name, reader_names())}')
    module = import_module(f"{readers.__name__}.{name}")
    (reader,) = (
        kind
        for kind in vars(module).values()
        if isinstance(kind, type)
        and issubclass(kind, CohortConfig)
        and kind.__module__ == module.__name__
    )
    return reader


def _as_its_reader(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if "reader" not in given:
        raise ValueError(f'"reader" is missing. Add one of: {", ".join(reader_names())}.')
    reader = find_reader(str(given["reader"]))
    for option in sorted(given.keys() - reader.model_fields.keys(), key=str):
        owners = [name for name in reader_names() if option in find_reader(name).model_fields]
        if owners:
            raise ValueError(f'"{option}" belongs to the {" or ".join(owners)} reader. Remove it.')
    return reader.model_validate(given)


AnyCohortConfig = Annotated[SerializeAsAny[CohortConfig], BeforeValidator(_as_its_reader)]


def parse_cohort(given: Mapping[str, Any], *, origin: str) -> CohortConfig:
    return parse_as(AnyCohortConfig, dict(given), origin=origin)
