"""The commands behind dvc.yaml. They run in a study's folder, and are no public interface."""

import typer

from cxrgate.cli.stages import (
    cohorts,
    configure,
    evaluate,
    gallery,
    gate,
    models,
    phantoms,
    promote,
)

stages = typer.Typer(no_args_is_help=True)
for command in (
    configure.configure,
    phantoms.phantoms,
    cohorts.ingest,
    cohorts.validate,
    models.preflight,
    cohorts.pack,
    cohorts.leakage,
    cohorts.split,
    models.tune,
    models.train,
    models.seal,
    models.predict,
    evaluate.evaluate,
    gallery.gallery,
    gate.gate,
    promote.promote,
):
    stages.command()(command)
