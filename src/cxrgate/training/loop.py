"""Run a training with Lightning, in one process or in each of several."""

import signal
import warnings
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn
from torch.utils.data import Dataset

from cxrgate.errors import InputError
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_precision
from cxrgate.training.checkpoints import Checkpoint
from cxrgate.training.display import ProgressDisplay
from cxrgate.training.loading import explaining_a_timeout, load_batches
from cxrgate.training.module import NetworkModule, TrainingTask
from cxrgate.training.records import Point


@dataclass(frozen=True)
class Run:
    """Where a training runs, and whom it tells."""

    title: str
    device: torch.device
    report: Callable[[Point], None] = lambda _: None
    """It may raise, to stop the run."""
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Fitted[N: nn.Module]:
    """A network at its best checkpoint, and the validation figure that made it so."""

    network: N
    step: int
    value: float
    curves: list[Point]


def train[N: nn.Module](
    network: N, task: TrainingTask, batches: Dataset[Any], run: Run
) -> Fitted[N]:
    """Raise FloatingPointError if training diverges."""
    steps = len(cast(Sized, batches))

    def show_and_report(point: Point) -> None:
        display.show(point)
        run.report(point)

    network.to(run.device).train()
    module = NetworkModule(
        network, task, steps=steps, report=show_and_report, checkpoint=run.checkpoint
    )
    progress = module.progress
    display = ProgressDisplay(run.title, steps, done=progress.step)
    for point in progress.points:
        run.report(point)

    with warnings.catch_warnings(), explaining_a_timeout(), _failing_if_terminated():
        warnings.filterwarnings(
            "ignore", r".*does not have many workers|Found \d+ module.* in eval"
        )
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        if progress.step < steps:
            precision = choose_precision(task.recipe.precision, run.device)
            _trainer(run.device, precision).fit(
                module, load_batches(batches, range(progress.step, steps), run.device)
            )
    network.load_state_dict(progress.best_weights)
    # Lightning leaves it on the CPU.
    network.to(run.device)
    return Fitted(network.eval(), progress.best_step, progress.best_value, progress.points)


@contextmanager
def _failing_if_terminated() -> Iterator[None]:
    """Lightning would exit with 0, and a scheduler would take the training for finished."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None


@contextmanager
def explaining_divergence(key: str) -> Iterator[None]:
    """`key` is where params.yaml holds the recipe."""
    try:
        yield
    except FloatingPointError as error:
        raise InputError(
            f"Training diverged: {error}.\nLower the learning rate under {key} in params.yaml."
        ) from error


def _trainer(device: torch.device, precision: str) -> Trainer:
    return Trainer(
        accelerator=device.type,
        **(_among_ranks() if ranks.count() > 1 else _alone(device)),
        precision="bf16-mixed" if precision == "bf16" else "32-true",
        # Every batch has one shape, so cuDNN's search for the fastest kernels pays off.
        benchmark=True,
        # The batches already span every epoch of the recipe, and are this rank's alone.
        max_epochs=1,
        use_distributed_sampler=False,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _alone(device: torch.device) -> dict[str, Any]:
    # Otherwise Lightning would take a SLURM job that it finds itself in for its own.
    plugins = [LightningEnvironment()]
    return {"devices": [device.index] if device.type == "cuda" else 1, "plugins": plugins}


def _among_ranks() -> dict[str, Any]:
    cluster = ranks.cluster()
    nodes = max(ranks.gathered(cluster.node_rank())) + 1
    shape = {"devices": ranks.count() // nodes, "num_nodes": nodes}
    # Some timm backbones keep layers of their own head, which their features never reach.
    return shape | {"strategy": "ddp_find_unused_parameters_true", "plugins": [cluster]}
