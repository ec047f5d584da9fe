"""What a stage's result follows from, besides the files that dvc.yaml names, as hashes.

Nothing here is listed by hand. The code is all that the stage's `run` can reach, and the settings
are those that this code reads from `study.config`. Depending on the source files themselves would
put the install's path in dvc.lock, and would count a docstring as a change.
"""

import ast
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from cxrgate.data.files import hash_files, hash_text
from cxrgate.data.settings import Section
from cxrgate.data.sheets import file_of
from cxrgate.study.syntax import Definition, reachable

# These record a result, show it or hasten it. A module that is missing here only costs a rerun.
INERT = (
    "cxrgate.registry",
    "cxrgate.runtime.hardware",
    "cxrgate.runtime.progress",
    "cxrgate.study.fingerprints",
    "cxrgate.training.display",
)


class Configured(Protocol):
    @property
    def folder(self) -> Path: ...

    @property
    def config(self) -> Section: ...


@dataclass(frozen=True)
class Fingerprint:
    roots: frozenset[str]
    """The definitions that all of its code is reached from."""
    code: str
    settings: str
    files: tuple[Path, ...]
    """Those that its settings point to and dvc.yaml cannot name, such as a backbone's weights."""

    @property
    def text(self) -> str:
        return f"code {self.code}\nsettings {self.settings}\nfiles {hash_files(self.files)}\n"


def fingerprint(study: Configured, module: str, name: str | None = None) -> Fingerprint:
    """`module` is the stage's, and `name` the cohort or model that it is run for."""
    run = f"{module}.run"
    settings = dict(_settings_read(reachable([run], skipping=INERT), study.config, name))
    sections = list(_sections_in(settings))
    # A section's own class is code too: an architecture builds its network, and a reader reads.
    roots = frozenset([run, *(class_name(type(section)) for section in sections)])
    files = {file_of(path) for section in sections for path in section.files_read(study.folder)}
    return Fingerprint(
        roots,
        hash_code(roots),
        hash_text(json.dumps(to_jsonable_python(sorted(settings.items())))),
        tuple(sorted(filter(Path.is_file, files))),
    )


def hash_code(roots: Iterable[str]) -> str:
    return hash_text("\n".join(one.text for one in reachable(set(roots), skipping=INERT)))


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _settings_read(
    code: Iterable[Definition], config: Section, name: str | None
) -> Iterator[tuple[str, Any]]:
    """In any function that takes a study, `name` is the stage's own. A test holds us to that."""

    def read_in(node: ast.AST) -> Iterator[tuple[str, Any]]:
        match node:
            case ast.Subscript(ast.Attribute(owner, key), ast.Name("name")) if _is_config(owner):
                yield f"{key}.{name}", getattr(config, key).get(name)
            case ast.Attribute(owner, key) if _is_config(owner):
                yield key, getattr(config, key)
            case _ if _is_config(node):
                yield "", config
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from read_in(child)

    for definition in code:
        for node in definition.nodes if "study.config" in definition.text else ():
            yield from read_in(node)


def _is_config(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Name("study"), "config"):
            return True
    return False


def _sections_in(value: object) -> Iterator[Section]:
    if isinstance(value, Section):
        yield value
        value = dict(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _sections_in(part)
