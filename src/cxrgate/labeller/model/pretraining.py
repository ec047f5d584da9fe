"""Teach a language model the hospital's own prose, by having it fill in hidden tokens."""

import math
from collections.abc import Sequence
from itertools import batched
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from transformers import DataCollatorForLanguageModeling

from cxrgate.config.labeller import JointNetworkConfig, Pretraining
from cxrgate.errors import InputError
from cxrgate.labeller.model.windows import Windower
from cxrgate.labeller.text.words import Words
from cxrgate.runtime.hardware import choose_device
from cxrgate.training.loop import Run, train
from cxrgate.training.module import TrainingTask
from cxrgate.training.records import Point

VALIDATION_SHARE = 0.01
FEWEST_WINDOWS = 100


class _MaskedBatches(Dataset[tuple[dict[str, Tensor]]]):
    def __init__(self, batches: list[Sequence[list[int]]], tokeniser: Any, seed: int) -> None:
        self._batches, self._seed = batches, seed
        self._collate = DataCollatorForLanguageModeling(tokeniser)

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, step: int) -> tuple[dict[str, Tensor]]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._seed + step)
            return (dict(self._collate([{"input_ids": ids} for ids in self._batches[step]])),)


def pretrain(
    model: Any, tokeniser: Any, reports: Sequence[Words], recipe: Pretraining, *, seed: int
) -> list[Point]:
    """Leave the model at its best checkpoint, and return the curves."""
    windower = Windower(tokeniser, JointNetworkConfig())
    distinct = dict.fromkeys(window for words in reports for window in windower.windows(words))
    windows = list(map(windower.token_ids, distinct))
    if len(windows) < FEWEST_WINDOWS:
        raise InputError(
            f"pretraining needs {FEWEST_WINDOWS} distinct reports, and has {len(windows)}."
        )
    random = np.random.default_rng(seed)
    held_out, learned = np.split(
        random.permutation(len(windows)), [math.ceil(VALIDATION_SHARE * len(windows))]
    )
    epochs = [random.permutation(learned) for _ in range(math.ceil(recipe.epochs))]
    order = np.concatenate(epochs)[: math.ceil(recipe.epochs * len(learned))]
    training, validation = (
        _MaskedBatches(
            list(batched((windows[row] for row in rows), recipe.batch_size)), tokeniser, seed
        )
        for rows in (order, held_out)
    )

    def losses(batch: dict[str, Tensor]) -> dict[str, Tensor]:
        inputs = {name: tensor.to(model.device) for name, tensor in batch.items()}
        # A short batch may happen to hide no token, and then its mean loss is undefined.
        hidden = (inputs["labels"] >= 0).sum().clamp(min=1)
        return {"masked_tokens": model(**inputs, num_items_in_batch=hidden).loss}

    @torch.no_grad()
    def validate() -> dict[str, float]:
        costs = (losses(*validation[step])["masked_tokens"] for step in range(len(validation)))
        return {"log_likelihood": -fmean(map(float, costs))}

    task = TrainingTask(losses, list(model.parameters()), recipe, validate, "log_likelihood")
    return train(model, task, training, Run("pretraining", choose_device())).curves
