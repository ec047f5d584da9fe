"""Films that show a model's shortcuts. They are drawn anew each time, from what may be shown."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cxrgate.audit.figures import EXAMPLES_FILE
from cxrgate.audit.reliance import parts_named
from cxrgate.audit.transplants import dissector, transplanted
from cxrgate.data.tables import load_table
from cxrgate.report.dossier.audit import Example
from cxrgate.study.loading import films_on_show, load_films, load_held_out, load_manifest

if TYPE_CHECKING:
    from cxrgate.study.api import Study


def load_examples(study: "Study", model: str) -> Iterator[Example]:
    """Of each finding's pairs, take the one whose score moves by the median amount."""
    size = load_manifest(study, model).size
    if size is None or not (path := study.paths.audits / model / EXAMPLES_FILE).exists():
        return
    test, pairs = load_held_out(study, study.config.audited_cohort), load_table(path)
    allowed = set(films_on_show(study, test)["image_id"])
    pairs = pairs[pairs["image_id"].isin(allowed) & pairs["donor_id"].isin(allowed)]
    pairs = pairs.iloc[(pairs["score_with_part"] - pairs["score"]).argsort()]
    for finding in study.config.gates.findings:
        if rows := pairs[pairs["finding"] == finding].to_dict("records"):
            pair = rows[len(rows) // 2]
            ids = [pair["image_id"], pair["donor_id"]]
            films = load_films(study, test.subset(ids), size)
            places = list(map(films.cohort.images["image_id"].tolist().index, ids))
            own, donor = map(dissector(films), places)
            changed = transplanted(own, dict.fromkeys(parts_named(pair["part"]), donor))
            without, giver = films.pixels(places)
            scores = pair["score"], pair["score_with_part"]
            yield Example(finding, pair["part"], without, changed, giver, *scores)
