"""The commands behind dvc.yaml. They run in a study's folder."""

import typer

from cxrgate.cli.stages import (
    audit,
    cohorts,
    configure,
    evaluate,
    gallery,
    gate,
    label,
    models,
    paper,
    phantoms,
    promote,
)
from cxrgate.cli.stages.labeller import labeller

stages = typer.Typer(no_args_is_help=True)
stages.add_typer(labeller, name="labeller")
for command in (
    configure.configure,
    phantoms.phantoms,
    label.label,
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
    audit.audit,
    evaluate.evaluate,
    gallery.gallery,
    paper.paper,
    gate.gate,
    promote.promote,
):
    stages.command()(command)
