"""Teach a language model the hospital's own prose, by having it fill in hidden tokens."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import Dataset
from transformers import DataCollatorForLanguageModeling

from cxrgate.config.labeller import JointNetworkConfig, Pretraining
from cxrgate.errors import InputError
from cxrgate.labeller.model.windows import Windower
from cxrgate.labeller.text.words import Words
from cxrgate.runtime.hardware import choose_device, seeded
from cxrgate.training.checkpoints import Checkpoint
from cxrgate.training.loop import Run, train
from cxrgate.training.module import TrainingTask
from cxrgate.training.records import Point

VALIDATION_SHARE = 0.01
FEWEST_WINDOWS = 100

type MaskedBatch = dict[str, Tensor]


class _MaskedBatches(Dataset[tuple[list[MaskedBatch], int]]):
    """Each step's batches, whose gradients are summed, and a seed for the model's own draws."""

    def __init__(
        self, windows: Iterable[list[int]], recipe: Pretraining, tokeniser: Any, seed: int
    ) -> None:
        self._steps = list(batched(windows, recipe.batch_size * recipe.accumulation))
        self._batch_size, self._seed = recipe.batch_size, seed
        self._collate = DataCollatorForLanguageModeling(tokeniser)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, step: int) -> tuple[list[MaskedBatch], int]:
        # Masked together, so that how a step is divided changes nothing.
        with seeded(self._seed + step, torch.device("cpu")):
            whole = self._collate([{"input_ids": ids} for ids in self._steps[step]])
        parts = zip(*(tensor.split(self._batch_size) for tensor in whole.values()), strict=True)
        batches = [dict(zip(whole, part, strict=True)) for part in parts]
        return batches, self._seed + len(self) + step


def pretrain(
    model: Any,
    tokeniser: Any,
    reports: Sequence[Words],
    recipe: Pretraining,
    *,
    seed: int,
    checkpoint: Checkpoint | None = None,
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
        _MaskedBatches((windows[row] for row in rows), recipe, tokeniser, seed)
        for rows in (order, held_out)
    )

    def shares_of_loss(batches: list[MaskedBatch]) -> Iterator[Tensor]:
        # A short step may happen to hide no token, and then its mean loss is undefined.
        hidden = max(1, sum(int((batch["labels"] >= 0).sum()) for batch in batches))
        for batch in batches:
            inputs = {name: tensor.to(model.device) for name, tensor in batch.items()}
            labels, logits = inputs.pop("labels"), model(**inputs).logits
            costs = cross_entropy(
                logits.flatten(end_dim=1).float(), labels.flatten(), reduction="sum"
            )
            yield costs / hidden

    def losses(batches: list[MaskedBatch], seed: int) -> dict[str, Tensor]:
        total = torch.zeros((), device=model.device)
        with seeded(seed, model.device):
            for number, share in enumerate(shares_of_loss(batches), start=1):
                # The loop takes the last batch's gradient. The others free their memory here.
                if number < len(batches):
                    share.backward()
                    share = share.detach()
                total = total + share
        return {"masked_tokens": total}

    @torch.no_grad()
    def validate() -> dict[str, float]:
        steps = (validation[step][0] for step in range(len(validation)))
        return {"log_likelihood": -fmean(float(sum(shares_of_loss(one))) for one in steps)}

    task = TrainingTask(losses, list(model.parameters()), recipe, validate, "log_likelihood")
    run = Run("pretraining", choose_device(), checkpoint=checkpoint)
    return train(model, task, training, run).curves
