"""`cxrgate repro`: `dvc repro`, with a line for each stage, and the models side by side.

DVC runs one stage at a time, but it lets several of its commands work on stages that share no
output. It still decides what is out of date, and records every result.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from cxrgate.cli.dvc_progress import StageProgress
from cxrgate.cli.process import load, show
from cxrgate.cli.stage import open_study, refuse_earlier_graph
from cxrgate.errors import InputError
from cxrgate.study.paths import find_study
from cxrgate.study.stages import STAGES

BEFORE_TRAINING = ("split", "audit_data")
MODEL_STAGES = [stage.name for stage in STAGES if stage.each == "models"]


def repro(
    jobs: Annotated[
        int | None,
        Option(min=1, help="The most models at once. By default, what the GPUs hold, or else one."),
    ] = None,
) -> None:
    """Run `dvc repro` with a line for each stage, and the models side by side on GPUs or cores."""
    folder = find_study(Path.cwd())
    refuse_earlier_graph(folder)
    study = open_study()
    compute, models = study.compute, study.config.model_names
    progress = StageProgress(folder, study.paths.log)
    show(f"All that the stages print is in {study.paths.relative(study.paths.log)}.")
    with ThreadPoolExecutor(1) as pool:
        shared = pool.submit(progress.run, BEFORE_TRAINING)
        # Asking needs torch, which loads while DVC works.
        may_use_gpus = compute.device != "cpu" and study.config.needs_films
        gpus = load("cxrgate.runtime.hardware").visible_gpus() if may_use_gpus else []
    if code := shared.result():
        raise Exit(code)

    at_once = min(jobs or len(gpus) or 1, len(gpus) or len(models), len(models))
    if compute.launcher:
        show("compute.launcher chooses the devices, so the models run one after another.")
    elif at_once > 1:
        chains = {model: [f"{stage}@{model}" for stage in MODEL_STAGES] for model in models}
        _run_chains(progress, chains, compute.processes, gpus, at_once=at_once)
    if code := progress.run():
        raise Exit(code)


def side_by_side(
    run: Callable[[str, Sequence[str]], bool],
    processes: Mapping[str, int],
    gpus: Sequence[str],
    *,
    at_once: int,
) -> list[str]:
    """Run each model once it can have a GPU for each process. Name those that `run` failed for."""
    wanted = {model: count if gpus else 0 for model, count in processes.items()}
    for model, count in wanted.items():
        if count > len(gpus):
            raise InputError(
                f"compute.processes.{model}: {count} processes need as many GPUs, and this machine "
                f"shows {len(gpus)}.\nLower the number."
            )
    # The widest go first, or narrow ones would keep them waiting until the end.
    waiting, free, failed = sorted(wanted, key=lambda model: -wanted[model]), list(gpus), []
    running: dict[Future[bool], tuple[str, list[str]]] = {}
    with ThreadPoolExecutor(at_once) as pool:
        while waiting or running:
            for model in list(waiting):
                if len(running) < at_once and wanted[model] <= len(free):
                    own, free = free[: wanted[model]], free[wanted[model] :]
                    running[pool.submit(run, model, own)] = model, own
                    waiting.remove(model)
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                model, own = running.pop(ended)
                free += own
                if not ended.result():
                    failed.append(model)
    return failed


def _run_chains(
    progress: StageProgress,
    chains: Mapping[str, list[str]],
    processes: Mapping[str, int],
    gpus: Sequence[str],
    *,
    at_once: int,
) -> None:
    """A chain is a list of stages that need nothing of another chain's."""
    wanted, cores = {name: processes.get(name, 1) for name in chains}, load("joblib").cpu_count()

    def run(name: str, own_gpus: Sequence[str]) -> bool:
        threads = max(1, cores // (at_once * wanted[name]))
        environment = {"OMP_NUM_THREADS": str(threads), **os.environ}
        if own_gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(own_gpus)
        return progress.run(["--single-item", *chains[name]], environment) == 0

    if failed := side_by_side(run, wanted, gpus, at_once=at_once):
        raise InputError(
            f"{' and '.join(failed)} failed, as the lines above say.\n"
            "Mend that and run the command again. The other results are kept."
        )
