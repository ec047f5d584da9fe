"""`cxrgate init` and `cxrgate upgrade`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cxrgate.cli.process import load
from cxrgate.study.paths import find_study
from cxrgate.study.template import NEXT_STEPS, create_study

KINDS = "films trains on your own. The last three judge a model that you have."


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    kind: Annotated[
        Literal["demo", "films", "scores", "onnx", "python"], Option("--for", help=KINDS)
    ] = "demo",
    boxes: Annotated[
        bool, Option("--boxes", help="With --for films: train the recommended detector too.")
    ] = False,
) -> None:
    """Start a study."""
    create_study(folder, kind, boxes=boxes)
    print(f"The study is in {folder}.\n{NEXT_STEPS[kind]}")
    if boxes:
        print("The detector also needs your hospital's boxes, in data/raw/home/boxes.csv.")


def upgrade() -> None:
    """Bring a study of an earlier release to this one, and keep its trained models."""
    load("cxrgate.study.upgrade").upgrade(find_study(Path.cwd()))
