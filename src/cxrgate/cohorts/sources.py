"""Find tables and films in a source folder, however its download was unpacked."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Self

import pandas as pd
from pydantic import Field, model_validator

from cxrgate.cohorts.config import CohortConfig
from cxrgate.config.section import Finding
from cxrgate.errors import InputError

FILM_SUFFIX = re.compile(r"\.(dcm|dicom|png|jpe?g|tiff?)$")
TABLE_SUFFIX = re.compile(r"\.(csv|tsv|xls[xm]?|parquet|json)(\.gz)?$")
# What an export, a file manager or an earlier ingest leaves among the films.
NOT_A_FILM = re.compile(
    rf"{TABLE_SUFFIX.pattern}|\.(txt|md|pdf|xml|npy|dvc|zip|html|ya?ml)$"
    r"|^(dicomdir|licen[cs]e|thumbs\.db|desktop\.ini|contact_sheet\.png)$"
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
    paths = [one for one in tables if _without_suffix(one).match(pattern.lower())]
    depth = min((path.count("/") for path in paths), default=0)
    return [source / path for path in paths if path.count("/") == depth]


class DataSetReader(CohortConfig):
    """A layout whose label tables have known names."""

    sheet: Path | None = None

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

    @model_validator(mode="after")
    def _refuse_two_splits(self) -> Self:
        if self.split_sheet and self.official_split:
            raise ValueError('"split_sheet" and "official_split" both give a split. Remove one.')
        return self


class TermReader(DataSetReader):
    """A data set with a vocabulary of its own, which `terms` may map differently."""

    terms: dict[str, Finding | None] = Field(default_factory=dict)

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
