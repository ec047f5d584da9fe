"""Cut reports into windows that fit the encoder, and batch windows of like length."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from cxrgate.config.labeller import JointNetworkConfig
from cxrgate.labeller.text.words import Words

type Window = tuple[tuple[int, ...], ...]
"""The tokens of each of its words."""

# No word of a report is longer, and this way any string of letters fits a window.
MAX_TOKENS_PER_WORD = 24
SPECIAL_TOKENS = 2
TOKENS_PER_BATCH = 2048
MOST_PADDING = 0.25
WORDS_REMEMBERED = 50_000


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
        """Hold every word once. Only a sentence that no window could hold is cut."""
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
