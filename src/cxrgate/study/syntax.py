"""Follow names through source code, without running it, to all that a definition rests on.

The unit is a top-level function, class or constant. Each is read without what cannot shape a
result: comments, docstrings, functions' annotations, log lines, and the wording of an `InputError`.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

# What a module runs on import, besides defining names. It counts with each of them.
MODULE_BODY = "<module>"
EVERY_NAME = "*"
# As an entry point or `pkgutil.resolve_name` spells a name.
NAMED_IN_TEXT = re.compile(r"\w+(\.\w+)+:\w+")


@dataclass
class Definition:
    name: str
    """With its module's, as in cxrgate.stats.roc.delong."""
    nodes: list[ast.stmt] = field(default_factory=list)
    uses: set[str] = field(default_factory=set)
    """The full dotted names that it mentions, ours and other libraries'."""

    @cached_property
    def text(self) -> str:
        return "\n".join([self.name, *sorted(self.uses), *map(ast.unparse, self.nodes)])


def reachable(roots: Collection[str], *, skipping: Iterable[str] = ()) -> list[Definition]:
    """Follow these dotted names within their own top-level packages, but into no module skipped."""
    packages = {root.partition(".")[0] for root in roots}
    skipped = tuple(f"{module}." for module in skipping)
    found: dict[str, Definition] = {}
    waiting, seen = list(roots), set(roots)
    while waiting:
        name = waiting.pop()
        if name.partition(".")[0] in packages and not f"{name}.".startswith(skipped):
            for definition in definitions_of(name):
                found[definition.name] = definition
                waiting += definition.uses - seen
                seen |= definition.uses
    return [found[name] for name in sorted(found)]


def definitions_of(dotted: str) -> list[Definition]:
    """Give what a name stands for: one definition or, for a module, all of its own."""
    module, *rest = dotted.split(".")
    while rest and read_module(f"{module}.{rest[0]}") is not None:
        module += f".{rest.pop(0)}"
    defined = read_module(module) or {}
    if not rest or rest[0] == EVERY_NAME:
        return list(defined.values())
    return [defined[name] for name in (rest[0], MODULE_BODY) if name in defined]


@cache
def read_module(module: str) -> dict[str, Definition] | None:
    """Give None if there is no such module. Each is read once in a process, as it is imported."""
    package, *parts = module.split(".")
    if root := location_of(package):
        stem = root.joinpath(*parts)
        for path in filter(Path.is_file, [stem / "__init__.py", stem.with_suffix(".py")]):
            return _parse(path.read_bytes(), module, is_package=path.name == "__init__.py")
    return None


def location_of(package: str) -> Path | None:
    """Give a top-level package's folder, or a top-level module's file without its suffix."""
    spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        return Path(spec.submodule_search_locations[0])
    return Path(spec.origin).with_suffix("") if spec and spec.origin else None


@cache
def _parse(source: bytes, module: str, *, is_package: bool) -> dict[str, Definition]:
    tree = ast.parse(source)
    meanings = _imported(tree, module if is_package else module.rpartition(".")[0])
    defined: dict[str, Definition] = {}
    for statement in _WithoutInertParts().visit(tree).body:
        for name in _names_bound(statement):
            defined.setdefault(name, Definition(f"{module}.{name}")).nodes.append(statement)
    for name in defined:
        meanings[name].add(f"{module}.{name}")
    for definition in defined.values():
        definition.uses = meanings[EVERY_NAME].union(
            *(_mentions(node, meanings) for node in definition.nodes)
        )
    # A name that is only imported here may be imported from here in turn.
    passed_on = {name: Definition(f"{module}.{name}", uses=uses) for name, uses in meanings.items()}
    return passed_on | defined


def _imported(tree: ast.Module, package: str) -> defaultdict[str, set[str]]:
    meanings = defaultdict[str, set[str]](set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                meanings[alias.asname or top].add(alias.name if alias.asname else top)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                meanings[alias.asname or alias.name].add(f"{origin}.{alias.name}")
    return meanings


def _names_bound(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.TypeAlias():
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            return [node.id for node in names if isinstance(node.ctx, ast.Store)] or [MODULE_BODY]
        case _:
            return [MODULE_BODY]


def _mentions(node: ast.AST, meanings: dict[str, set[str]]) -> Iterator[str]:
    """Yield `a.b.c` whole, so that a module's one member doesn't count as all of them."""
    members = ""
    while isinstance(node, ast.Attribute):
        members, node = f".{node.attr}{members}", node.value
    if isinstance(node, ast.Name):
        yield from (meaning + members for meaning in meanings.get(node.id, ()))
    elif isinstance(node, ast.Constant) and NAMED_IN_TEXT.fullmatch(str(node.value)):
        yield str(node.value).replace(":", ".")
    for child in ast.iter_child_nodes(node):
        yield from _mentions(child, meanings)


class _WithoutInertParts(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        match node:
            case (
                ast.Import()
                | ast.ImportFrom()
                | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[])
                | ast.Expr(value=ast.Constant())
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="log"))))
            ):
                return None
            case ast.Call(func=ast.Name(id="InputError")):
                node.args = []
            case ast.FunctionDef():
                node.returns = None
            case ast.arg():
                node.annotation = None
        return self.generic_visit(node)
