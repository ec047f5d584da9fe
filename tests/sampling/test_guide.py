"""docs/sampling.md, done as it is written, with simulated readers."""

import json
import shlex
from pathlib import Path

from cxrgate.gates import read_plan
from tests.sampling.hospital import fill_in, hospital, images_of, labels_of, table_of
from tests.servers import blocks_of
from tests.support import cxrgate

PLAN, DRAW, COLLECT, CHECK, MORE = blocks_of("sampling.md")
(POLICY,) = blocks_of("sampling.md", "yaml")


def follow(block, exits=0):
    _, *arguments = shlex.split(block.replace("\\\n", " "))
    return " ".join(cxrgate(*arguments, exits=exits).split())


def test_the_guide_goes_from_scores_and_reports_to_a_dossier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(read_plan, "HOSPITALS", 1)
    films = hospital(6000, prevalence=0.05, shift=2.4)
    Path("policy.yaml").write_text(POLICY)
    table_of(films, "score").to_csv("scores.csv", index=False)
    table_of(films, "report").to_csv("report_labels.csv", index=False)
    images_of(films).to_csv("images.csv", index=False)
    true = labels_of(films)

    assert "Passes, by design" in follow(PLAN)
    assert "effusion reported" in follow(DRAW)
    first, second = sorted(Path("sample/sheets").iterdir())
    fill_in(first, true)
    fill_in(second, true | {film: 1 - true[film] for film in list(true)[::20]})
    assert "third.list1.xlsx" in follow(COLLECT, exits=4)
    fill_in("sample/sheets/third.list1.xlsx", true)
    assert "truth.csv" in follow(COLLECT)
    follow(CHECK)
    page = Path("verdict/dossier.html").read_text()
    assert "How the films were chosen" in page
    assert "estimates for all 6,000 films" in page
    assert not any(film in page for film in true)

    follow(MORE)
    for sheet in Path("sample/sheets").glob("*.wave2.xlsx"):
        fill_in(sheet, true)
    follow(COLLECT)
    follow(CHECK)
    assert json.loads(Path("verdict/verdict.json").read_text())["look"]["number"] == 2
