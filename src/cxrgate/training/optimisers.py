"""The optimiser and learning-rate schedule that a recipe names."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import optim
from torch.optim.optimizer import ParamsT

from cxrgate.config.recipe import Optimisation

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
