"""The Lightning module that trains any network, with its optimisers and its checkpoints."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from io import BytesIO
from itertools import chain
from pathlib import Path
from pickle import UnpicklingError
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn, optim
from torch.optim.optimizer import ParamsT

from cxrgate.data.files import replacing
from cxrgate.errors import InputError
from cxrgate.models.recipe import Optimisation
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import use_huge_pages
from cxrgate.training.records import Point

type State = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """One file, which each save replaces in one step, so that it is always whole."""

    path: Path
    key: str
    """A hash of the config, the data and the code. No other key's state is ever resumed."""
    seconds_between: float

    def load(self) -> State | None:
        state = None
        if ranks.is_first() and self.path.exists():
            try:
                saved = torch.load(self.path, map_location="cpu", weights_only=True)
            except (EOFError, OSError, RuntimeError, UnpicklingError) as error:
                raise InputError(f"{self.path} is damaged. Delete it to train afresh.") from error
            state = saved["state"] if saved["key"] == self.key else None
        return ranks.from_first(state)

    def save(self, state: State) -> None:
        # Through memory, since torch reports a full disk as an obscure fault of its zip writer.
        content = BytesIO()
        torch.save({"key": self.key, "state": state}, content)
        try:
            with replacing(self.path) as partial, partial.open("wb") as file:
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}.\nFree some space and run "
                "`dvc repro` again. Training resumes from the last checkpoint that was saved."
            ) from error

    def discard(self) -> None:
        """Remove it, and whatever a kill in mid-save left beside it."""
        for path in (self.path, *self.path.parent.glob(f".{self.path.name}.*")):
            path.unlink(missing_ok=True)


# The average reaches back over a tenth of the steps at most, so the random start drops out.
WARM_UP_STEPS = 10


class WeightAverage:
    """An exponential moving average of a network's weights. With a decay of 0 it does nothing."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self._decay = decay
        # The parameters themselves, since an LSTM on a GPU later moves them to new memory.
        tensors = network.state_dict(keep_vars=True).values() if decay else ()
        self._live = [tensor for tensor in tensors if tensor.is_floating_point()]
        self.weights = [tensor.detach().clone() for tensor in self._live]

    @torch.no_grad()
    def update(self, step: int) -> None:
        share_of_new = 1 - min(self._decay, step / (step + WARM_UP_STEPS))
        if self.weights:
            torch._foreach_lerp_(self.weights, self._live, share_of_new)

    def state_dict(self) -> list[Tensor]:
        return self.weights

    def load_state_dict(self, weights: list[Tensor]) -> None:
        for own, saved in zip(self.weights, weights, strict=True):
            own.copy_(saved)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged weights for the length of the block."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for live, average in zip(self._live, self.weights, strict=True):
            held = live.clone()
            live.copy_(average)
            average.copy_(held)


WARM_UP_SHARE = 0.15
COSINE_CYCLES = 5
# The paper's detector slows tenfold at 70,000 and 100,000 of its 120,000 steps.
SLOWDOWNS = (7 / 12, 10 / 12)


def _one_cycle(progress: float) -> float:
    if progress < WARM_UP_SHARE:
        return 0.04 + 0.96 * progress / WARM_UP_SHARE
    return _half_cosine((progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))


def _half_cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _sgd(parameters: ParamsT, **options: Any) -> optim.SGD:
    optimiser = optim.SGD(parameters, momentum=0.9, **options)
    # The fused kernel starts all of these or none, and some weights get their first gradient late.
    for group in optimiser.param_groups:
        for weights in group["params"]:
            optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
    return optimiser


SCHEDULES: dict[str, Callable[[float], float]] = {
    "one_cycle": _one_cycle,
    "cosine_restarts": lambda progress: _half_cosine(progress * COSINE_CYCLES % 1),
    "steps": lambda progress: 0.1 ** sum(progress >= point for point in SLOWDOWNS),
    "constant": lambda _: 1,
}
OPTIMISERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adamw": optim.AdamW,
    "adam": optim.Adam,
    "sgd": _sgd,
}


def create_optimiser(
    parameters: ParamsT, recipe: Optimisation, steps: int
) -> tuple[optim.Optimizer, optim.lr_scheduler.LRScheduler]:
    optimiser = OPTIMISERS[recipe.optimiser](
        parameters, lr=recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    share_of_peak = SCHEDULES[recipe.schedule]
    return optimiser, optim.lr_scheduler.LambdaLR(optimiser, lambda n: share_of_peak(n / steps))


LOSS_POINTS_PER_RUN = 40
MAX_GRADIENT_NORM = 5.0
# Reading a loss makes the host wait for a GPU, which then waits for the host.
STEPS_BETWEEN_READINGS = 25
SMALLEST_IMPROVEMENT = 0.001


@dataclass(frozen=True)
class TrainingTask:
    """What a network learns, and how its progress is judged."""

    losses: Callable[..., dict[str, Tensor]]
    """Called with the parts of a batch."""
    parameters: ParamsT
    recipe: Optimisation
    validate: Callable[[], dict[str, float]]
    selection_metric: str
    patience: float = math.inf
    """Training stops after this many validations without an improvement."""


@dataclass
class Progress:
    """The state of a run, besides the network's and the optimiser's."""

    step: int = 0
    curves: dict[int, dict[str, float]] = field(default_factory=dict)
    recent_losses: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    best_value: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    value_to_beat: float = -math.inf
    stale_validations: int = 0

    @property
    def points(self) -> list[Point]:
        return [Point(step=step, figures=figures) for step, figures in self.curves.items()]


class NetworkModule(LightningModule):
    def __init__(
        self,
        network: nn.Module,
        task: TrainingTask,
        *,
        steps: int,
        report: Callable[[Point], None],
        checkpoint: Checkpoint | None,
    ) -> None:
        """Resume from the checkpoint, if it has a state. The network must be on its device."""
        super().__init__()
        self.network, self.progress = network, Progress()
        self._task, self._report, self._checkpoint = task, report, checkpoint
        self._validation_steps = _spread(task.recipe.validations, steps)
        self._report_steps = _spread(LOSS_POINTS_PER_RUN, steps) | self._validation_steps
        self._optimiser, self._schedule = create_optimiser(task.parameters, task.recipe, steps)
        self._average = WeightAverage(network, task.recipe.weight_averaging)
        self._weights = list(network.parameters())
        self._unread: list[tuple[list[str], Tensor]] = []
        self._last_saved = time.monotonic()
        if state := checkpoint and checkpoint.load():
            self._restore(state)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # The schedule is stepped here, so that a checkpoint never falls between the two.
        return self._optimiser

    def training_step(self, batch: tuple[Any, ...]) -> Tensor:
        self._optimiser.zero_grad()
        losses = self._task.losses(*batch)
        self._losses = {"total": torch.stack(list(losses.values())).sum(), **losses}
        return self._losses["total"]

    def optimizer_zero_grad(self, *_: object, **__: object) -> None:
        """Do nothing. Lightning calls it after `training_step`, where a task may have gradients."""

    def on_after_backward(self) -> None:
        # Lightning's own clipping refuses fused optimisers, though bfloat16 has no loss scale.
        norm = nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM)
        values = torch.stack([norm, *self._losses.values()]).detach()
        self._unread.append((list(self._losses), values))

    def on_train_batch_start(self, _: object, batch_index: int) -> None:
        if batch_index == 1 and self.device.type == "cpu":
            use_huge_pages()

    def on_train_batch_end(self, *_: object) -> None:
        progress = self.progress
        progress.step += 1
        self._schedule.step()
        self._average.update(progress.step)
        if progress.step in self._report_steps or progress.step % STEPS_BETWEEN_READINGS == 0:
            self._read_losses()
        if progress.step in self._report_steps:
            progress.curves[progress.step] = figures = self._figures()
            self._report(Point(step=progress.step, figures=figures))
        if self._checkpoint and ranks.is_first():
            is_due = time.monotonic() - self._last_saved >= self._checkpoint.seconds_between
            if is_due or progress.step in self._validation_steps:
                self._read_losses()
                self._checkpoint.save(self._state())
                self._last_saved = time.monotonic()

    def _read_losses(self) -> None:
        """Fetch the losses from the device, and raise FloatingPointError if any is not finite.

        It is called before weights are validated or saved, so that diverged ones never are.
        """
        unread, self._unread = self._unread, []
        values = iter(torch.cat([own for _, own in unread]).tolist() if unread else ())
        for step, (names, _) in enumerate(unread, start=self.progress.step + 1 - len(unread)):
            size, losses = next(values), {name: next(values) for name in names}
            for name, value in {"loss": losses["total"], "gradient": size}.items():
                if not math.isfinite(value):
                    raise FloatingPointError(f"the {name} is {value} at step {step}")
            self.progress.recent_losses.append(losses)

    def _figures(self) -> dict[str, float]:
        recent = [step for own in ranks.gathered(self.progress.recent_losses) for step in own]
        self.progress.recent_losses = []
        # A batch may have nothing for one of the losses, as when none of its reports has spans.
        figures = {
            f"loss/{name}": fmean(step[name] for step in recent if name in step)
            for name in dict.fromkeys(chain.from_iterable(recent))
        }
        figures["learning_rate"] = self._optimiser.param_groups[0]["lr"]
        if self.progress.step in self._validation_steps:
            with self._average.applied():
                figures |= {f"validation/{name}": value for name, value in self._validate().items()}
        return figures

    def _validate(self) -> dict[str, float]:
        """Validate through the same code that will later predict, and keep the best weights."""
        progress = self.progress
        ranks.agree_on_buffers(self.network)
        self.network.eval()
        figures = self._task.validate()
        self.network.train()
        # A tie goes to the later weights, which have seen more films.
        if (value := figures[self._task.selection_metric]) >= progress.best_value:
            progress.best_value, progress.best_step = value, progress.step
            progress.best_weights = {
                name: tensor.to("cpu", copy=True)
                for name, tensor in self.network.state_dict().items()
            }
        progress.stale_validations += 1
        if value > progress.value_to_beat:
            progress.value_to_beat, progress.stale_validations = value + SMALLEST_IMPROVEMENT, 0
        self.trainer.should_stop = progress.stale_validations >= self._task.patience
        return figures

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "optimiser": self._optimiser,
            "schedule": self._schedule,
            "average": self._average,
        }

    def _state(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | {"progress": asdict(self.progress)}

    def _restore(self, state: State) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.progress = Progress(**state["progress"])


def _spread(count: int, steps: int) -> set[int]:
    """Space `count` steps evenly, ending on the last."""
    return {math.ceil(steps * (index + 1) / count) for index in range(count)}
