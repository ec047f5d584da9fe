"""The Lightning module that trains any of our networks and keeps its best validated weights."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from itertools import chain
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from cxrgate.config.recipe import Optimisation
from cxrgate.runtime import ranks
from cxrgate.runtime.memory import use_huge_pages
from cxrgate.training.averaging import WeightAverage
from cxrgate.training.checkpoints import Checkpoint, State
from cxrgate.training.optimisers import create_optimiser
from cxrgate.training.records import Point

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
    """All that a run has come to, besides the network's and the optimiser's state."""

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
        """Take up the checkpoint's state, if it has any. The network must be on its device."""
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
        """Lightning does this after `training_step`, which would lose what a task accumulated."""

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
        """Call it before weights are validated or saved, so that diverged ones never are."""
        unread, self._unread = self._unread, []
        values = iter(torch.cat([own for _, own in unread]).tolist() if unread else ())
        for step, (names, _) in enumerate(unread, start=self.progress.step + 1 - len(unread)):
            size, losses = next(values), {name: next(values) for name in names}
            for name, value in {"loss": losses["total"], "gradient": size}.items():
                if not math.isfinite(value):
                    raise FloatingPointError(f"the {name} is {value} at step {step}")
            self.progress.recent_losses.append(losses)

    def _figures(self) -> dict[str, float]:
        recent = [one for own in ranks.gathered(self.progress.recent_losses) for one in own]
        self.progress.recent_losses = []
        # A batch may have nothing for one of the losses, as when none of its reports has spans.
        figures = {
            f"loss/{name}": fmean(one[name] for one in recent if name in one)
            for name in dict.fromkeys(chain.from_iterable(recent))
        }
        figures["learning_rate"] = self._optimiser.param_groups[0]["lr"]
        if self.progress.step in self._validation_steps:
            with self._average.applied():
                figures |= {f"validation/{name}": one for name, one in self._validate().items()}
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
