"""Render a template as one HTML file, in which users' text stays text."""

import base64
import math
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from cxrgate.io.files import replacing
from cxrgate.render.dossier.gauges import gauge_of
from cxrgate.render.dossier.wording import in_words
from cxrgate.render.metric_tables import title_of


def write_page(template: str, path: Path, /, **facts: object) -> None:
    environment = Environment(
        loader=PackageLoader("cxrgate.render.dossier"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["finite"] = math.isfinite
    environment.filters |= {
        "count": "{:,}".format,
        "embedded": _embedded,
        "gauge": gauge_of,
        "metric": title_of,
        "words": in_words,
    }
    with replacing(path) as partial:
        partial.write_text(environment.get_template(template).render(facts), encoding="utf-8")


def _embedded(picture: Path) -> str:
    kind = "png" if picture.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture.read_bytes()).decode()}"
