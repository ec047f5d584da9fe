"""`cxrgate stage`, which dvc.yaml runs. With a launcher in params, the command becomes that."""

import gc
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cxrgate.cli.process import load, tune_the_allocator
from cxrgate.errors import InputError, refuse_unknown, suggest
from cxrgate.study.paths import PARAMS, find_study
from cxrgate.study.stages import LABELLER_STAGES, STAGES, Stage
from cxrgate.study.trial import is_trial

if TYPE_CHECKING:
    from cxrgate.study.api import Study

PACKAGE = "cxrgate.study.stages"
# No part of the graph: it adds a worker to the search that `bundle` runs.
TUNE = Stage("tune", "train", each="models")
# Stages import libraries as they go, and the collector would search those again and again.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def open_study() -> "Study":
    return load("cxrgate.study.api").Study(find_study(Path.cwd()))


def refuse_earlier_graph(folder: Path) -> None:
    earlier = load("cxrgate.migrations.study")
    if earlier.needs_upgrade(folder):
        raise InputError(earlier.UPGRADE)


def stage(
    name: str,
    entry: Annotated[str, Argument(help="Its cohort or model.")] = "",
    launched: Annotated[
        bool, Option("--launched", help="This is one of a launcher's processes.")
    ] = False,
) -> None:
    """Run one stage of dvc.yaml."""
    refuse_earlier_graph(folder := find_study(Path.cwd()))
    with _collecting_seldom():
        if name == "labeller":
            chosen = _named(entry, LABELLER_STAGES)
            _run(chosen, load("cxrgate.study.loading").LabellerFolder(folder))
        else:
            _run_in_study(_named(name, (*STAGES, TUNE)), entry, launched=launched)


def _named(name: str, stages: tuple[Stage, ...]) -> Stage:
    known = {own.name: own for own in stages}
    refuse_unknown("cxrgate stage", [name], "is no stage", known)
    return known[name]


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _run(chosen: Stage, *arguments: object) -> None:
    module = load(f"{PACKAGE}.{chosen.module}")
    tune_the_allocator()
    getattr(module, chosen.function or chosen.name)(*arguments)


def _run_in_study(chosen: Stage, entry: str, *, launched: bool) -> None:
    study = open_study()
    if chosen.name == "promote":
        _draw_the_paper(study)
    if chosen.each is None:
        return _run(chosen, study)
    if entry not in (entries := getattr(study.config, chosen.each)):
        raise InputError(
            f'{PARAMS} has no "{entry}" under {chosen.each}. {suggest(entry, entries)}'
        )
    if chosen.each == "models" and entry in study.config.trained_models:
        return _run_for_network(chosen, study, entry, launched=launched)
    if chosen == TUNE:
        raise InputError(f"{entry} is an imported model, so there is nothing to tune.")
    return _run(chosen, study, entry)


def _draw_the_paper(study: "Study") -> None:
    """Do it beside the dossiers, since dvc.yaml cannot name an output that few studies have."""
    shutil.rmtree(study.paths.paper, ignore_errors=True)
    if (paper := study.config.paper) and not is_trial(study.paths):
        load("cxrgate.study.paper").write_paper(study, paper)


def _run_for_network(chosen: Stage, study: "Study", name: str, *, launched: bool) -> None:
    """Share the tuning, the training or the scoring among a launcher's processes."""
    is_bundle = chosen.name == "bundle"
    if is_bundle and not load(f"{PACKAGE}.models").needs_training(study, name):
        return _run(chosen, study, name)
    if not launched and (launcher := study.compute.launcher_of(name)):
        _become_the_launcher(launcher)
    ranks, hardware = load("cxrgate.runtime.ranks"), load("cxrgate.runtime.hardware")
    in_step = nullcontext()
    if launched:
        local_rank = ranks.cluster().local_rank()
        in_step = ranks.joined(hardware.choose_device(study.compute.device, local_rank=local_rank))
    if chosen.name == "predict":
        with in_step:
            return _run(chosen, study, name)

    training = load(f"{PACKAGE}.train")
    tune_the_allocator()
    # Each process is a worker with trials of its own, so they join each other only afterwards.
    tuning = training.search(study, name)
    if is_bundle:
        with in_step:
            if launched:
                study.compute.check_batches(study.config.batch_sizes, name, launched=ranks.count())
            training.train(study, name, tuning)
            is_first = ranks.is_first()
        if is_first:
            _run(chosen, study, name)
    return None


def _become_the_launcher(launcher: list[str]) -> None:
    """It runs this command again in each of its processes, with --launched."""
    if (program := shutil.which(launcher[0])) is None:
        raise InputError(
            f'{PARAMS}, compute.launcher: there is no program "{launcher[0]}".\n'
            "Give one word to an item, as in [torchrun, --nproc-per-node=2, --no-python]."
        )
    os.execv(program, [*launcher, *sys.argv, "--launched"])
