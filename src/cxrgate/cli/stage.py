"""`cxrgate stage`, which dvc.yaml runs. With a launcher in params, a command becomes that."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from cxrgate.cli.process import load, tune_the_allocator
from cxrgate.errors import InputError, suggest
from cxrgate.study.paths import PARAMS, find_study
from cxrgate.study.stages import LABELLER_STAGES, STAGES, Stage

if TYPE_CHECKING:
    from cxrgate.study.api import Study

Launched = Annotated[bool, Option("--launched", help="This is one of a launcher's processes.")]


def open_study() -> "Study":
    return load("cxrgate.study.api").Study(find_study(Path.cwd()))


def _run(stage: Stage, *arguments: object) -> None:
    module = load(stage.module)
    tune_the_allocator()
    module.run(*arguments)


def _run_entry(stage: Stage, name: str, *, launched: bool = False) -> None:
    study = open_study()
    if name not in (entries := getattr(study.config, stage.each or "")):
        raise InputError(f'{PARAMS} has no "{name}" under {stage.each}. {suggest(name, entries)}')
    trained = study.config.trained_models.get(name)
    has_work = trained and (stage.launch == "ranks" or (stage.launch and trained.is_tuned))
    if has_work and not launched and (launcher := study.compute.launcher_of(name)):
        _become_the_launcher(launcher)
    with ExitStack() as joining:
        if launched:
            load(stage.module)
            from cxrgate.runtime import ranks
            from cxrgate.runtime.hardware import choose_device

            device = choose_device(study.compute.device, local_rank=ranks.cluster().local_rank())
            if stage.launch == "ranks":
                joining.enter_context(ranks.joined(device))
            if stage.name == "train":
                study.compute.check_batches(study.config.batch_sizes, name, launched=ranks.count())
        _run(stage, study, name)


def _become_the_launcher(launcher: list[str]) -> None:
    """It runs this command again in each of its processes, with --launched."""
    if (program := shutil.which(launcher[0])) is None:
        raise InputError(
            f'{PARAMS}, compute.launcher: there is no program "{launcher[0]}".\n'
            "Give one word to an item, as in [torchrun, --nproc-per-node=2, --no-python]."
        )
    os.execv(program, [*launcher, *sys.argv, "--launched"])


def _add_stage(stage: Stage) -> None:
    def once() -> None:
        _run(stage, open_study())

    def for_an_entry(name: str) -> None:
        _run_entry(stage, name)

    def in_each_process(name: str, launched: Launched = False) -> None:
        _run_entry(stage, name, launched=launched)

    command = in_each_process if stage.launch else for_an_entry if stage.each else once
    stages.command(stage.name)(command)


def _add_labeller_stage(stage: Stage) -> None:
    @labeller_stages.command(stage.name)
    def once() -> None:
        _run(stage, load("cxrgate.study.labeller").LabellerStudy(find_study(Path.cwd())))


stages, labeller_stages = Typer(no_args_is_help=True), Typer(no_args_is_help=True)
stages.add_typer(labeller_stages, name="labeller")
for _stage in STAGES:
    _add_stage(_stage)
for _stage in LABELLER_STAGES:
    _add_labeller_stage(_stage)
