"""Write the manual's reference from the code: `python scripts/write_reference.py`.

Each page is written by hand down to `MARK`. The rest comes from the commands' help, the docstrings
under the settings' fields, and the first line of each public function's docstring.
"""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typer.main import get_command

import cxrgate
from cxrgate.cli import app
from cxrgate.datasets.reader import CohortConfig, find_reader, reader_names
from cxrgate.gates.policy import GATES, Policy
from cxrgate.labeller.config import LabellerConfig
from cxrgate.models.config import ModelConfig
from cxrgate.models.recipe import Optimisation
from cxrgate.models.settings import NetworkSettings
from cxrgate.study.config import StudyConfig
from cxrgate.study.registry import Registry

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- scripts/write_reference.py writes the rest. -->\n"
NOT_WRITTEN_BY_USERS = {(ModelConfig, "network"), (NetworkSettings, "backbone_definition")}

type Entry = tuple[str, str]
"""A name as the page shows it, and its meaning."""


def bullets(entries: list[Entry], others: str) -> str:
    """List the entries that have a meaning, and name the rest in one line."""
    lines = [f"- {name}: {meaning}" for name, meaning in entries if meaning]
    if bare := [name for name, meaning in entries if not meaning]:
        lines.append(f"- {others}{', '.join(bare)}.")
    return "\n".join(lines)


def labelled(name: str, choices: str, default: str, *, is_required: bool) -> str:
    code = f"`{name} {choices}`" if choices else f"`{name}`"
    return f"**{code}**" if is_required else f"{code} ({default})" if default else code


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in get_args(getattr(annotation, "__value__", annotation)):
        yield from _parts(part)


def _choices(annotation: Any) -> str:
    """List the values of a Literal, which may be optional. Any other type has none."""
    annotation = getattr(annotation, "__value__", annotation)
    parts = [part for part in get_args(annotation) if part is not type(None)]
    if get_origin(annotation) is Literal:
        return "|".join(map(_in_yaml, parts))
    return _choices(parts[0]) if len(parts) == 1 and get_origin(annotation) is not list else ""


def _in_yaml(value: Any) -> str:
    if value is None or value in ([], {}, Path()) or isinstance(value, BaseModel):
        return ""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_in_yaml, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _commands_in(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands_in(command, f"{word} ")
        elif not command.hidden:
            yield prefix + word, command


def _option(parameter: Any, annotation: Any, *, briefly: bool) -> str:
    flag = parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.opts[0].upper()
    more = "…" if parameter.multiple or parameter.nargs < 0 else ""
    if briefly:
        return labelled(flag + more, "", "", is_required=parameter.required)
    form = (
        parameter.metavar if re.search("[=@-]", parameter.metavar or "") else _choices(annotation)
    )
    if isinstance(default := parameter.show_default, bool):
        default = "" if parameter.default is False else _in_yaml(parameter.default)
    return labelled(flag + more, form, default, is_required=parameter.required)


def commands() -> Iterator[str]:
    """Describe each command. An option is explained again only where its meaning changes."""
    last_meanings = {}
    for name, command in _commands_in(get_command(app)):
        types, entries = get_type_hints(command.callback), []
        for parameter in command.params:
            flag, meaning = parameter.opts[0], parameter.help.removesuffix(" Repeatable.")
            is_known, last_meanings[flag] = last_meanings.get(flag) == meaning, meaning
            option = _option(parameter, types[parameter.name], briefly=is_known)
            entries.append((option, "" if is_known else meaning))
        yield from (f"## {name}", " ".join(command.help.split()), bullets(entries, "As above: "))


@cache
def field_docstrings(kind: type) -> dict[str, str]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError):
        return {}
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def keys_of(
    kind: type[BaseModel], prefix: str = "", /, *, but_for: object = None, **nested: Any
) -> Iterator[Entry]:
    """List a section's keys and those within them, but for the keys of the class `but_for`.

    `nested` gives a key another section than its own, or None.
    """
    classes = [*kind.__mro__, *(GATES if kind is Policy else ())]
    for key, field in kind.model_fields.items():
        owners = [own for own in classes if key in inspect.get_annotations(own)]
        if owners[0] is but_for or (owners[0], key) in NOT_WRITTEN_BY_USERS:
            continue
        parts = list(_parts(field.annotation))
        sections = [part for part in parts if inspect.isclass(part) and issubclass(part, BaseModel)]
        section = nested.get(key, sections[0] if sections else None)
        default = _in_yaml(field.get_default(call_default_factory=True))
        meaning = next(filter(None, (field_docstrings(own).get(key) for own in owners)), "")
        meaning = re.sub(r"docs/((\w[\w-]*)\.md(#[\w-]+)?)", r"[\2](\1)", meaning)
        if meaning or not section:
            choices = _choices(field.annotation)
            yield labelled(prefix + key, choices, default, is_required=field.is_required()), meaning
        if section:
            is_named = any(get_origin(part) is dict for part in parts)
            yield from keys_of(section, f"{prefix}{key}.{'NAME.' * is_named}", but_for=but_for)


def keys_by_kind(kinds: Mapping[str, list[Entry]]) -> Iterator[str]:
    """List each key once, under the kinds that take it."""
    takers, groups = defaultdict(list), defaultdict(list)
    for kind, entries in kinds.items():
        for entry in entries:
            takers[entry].append(f"`{kind}`")
    for entry, names in takers.items():
        groups[tuple(names)].append(entry)
    for names, entries in sorted(groups.items(), key=lambda group: -len(group[0])):
        yield "" if len(names) == len(kinds) else f"For {', '.join(names)}:"
        yield bullets(entries, "Also: ")


def settings() -> Iterator[str]:
    study = list(keys_of(StudyConfig, cohorts=None, models=None, gates=None))
    yield from ("## A study", bullets(study, "Also: "))
    common = list(keys_of(CohortConfig))
    meanings = {meaning for _, meaning in common}
    readers = {
        name: [entry for entry in keys_of(find_reader(name)) if entry[1] not in meanings]
        for name in reader_names()
    }
    yield from ("## A cohort", bullets(common, "Also: "), *keys_by_kind(readers))
    models = {}
    for point in sorted(entry_points(group="cxrgate.architectures"), key=lambda own: own.name):
        if point.module.startswith("cxrgate."):
            models[point.name] = list(keys_of(kind := point.load()))
            if kind.is_trained:
                models[point.name] += keys_of(ModelConfig, recipe=kind.recipe_type)
    yield from ("## A model", *keys_by_kind(models))
    yield from ("## A policy", bullets(list(keys_of(Policy)), "See [gates](gates.md#policy): "))
    shared = ", ".join(f"`{key}`" for key in Optimisation.model_fields)
    yield "## A report labeller"
    yield f"Its `recipe` and `encoder.pretraining` also take a model's {shared}."
    yield bullets(list(keys_of(LabellerConfig, but_for=Optimisation, split=None)), "Also: ")


def _summary(name: str, member: Any) -> Entry:
    member = getattr(member, "fget", None) or getattr(member, "func", member)
    return f"`{name}`", (inspect.getdoc(member) or "").partition("\n")[0]


def _call(name: str, function: Any) -> str:
    """Show the arguments that must be given."""
    if not inspect.isfunction(function):
        return name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    needed = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    shown = [p.name + "=" * (p.kind == p.KEYWORD_ONLY) for p in needed]
    return f"{name}({', '.join(shown + ['…'] * (needed != parameters))})"


def python() -> Iterator[str]:
    places = {
        "cxrgate": {name: getattr(cxrgate, name) for name in cxrgate.__all__}
        | {"imaging.read_radiograph": cxrgate.imaging.read_radiograph},
        "A study": {name: own for name, own in vars(cxrgate.Study).items() if name != "device"},
    }
    for title, members in places.items():
        public = {name: member for name, member in members.items() if not name.startswith("_")}
        entries = [_summary(_call(name, member), member) for name, member in public.items()]
        yield from (f"### {title}", bullets(entries, "Also: "))
    methods = [_call(name, own) for name, own in vars(Registry).items() if name[0] != "_"]
    yield f"The registry has [the commands'](commands.md#registry-status) `{'`, `'.join(methods)}`."
    yield "### cxrgate.stats"
    yield ", ".join(f"`{name}`" for name in cxrgate.stats.__all__) + "."


PAGES = {"commands.md": commands, "params.md": settings, "python.md": python}


def renewed(page: str) -> str:
    head = (DOCS / page).read_text().partition(MARK)[0]
    return head + MARK + "\n" + "\n\n".join(filter(None, PAGES[page]())) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(renewed(page))
