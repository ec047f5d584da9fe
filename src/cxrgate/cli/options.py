"""Parse options that take the form NAME=VALUE."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from cxrgate.errors import InputError

LABEL_MEANINGS = {"1": 1, "0": 0, "unknown": None}

LabelWords = Annotated[
    list[str] | None,
    Option(metavar="WORD=1|0|unknown", help="What another word for a label means."),
]


def named_files(option: str, given: Sequence[str] | None) -> dict[str, Path]:
    return {
        name: Path(file).expanduser() for name, file in _pairs(option, given, "NAME=FILE").items()
    }


def label_words(option: str, given: Sequence[str] | None) -> dict[str, int | None]:
    words = _pairs(option, given, "WORD=MEANING")
    for word, meaning in words.items():
        if meaning not in LABEL_MEANINGS:
            raise InputError(f"{option} {word}={meaning}: the meaning must be 1, 0 or unknown.")
    return {word: LABEL_MEANINGS[meaning] for word, meaning in words.items()}


def _pairs(option: str, given: Sequence[str] | None, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = text.partition("=")
        if not (name and value):
            raise InputError(f'{option} "{text}" is incomplete. Write {option} {form}.')
        if name in pairs:
            raise InputError(f'{option} names "{name}" twice. Give each its own name.')
        pairs[name] = value
    return pairs
