"""Render a template as one HTML file, in which users' text stays text."""

import base64
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cxrgate.data.files import replacing


def write_page(
    package: str,
    template: str,
    path: Path,
    facts: Mapping[str, object],
    filters: Mapping[str, Callable[[Any], object]] | None = None,
) -> None:
    """The template is in the package's `templates` folder, and may extend our base.html."""
    environment = _environment(package, *(filters or {}).items())
    with replacing(path) as partial:
        partial.write_text(environment.get_template(template).render(facts), encoding="utf-8")


@lru_cache(maxsize=8)
def _environment(package: str, *filters: tuple[str, Callable[[Any], object]]) -> Environment:
    """Keep the compiled templates, since compiling a page takes longer than filling it in."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("cxrgate.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["finite"] = math.isfinite
    environment.filters |= {"count": "{:,}".format, "embedded": _embedded, "words": in_words}
    environment.filters |= dict(filters)
    return environment


def _embedded(picture: Path) -> str:
    kind = "png" if picture.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture.read_bytes()).decode()}"


def in_words(name: str) -> str:
    return name.replace("_", " ")
