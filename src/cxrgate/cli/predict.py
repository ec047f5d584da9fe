"""`cxrgate predict`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import cxrgate
from cxrgate.cli.process import show_all, tune_the_allocator
from cxrgate.errors import InputError
from cxrgate.study.paths import find_study


def predict(
    paths: Annotated[list[Path], Argument(help="Films, or folders of them.")],
    model: Annotated[str, Option(help="A bundle's folder, or models:/NAME@champion.")],
    out: Annotated[Path, Option(help="The folder for the tables.")],
    overlays: Annotated[bool, Option("--overlays", help="Draw each film with its marks.")] = False,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run.")] = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "bf16"] | None,
        Option(help="auto is bf16 where it is native.", show_default="as it was evaluated"),
    ] = None,
) -> None:
    """Score new films. One that cannot be scored is listed with its reason, and the rest go on."""
    from cxrgate.inference.new_films import find_films
    from cxrgate.render.predictions import OVERLAYS, save_predictions

    films = find_films(paths, apart_from=out / OVERLAYS)
    opened = cxrgate.load_model(model, study=_study_or_here(), device=device, precision=precision)
    tune_the_allocator()
    scored = cxrgate.predict(opened, films, heat_maps=overlays)
    show_all(save_predictions(scored, opened, out, overlays=overlays))


def _study_or_here() -> Path:
    if not Path("mlflow.db").exists():
        with suppress(InputError):
            return find_study(Path.cwd())
    return Path.cwd()
