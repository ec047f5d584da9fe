"""The labeller's language model: load it, cut reports into its windows, and pretrain it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import Dataset
from transformers import (
    AutoModelForMaskedLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    RobertaConfig,
    RobertaTokenizer,
)

from cxrgate.errors import InputError
from cxrgate.labeller.config import TINY_ENCODER, JointNetworkConfig, Pretraining
from cxrgate.labeller.words import Words
from cxrgate.runtime.hardware import choose_device, seeded
from cxrgate.training.loop import Run, train
from cxrgate.training.module import Checkpoint, TrainingTask
from cxrgate.training.records import Point

type Window = tuple[tuple[int, ...], ...]
"""The tokens of each of its words."""

# No word of a report is longer, and this way any string of letters fits a window.
MAX_TOKENS_PER_WORD = 24
SPECIAL_TOKENS = 2
TOKENS_PER_BATCH = 2048
MOST_PADDING = 0.25
WORDS_REMEMBERED = 50_000

TINY_VOCABULARY = 1000

VALIDATION_SHARE = 0.01
FEWEST_WINDOWS = 100

type MaskedBatch = dict[str, Tensor]


def spaced(word: str) -> str:
    """Space a word as prose would, whatever spacing the report had."""
    return f" {word}" if word[:1].isalnum() or word == "(" else word


class Windower:
    def __init__(self, tokeniser: Any, config: JointNetworkConfig) -> None:
        self.tokeniser = tokeniser
        self._room = config.window - SPECIAL_TOKENS
        self._joins_sentences = config.context == "report"
        self._tokens_of = lru_cache(WORDS_REMEMBERED)(self._tokenise)

    def windows(self, words: Words) -> list[Window]:
        """Pack whole sentences into windows. Only a sentence longer than a window is cut."""
        windows: list[list[tuple[int, ...]]] = []
        room = 0
        for sentence in words.sentences:
            tokens = [self._tokens_of(words.spellings[word]) for word in sentence]
            if not self._joins_sentences or sum(map(len, tokens)) > room:
                room = 0
            for word in tokens:
                if len(word) > room:
                    windows.append([])
                    room = self._room
                windows[-1].append(word)
                room -= len(word)
        return list(map(tuple, windows))

    def token_ids(self, window: Window) -> list[int]:
        tokens = (token for word in window for token in word)
        return [self.tokeniser.cls_token_id, *tokens, self.tokeniser.sep_token_id]

    def _tokenise(self, word: str) -> tuple[int, ...]:
        tokens = self.tokeniser.encode(spaced(word), add_special_tokens=False)
        return tuple(tokens[:MAX_TOKENS_PER_WORD] or [self.tokeniser.unk_token_id])


def padded_length(window: Window, multiple: int) -> int:
    return math.ceil((sum(map(len, window)) + SPECIAL_TOKENS) / multiple) * multiple


def like_lengths(windows: Iterable[Window], multiple: int) -> Iterator[list[Window]]:
    """Batch each distinct window once, with little padding. Reports repeat themselves a lot."""
    lengths = {window: padded_length(window, multiple) for window in windows}
    batch: list[Window] = []
    for window in sorted(lengths, key=lengths.__getitem__, reverse=True):
        if batch:
            longest = lengths[batch[0]]
            is_full = longest * (len(batch) + 1) > TOKENS_PER_BATCH
            if is_full or lengths[window] < longest * (1 - MOST_PADDING):
                yield batch
                batch = []
        batch.append(window)
    if batch:
        yield batch


def open_language_model(name: str, reports: Iterable[Words]) -> tuple[Any, Any]:
    """Give a masked language model and its tokeniser. Only the tiny one needs the reports."""
    if name == TINY_ENCODER:
        return _tiny(reports)
    try:
        model = AutoModelForMaskedLM.from_pretrained(name, use_safetensors=True, dtype="float32")
        return model, load_tokeniser(name)
    # The hub's client reports a bad name, a missing file and a dead network each in its own way.
    except Exception as error:
        raise InputError(
            f'encoder.model: "{name}" cannot be loaded: {str(error).strip().splitlines()[0]}\n'
            "Name a masked language model with safetensors weights, or a folder that holds one."
        ) from error


def load_tokeniser(source: str | Path) -> Any:
    return AutoTokenizer.from_pretrained(source)


def _tiny(reports: Iterable[Words]) -> tuple[Any, Any]:
    texts = ("".join(map(spaced, words.spellings)) for words in reports)
    tokeniser = RobertaTokenizer().train_new_from_iterator(
        texts, TINY_VOCABULARY, show_progress=False
    )
    config = RobertaConfig(
        vocab_size=len(tokeniser),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=520,
        pad_token_id=tokeniser.pad_token_id,
    )
    return AutoModelForMaskedLM.from_config(config), tokeniser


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
    """Train the model to fill in masked tokens. Keep its best weights, and return the curves."""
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
        return {"log_likelihood": -fmean(float(sum(shares_of_loss(batches))) for batches in steps)}

    task = TrainingTask(losses, list(model.parameters()), recipe, validate, "log_likelihood")
    run = Run("pretraining", choose_device(), checkpoint=checkpoint)
    return train(model, task, training, run).curves
