"""The Lightning module that trains any of our networks and keeps its best validated weights."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from cxrgate.config.models import Optimisation
from cxrgate.training.averaging import WeightAverage
from cxrgate.training.optimisers import create_optimiser
from cxrgate.training.records import Point

LOSS_POINTS_PER_RUN = 40
MAX_GRADIENT_NORM = 5.0
SMALLEST_IMPROVEMENT = 0.001


@dataclass(frozen=True)
class Course:
    """What a network is taught, and how its progress is judged."""

    losses: Callable[..., dict[str, Tensor]]
    """Called with the parts of a batch."""
    parameters: ParamsT
    recipe: Optimisation
    validate: Callable[[], dict[str, float]]
    selection_metric: str
    patience: float = math.inf
    """Training stops after this many validations without an improvement."""


class NetworkModule(LightningModule):
    def __init__(
        self, network: nn.Module, course: Course, *, steps: int, report: Callable[[Point], None]
    ) -> None:
        super().__init__()
        self.network = network
        self.best_value = -math.inf
        self.best_step = 0
        self.best_weights: dict[str, Tensor] = {}
        self._course, self._steps, self._report = course, steps, report
        self._validation_steps = _spread(course.recipe.validations, steps)
        self._report_steps = _spread(LOSS_POINTS_PER_RUN, steps) | self._validation_steps
        self._recent_losses: defaultdict[str, list[float]] = defaultdict(list)
        self._value_to_beat, self._stale_validations = -math.inf, 0

    def on_fit_start(self) -> None:
        self._average = WeightAverage(self.network, self._course.recipe.weight_averaging)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        course = self._course
        optimiser, schedule = create_optimiser(course.parameters, course.recipe, self._steps)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: tuple[Any, ...]) -> Tensor:
        losses = self._course.losses(*batch)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise FloatingPointError(f"the loss is {total.item()} at step {self.global_step + 1}")
        for name, loss in {"total": total, **losses}.items():
            self._recent_losses[name].append(loss.item())
        return total

    def on_after_backward(self) -> None:
        # Lightning's own clipping refuses fused optimisers, though bfloat16 has no loss scale.
        nn.utils.clip_grad_norm_(self.parameters(), MAX_GRADIENT_NORM)

    def on_train_batch_end(self, *_: object) -> None:
        self._average.update(self.global_step)
        if self.global_step not in self._report_steps:
            return
        figures = {f"loss/{name}": fmean(values) for name, values in self._recent_losses.items()}
        self._recent_losses.clear()
        figures["learning_rate"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        if self.global_step in self._validation_steps:
            with self._average.applied():
                validated = self._checkpoint()
            figures |= {f"validation/{name}": value for name, value in validated.items()}
        self._report(Point(step=self.global_step, figures=figures))

    def _checkpoint(self) -> dict[str, float]:
        """Validate through the same code that will later predict, and keep the best weights."""
        self.network.eval()
        figures = self._course.validate()
        self.network.train()
        # A tie goes to the later weights, which have seen more films.
        if (value := figures[self._course.selection_metric]) >= self.best_value:
            self.best_value, self.best_step = value, self.global_step
            self.best_weights = {
                name: tensor.to("cpu", copy=True)
                for name, tensor in self.network.state_dict().items()
            }
        self._stale_validations += 1
        if value > self._value_to_beat:
            self._value_to_beat, self._stale_validations = value + SMALLEST_IMPROVEMENT, 0
        self.trainer.should_stop = self._stale_validations >= self._course.patience
        return figures


def _spread(count: int, steps: int) -> set[int]:
    """Space `count` steps evenly, ending on the last."""
    return {math.ceil(steps * (index + 1) / count) for index in range(count)}
