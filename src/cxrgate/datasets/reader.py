"""What every reader shares: its settings, what it returns, and how it finds its files."""

import os
import pkgutil
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from cxrgate.data.cohort import CohortFacts
from cxrgate.data.findings import canonical_name
from cxrgate.data.inputs import FILM_SUFFIX, Layout
from cxrgate.data.settings import Finding, Findings, Name, Section, Share, parse_as
from cxrgate.data.sheets import Sheet
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets import readers
from cxrgate.datasets.settings import ReportSource
from cxrgate.errors import InputError, suggest

FRAME = ["frame_width", "frame_height"]
IS_MINED = "is mined"

type Terms = Mapping[str, str | None]


@dataclass(frozen=True)
class Listing:
    """What a source says that it holds. Nothing has been checked against the files yet.

    `films` has `image_id`, `patient_id`, `path` and any details. It has the `FRAME` columns if the
    boxes are not in the files' own pixels, and `IS_MINED` if a program labelled only some films.
    `labels` has the same index, and a column per finding.
    """

    films: pd.DataFrame
    labels: pd.DataFrame
    boxes: pd.DataFrame = field(default_factory=lambda: conform([], BOXES))
    notes: Sequence[str] = ()
    """The policies applied, for the log and the dossier. They name no film or patient."""
    set_aside: Mapping[str, int] = field(default_factory=dict)
    """How many films the source itself left out, by reason."""
    disputed: Mapping[str, str] = field(default_factory=dict)
    """By image_id, why a film's labels may be another film's. Ingest rejects these."""
    facts: CohortFacts = field(default_factory=CohortFacts)


def meanings_of(defaults: Terms, given: Terms) -> dict[str, str | None]:
    """Map each term, as `canonical_name` spells it, to a finding or to None to ignore it."""
    return {canonical_name(term): to for term, to in {**defaults, **given}.items()}


def labels_from_terms(
    terms: Sequence[Collection[str]], meanings: Mapping[str, str | None], index: pd.Index
) -> pd.DataFrame:
    """Call a film positive for the findings that its terms mean, and negative for the others."""
    present = [{meanings.get(term) for term in film} for film in terms]
    findings = sorted(set(filter(None, meanings.values())))
    labels = {finding: [finding in film for film in present] for finding in findings}
    return pd.DataFrame(labels, index, dtype="Int8")


def details_of(sheet: Sheet, names: Mapping[str, str]) -> dict[str, "pd.Series[str]"]:
    """Take those of the source's columns that are present, under our names."""
    return {ours: sheet.text(theirs) for theirs, ours in names.items() if theirs in sheet.cells}


def corners_from_extents(x: pd.Series, y: pd.Series, w: pd.Series, h: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"x_min": x, "y_min": y, "x_max": x + w, "y_max": y + h})


def stacked(listings: Sequence[Listing]) -> Listing:
    """Join the listings of a data set that comes as several tables."""
    return Listing(
        pd.concat([listing.films for listing in listings], ignore_index=True),
        pd.concat([listing.labels for listing in listings], ignore_index=True),
        pd.concat([listing.boxes for listing in listings], ignore_index=True),
        list(dict.fromkeys(note for listing in listings for note in listing.notes)),
        facts=CohortFacts.combined([listing.facts for listing in listings]),
    )


class CohortConfig(Section):
    """What every cohort has, whichever layout its source is in."""

    usual_hospital: ClassVar[str | None] = None
    """Who issued a public data set's patient ids, unless `hospital` says otherwise."""
    usual_selection: ClassVar[Mapping[str, list[str]]] = {}
    """The rows that are kept, unless `only` says otherwise."""
    brings_scores: ClassVar[bool] = False
    """Whether its source holds the models' output, in place of the films."""

    reader: str
    """`table`, `partner`, or one in docs/datasets.md."""
    source: Path
    """Its folder."""
    role: Literal["internal", "external", "extra"]
    """An `internal` cohort is split and trained on, and an `external` one only tested on. An
    `extra` one is only trained on."""
    extra_findings: Findings = Field(default_factory=list)
    """Further findings that an `extra` cohort teaches. They get scores, but no threshold or
    evaluation."""
    hospital: Name | None = None
    """Where the films come from. A public data set knows its own."""
    private: bool = True
    """Whether to keep its films out of dossiers and galleries. Phantoms are shown unless you set
    it."""
    show_films: bool = False
    """Shows them even so."""
    only: dict[Finding, list[str]] | None = None
    """Keeps the rows with these values, as in `{view: [PA]}`. It sees no DICOM tags."""
    only_in: Path | None = None
    """Keeps the films whose `image_id` is in this sheet, within `source`."""
    readers: Path | None = None
    """A sheet within `source` of radiologists' own calls on an external cohort."""
    awaiting_labels: bool = False
    """Whether scored films that have no label are still to be read."""
    films: bool | None = None
    """`false` reads labels alone, which is the default if there is no film and no model needs
    one."""
    split_sheet: Path | None = None
    """A sheet within `source` that gives each `image_id` its `split`: `train`, `validation`,
    `test`, or `train_val` for either of the first two."""
    max_rejected_share: Share | None = None
    """The share of films that may be faulty. See docs/films.md#rejected-films."""

    @abstractmethod
    def read(self, findings: Sequence[str]) -> Listing:
        """List what the source holds. No film is decoded yet."""

    @property
    def mapped_names(self) -> set[str]:
        """All that the options map the source's own words to."""
        return set()

    @property
    def layout(self) -> Layout:
        """The headings and words of the source's own sheets."""
        return Layout()

    @property
    def report_source(self) -> ReportSource | None:
        """The free text that fills this cohort's empty labels, if there is any."""
        return None

    def files_read(self, folder: Path) -> list[Path]:
        return [folder / self.source / sheet for sheet in (self.only_in, self.readers) if sheet]

    def within(self, folder: Path) -> Self:
        """Take a relative `source` to start from this folder."""
        return self.model_copy(update={"source": folder / self.source})

    @model_validator(mode="after")
    def _refuse_options_that_do_nothing(self) -> Self:
        if self.split_sheet and self.role != "internal":
            raise ValueError(f'an {self.role} cohort is never split. Remove "split_sheet".')
        if self.readers and self.role != "external":
            raise ValueError('only an external cohort is gated on "readers". Remove it.')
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


TABLE_SUFFIX = re.compile(r"\.(csv|tsv|xls[xm]?|parquet|json)(\.gz)?$")
# What an export, a file manager or an earlier ingest leaves among the films.
NOT_A_FILM = re.compile(
    rf"{TABLE_SUFFIX.pattern}|\.(txt|md|pdf|xml|npy|dvc|zip|html|ya?ml)$"
    r"|^(dicomdir|licen[cs]e|(thumbs|record)\.db|desktop\.ini|contact_sheet\.png)$"
)
# A folder such as "masks" or "lung masks", or a file such as "12_mask.png".
MASK = re.compile(
    r"(?i)(^|/)(([^/]*[ _-]|manual|left|right|lung)?masks?|segmentation(s|class|object)?)/"
    r"|[_.-](mask|seg)(_\d+)?\.[^/.]+$|(^|/)mask[_-][^/]*$"
)


def list_files(folder: Path) -> list[str]:
    """List the files that are not hidden, as paths relative to the folder."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in names if not name.startswith(".")]
    return sorted(found)


def list_films(folder: Path) -> list[str]:
    return [path for path in list_files(folder) if not NOT_A_FILM.search(_name_of(path))]


def tables_named(source: Path, *patterns: str) -> list[Path]:
    """Give the shallowest table that matches each pattern, in any format and letter case."""
    return [paths[0] for pattern in patterns if (paths := shallowest_tables(source, pattern))]


def shallowest_tables(source: Path, pattern: str) -> list[Path]:
    """The pattern is of a name with no suffix, and may start with the folders that it is in."""
    tables = [path for path in list_files(source) if TABLE_SUFFIX.search(path.lower())]
    paths = [path for path in tables if _without_suffix(path).match(pattern.lower())]
    depth = min((path.count("/") for path in paths), default=0)
    return [source / path for path in paths if path.count("/") == depth]


class DataSetReader(CohortConfig):
    """A layout whose label tables have known names."""

    sheet: Path | None = None
    """The table's name, if it was renamed."""

    def label_tables(self, *patterns: str) -> list[Path]:
        """Give the cohort's `sheet`, or else those of the data set's own tables that are there."""
        if self.sheet:
            return [self.source / self.sheet]
        if found := tables_named(self.source, *patterns):
            return found
        raise InputError(
            f"{self.source} has no table named {' or '.join(patterns)}.\n"
            f"Check that it holds the {self.reader} download, or name the table with `sheet`."
        )


class WithOfficialSplit(DataSetReader):
    """A data set that comes with a split of its own."""

    official_split: bool = False
    """Obeys the publisher's split. All of NIH's boxes are on its test list, so a detector cannot
    train this way."""

    @model_validator(mode="after")
    def _refuse_two_splits(self) -> Self:
        if self.split_sheet and self.official_split:
            raise ValueError('"split_sheet" and "official_split" both give a split. Remove one.')
        return self


class TermReader(DataSetReader):
    """A data set with a vocabulary of its own, which `terms` may map differently."""

    terms: dict[str, Finding | None] = Field(default_factory=dict)
    """The finding that each of the source's terms means, or `null` to ignore it."""

    @property
    def mapped_names(self) -> set[str]:
        return set(filter(None, self.terms.values()))


def locate(source: Path, names: "pd.Series[str]", near: Sequence[str] = ()) -> "pd.Series[str]":
    """Find the file whose path ends in each name, in any image format. If none does, keep it.

    Of several, one that is no mask is meant, and then one in the first of the folders named `near`.
    """
    keys = {name: _key(name) for name in names}
    depths = {len(key) for key in keys.values()}
    endings = defaultdict(list)
    for path in list_films(source):
        key = _key(path)
        for ending in {key[-depth:] for depth in depths}:
            endings[ending].append(path)

    def find(name: str) -> str:
        paths = endings.get(keys[name], [name])
        if len(paths) > 1:
            paths = [path for path in paths if not MASK.search(path)] or paths
            for folder in near:
                paths = [path for path in paths if folder.casefold() in _key(path)[:-1]] or paths
        first, *others = [path for path in paths if path.endswith(name)] or paths
        if others:
            raise InputError(
                f'"{name}" could be {source / first} or {source / others[0]}.\n'
                "Keep one copy of the films in the cohort's folder."
            )
        return first

    return names.map(find)


def _key(path: str) -> tuple[str, ...]:
    return tuple(FILM_SUFFIX.sub("", path.casefold()).replace("\\", "/").split("/"))


def _without_suffix(path: str) -> PurePosixPath:
    return PurePosixPath(TABLE_SUFFIX.sub("", path.lower()))


def _name_of(path: str) -> str:
    return path.rpartition("/")[2].lower()
