"""What every section of params.yaml shares: strict keys, safe names and readable errors."""

from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode

from cxrgate.data.findings import MAX_FINDINGS, canonical_name
from cxrgate.errors import InputError, suggest

MAX_YAML_DEPTH = 32
MAX_YAML_CHARACTERS = 1_000_000


def check_name(name: str) -> str:
    # Names end up in shell commands, paths and MLflow keys.
    bare = name.replace("_", "").replace("-", "")
    if not (bare.isascii() and bare.isalnum() and name[0].isalnum()):
        raise ValueError(f'"{name}" is not a usable name. Use letters, digits, "_" and "-".')
    return name


Name = Annotated[str, AfterValidator(check_name)]
Finding = Annotated[str, AfterValidator(canonical_name), AfterValidator(check_name)]
Findings = Annotated[list[Finding], Field(max_length=MAX_FINDINGS)]
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown_keys(given, cls.model_fields)
        return given

    @classmethod
    def parse(cls, given: object, *, origin: str) -> Self:
        return parse_as(cls, given, origin=origin)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_settings(path), origin=str(path))

    def files_read(self, folder: Path) -> list[Path]:
        """List the files that these settings point to and dvc.yaml cannot name.

        `folder` is the study's. A change to one reruns the stages that read these settings.
        """
        return []


def refuse_unknown_keys(given: Iterable[object], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise ValueError(f'"{key}" is not a setting. {suggest(str(key), known)}')


def parse_as(kind: Any, given: object, *, origin: str) -> Any:
    """Validate settings. An error names `origin`, the key, and the remedy."""
    try:
        return TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        raise InputError(_describe(error, origin)) from error


def read_settings(path: Path) -> dict[str, Any]:
    """Read a YAML file of settings, with the YAML 1.2 parser that DVC reads params.yaml with."""
    document = _compose(path)
    try:
        settings = document and YAML(typ="safe").constructor.construct_document(document)
    # The last two are for a date that doesn't exist, and a mapping as a key.
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings. Write one `key: value` on each line.")
    return settings


def blank_keys(path: Path, *under: str) -> list[str]:
    """List the keys with nothing after them. YAML reads that as it reads `null`."""
    entries = _compose(path).value
    for name in under:
        nodes = [value for key, value in entries if key.value == name]
        entries = nodes[0].value if nodes and isinstance(nodes[0], MappingNode) else []
    return [key.value for key, value in entries if value.value == ""]


def uses_aliases(path: Path) -> bool:
    return any(isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(path.read_bytes()))


def _compose(path: Path) -> Any:
    """Parse a file into YAML's nodes, and refuse it if its aliases or its nesting go too far."""
    too_deep = InputError(
        f"{path} is nested past the limit of {MAX_YAML_DEPTH} levels.\n"
        "Check its brackets and indentation, and that no alias is inside its own anchor."
    )
    too_long = InputError(
        f"{path} is past the limit of {MAX_YAML_CHARACTERS:,} characters, with its aliases written "
        "out.\nCheck that it is the right file, or shorten it."
    )
    if path.stat().st_size > MAX_YAML_CHARACTERS:
        raise too_long
    try:
        # The parser in C, where it is installed, would overflow the stack and not raise.
        document = YAML(typ="safe", pure=True).compose(path)
    except RecursionError:
        raise too_deep from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error

    # An alias is its anchor's own node, so this visits that once for each use.
    pending, characters = [(document, 1)] if document else [], 0
    while pending:
        node, depth = pending.pop()
        if isinstance(node, ScalarNode):
            characters += len(node.value)
        elif depth > MAX_YAML_DEPTH:
            raise too_deep
        else:
            children = list(chain(*node.value)) if isinstance(node, MappingNode) else node.value
            pending += [(child, depth + 1) for child in children]
            characters += len(children)
        if characters > MAX_YAML_CHARACTERS:
            raise too_long
    return document


def _describe(error: ValidationError, origin: str) -> str:
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"] if part != "[key]")
    where = f"{origin}, {key}" if key else origin
    match first["type"]:
        case "value_error":
            return f"{where}: {first['ctx']['error']}"
        case "missing":
            return f"{where}: this setting is missing. Add it."
        case "too_long":
            return f"{where}: this is past the limit of {first['ctx']['max_length']:,} entries."
        case _:
            return f"{where}: {first['input']!r} is not allowed. {first['msg']}."
