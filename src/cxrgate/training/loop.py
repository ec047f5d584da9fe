"""Run a course of training with Lightning, on whatever device there is."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch import nn
from torch.utils.data import DataLoader, Dataset

from cxrgate import layout
from cxrgate.config.models import Optimisation
from cxrgate.errors import InputError
from cxrgate.inference.predict import best_device
from cxrgate.training.display import ProgressDisplay
from cxrgate.training.memory import keep_freed_memory
from cxrgate.training.module import Course, NetworkModule
from cxrgate.training.records import Point


@dataclass(frozen=True)
class Fitted[N: nn.Module]:
    """A network at its best checkpoint, and the validation figure that made it so."""

    network: N
    step: int
    value: float
    curves: list[Point]


def train[N: nn.Module](
    network: N,
    course: Course,
    batches: Dataset[Any],
    *,
    title: str,
    report: Callable[[Point], None],
) -> Fitted[N]:
    """Raise FloatingPointError if training diverges. `report` may raise to stop the run."""
    steps = len(cast(Sized, batches))
    display = ProgressDisplay(title, steps)
    curves: list[Point] = []

    def show_and_report(point: Point) -> None:
        curves.append(point)
        display.show(point)
        report(point)

    keep_freed_memory()
    module = NetworkModule(network.train(), course, steps=steps, report=show_and_report)
    with warnings.catch_warnings():
        # Batches are cheap to make, so loader processes would only take cores from the network.
        warnings.filterwarnings("ignore", ".*does not have many workers")
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        _trainer(course.recipe).fit(module, DataLoader(batches, batch_size=None))
    network.load_state_dict(module.best_weights)
    return Fitted(network.eval(), module.best_step, module.best_value, curves)


@contextmanager
def explaining_divergence(key: str) -> Iterator[None]:
    """`key` is where params.yaml holds the recipe."""
    try:
        yield
    except FloatingPointError as error:
        raise InputError(
            f"Training diverged: {error}.\nLower the learning rate under {key} in {layout.PARAMS}."
        ) from error


def precision_for(recipe: Optimisation) -> str:
    """Choose bfloat16 only where it is native: emulated, it is slower than float32."""
    if recipe.precision != "auto":
        return recipe.precision
    if best_device().type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _trainer(recipe: Optimisation) -> Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    return Trainer(
        accelerator=best_device().type,
        devices=1,
        # Otherwise Lightning would take a SLURM job that it finds itself in for its own.
        plugins=[LightningEnvironment()],
        precision="bf16-mixed" if precision_for(recipe) == "bf16" else "32-true",
        # The batches already span every epoch of the recipe.
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
