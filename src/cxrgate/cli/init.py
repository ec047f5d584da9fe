"""`cxrgate init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cxrgate.study.template import create_study


def init(folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Start a study of your own, from the synthetic one."""
    create_study(folder)
    print(f"The study is in {folder}. Run `dvc repro` there.")
