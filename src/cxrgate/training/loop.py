"""Run a training with Lightning, in one process or in each of several."""

import gc
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import DataLoader, Dataset

from cxrgate.errors import InputError
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_precision
from cxrgate.training.display import ProgressDisplay
from cxrgate.training.module import Checkpoint, NetworkModule, TrainingTask
from cxrgate.training.records import Point

# On a CPU, a loader would only take a core from the network.
READS_AHEAD = {"cpu": False, "cuda": True}
BATCHES_AHEAD = 2
# Longer than the pixel store waits for another process to finish writing.
TIMEOUT_SECONDS = 660
ALIGNMENT = 64


def load_batches(batches: Dataset[Any], steps: range, device: torch.device) -> DataLoader[Any]:
    """Return a loader of these steps' batches. Beside a GPU, another process reads them ahead."""
    if not READS_AHEAD[device.type]:
        return DataLoader(batches, batch_size=None, sampler=steps)
    # A fork that collected an earlier run's garbage would call CUDA to free it, and abort.
    gc.collect()
    return DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        # Pixels are only read there, not changed, so one process is enough.
        num_workers=1,
        multiprocessing_context="fork",
        prefetch_factor=BATCHES_AHEAD,
        collate_fn=_SharedBlocks(),
        timeout=TIMEOUT_SECONDS,
        pin_memory=device.type == "cuda",
    )


@contextmanager
def explaining_a_timeout() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "DataLoader timed out" not in str(error):
            raise
        raise InputError(
            f"No batch came from the loader in {TIMEOUT_SECONDS} seconds.\nCheck that the "
            "study's disk answers and that /dev/shm has room, and run `dvc repro` again."
        ) from error


class _SharedBlocks:
    """Move each batch into one block of shared memory, so that it crosses as a single file.

    New pages cost more than the copy, so blocks are used in turn: those that are read ahead, and
    the one that the trainer holds. A batch is good only until the next is taken, or it is pinned.
    """

    def __init__(self) -> None:
        self._blocks = deque(torch.empty(0, dtype=torch.uint8) for _ in range(BATCHES_AHEAD + 1))

    def __call__(self, batch: Any) -> Any:
        sizes = (leaf.nbytes for leaf in tree_leaves(batch) if isinstance(leaf, Tensor))
        *starts, needed = accumulate((size + -size % ALIGNMENT for size in sizes), initial=0)
        block, places = self._blocks.popleft(), iter(starts)
        if len(block) < needed:
            # With room to spare, since a batch's number of boxes varies.
            block = torch.empty(needed + needed // 16, dtype=torch.uint8).share_memory_()
        self._blocks.append(block)

        def moved(tensor: Tensor) -> Tensor:
            own = block.narrow(0, next(places), tensor.nbytes)
            return own.view(tensor.dtype).view(tensor.shape).copy_(tensor)

        return tree_map_only(Tensor, moved, batch)


@dataclass(frozen=True)
class Run:
    """A training's title, its device, the listener for its curves, and its checkpoint."""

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
    """Train a network, and return it with its best validated weights.

    Raises:
        FloatingPointError: A loss or a gradient is not finite.
    """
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
    """Exit with 143 on SIGTERM. Lightning would exit with 0, which a scheduler takes for done."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None


@contextmanager
def explaining_divergence(key: str) -> Iterator[None]:
    """Turn a divergence into an InputError that names `key`, the recipe's place in params.yaml."""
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
