"""Parse options of the form NAME=VALUE, and name options in the library's messages."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option
from typer.core import TyperCommand

from cxrgate.errors import InputError

LABEL_MEANINGS = {"1": 1, "0": 0, "unknown": None}

IMAGES = "Patient ids, and columns for subgroups."
OUT = "The folder to write to."
SEED = "The same seed draws the same sample."

LabelWords = Annotated[
    list[str] | None,
    Option(metavar="WORD=1|0|unknown", help="What another word for a label means."),
]
Headings = Annotated[
    list[str] | None,
    Option(metavar="OURS=YOURS", help="Your heading for a column, as in image_id=Study."),
]
Prevalences = Annotated[
    list[str] | None,
    Option(
        metavar="[FINDING=]SHARE",
        help="How common a finding is for you. It governs predictive values, "
        "calibration and the counts per 1,000 films.",
    ),
]

_options: ContextVar[dict[str, str]] = ContextVar("options")


class StrictCommand(TyperCommand):
    """Refuse an option that is given twice. Typer would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            may_repeat = option.multiple or getattr(option, "is_flag", False)
            if given.count(option) > 1 and not may_repeat:
                raise InputError(f"{option.opts[0]} is given twice. Give it once.")
        return super().parse_args(ctx, args)


@contextmanager
def naming_options(context: Context, **arguments: str) -> Iterator[None]:
    """Rewrite the arguments that messages name as this command's options.

    For example, `validation_truth` becomes --validation-truth. `arguments` gives the option of any
    argument that has another name.
    """
    flags = {str(parameter.name): parameter.opts[0] for parameter in context.command.params}
    own = {name: flag for name, flag in flags.items() if flag.startswith("-")}
    token = _options.set(own | arguments)
    try:
        yield
    except InputError as error:
        raise InputError(with_option_names(str(error))) from error
    finally:
        _options.reset(token)


def with_option_names(message: str) -> str:
    return re.sub(r"`(\w+)`", lambda word: _options.get({}).get(word[1], word[0]), message)


def named_files(option: str, given: Sequence[str] | None) -> dict[str, Path]:
    return {
        name: Path(file).expanduser() for name, file in _pairs(option, given, "NAME=FILE").items()
    }


def named_numbers(option: str, given: Sequence[str] | None) -> dict[str, float]:
    pairs = _pairs(option, given, "FINDING=NUMBER")
    return {name: _number(option, text) for name, text in pairs.items()}


def thresholds_by_model(
    given: Sequence[str] | None, models: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Parse MODEL:FINDING=SCORE. The name may be left out if there is only one model."""
    thresholds: dict[str, dict[str, float]] = {}
    for key, score in named_numbers("--threshold", given).items():
        model, _, finding = key.rpartition(":")
        if not model and len(models) > 1:
            raise InputError(
                f"--threshold {key}: say whose it is, as in {models[0]}:{key}={score}."
            )
        own = thresholds.setdefault(model or "".join(models), {})
        if finding in own:
            raise InputError(f'--threshold names "{finding}" twice. Give it once.')
        own[finding] = score
    return thresholds


def prevalences(given: Sequence[str] | None) -> float | dict[str, float] | None:
    """Parse one share for every finding, or a FINDING=SHARE for each."""
    if given and len(given) == 1 and "=" not in given[0]:
        return _number("--prevalence", given[0])
    return named_numbers("--prevalence", given) or None


def headings(option: str, given: Sequence[str] | None) -> dict[str, list[str]]:
    """Map each of our columns to the user's headings, which may differ from table to table."""
    columns: dict[str, list[str]] = {}
    for text in given or ():
        ((ours, theirs),) = _pairs(option, [text], "OURS=YOURS").items()
        columns.setdefault(ours, []).append(theirs)
    return columns


def label_words(option: str, given: Sequence[str] | None) -> dict[str, int | None]:
    words = _pairs(option, given, "WORD=MEANING")
    for word, meaning in words.items():
        if meaning not in LABEL_MEANINGS:
            raise InputError(f"{option} {word}={meaning}: the meaning must be 1, 0 or unknown.")
    return {word: LABEL_MEANINGS[meaning] for word, meaning in words.items()}


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{option}: "{text}" is no number. Write it as in 0.05.') from None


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
