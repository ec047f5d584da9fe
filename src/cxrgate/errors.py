"""Failures that a user can mend. Commands print them as one message, with no traceback."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Self

# The libraries that cxrgate imports and cxrgate-skinny does not install.
FULL_INSTALL_ONLY = {
    *("dvc", "git", "mlflow", "requests", "sqlalchemy", "great_expectations"),
    *("PIL", "highdicom", "matplotlib", "pydicom", "pynetdicom"),
    *("joblib", "psutil", "sklearn", "threadpoolctl"),
    *("lightning", "optuna", "safetensors", "timm", "torch", "torchvision", "transformers"),
}


class InputError(Exception):
    """Something is wrong with a file, a setting or an argument. The message says how to mend it.

    Examples:
        >>> try:
        ...     cxrgate.Study("study").model("chexnett")
        ... except cxrgate.InputError as error:
        ...     print(error)
        The study has no model "chexnett". Did you mean "chexnet"?
    """


class MissingLibraryError(InputError, ImportError):
    """The work needs a library that cxrgate-skinny leaves out."""

    @classmethod
    def of(cls, library: str) -> Self:
        return cls(
            f"This needs the full install of cxrgate, since {library} is not installed.\n"
            "Run `pip uninstall cxrgate-skinny`, and then `pip install .` in cxrgate's repository."
        )


@contextmanager
def explaining_missing_libraries() -> Iterator[None]:
    """Turn the failed import of a library of the full install into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in FULL_INSTALL_ONLY:
            raise
        raise MissingLibraryError.of(library) from None


def misspelling_of(word: str, findings: Collection[str]) -> str | None:
    """Give the finding that a word all but spells.

    >>> [misspelling_of(word, ["mass", "effusion"]) for word in ("efusion", "mass", "mask")]
    ['effusion', None, None]
    """
    nearest = [] if word in findings else get_close_matches(word, findings, n=1, cutoff=0.85)
    return nearest[0] if nearest else None


def suggest(wrong: str, allowed: Iterable[str]) -> str:
    """Offer the nearest allowed word, or list them all.

    >>> suggest("efusion", ["effusion", "mass"])
    'Did you mean "effusion"?'
    """
    choices = list(allowed)
    nearest = get_close_matches(wrong, choices, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Use one of: {', '.join(choices)}."


def refuse_unknown(origin: str, names: Iterable[str], fault: str, known: Collection[str]) -> None:
    """Raise for the first of these names that is not known, and offer the nearest that is."""
    for name in sorted(set(names) - set(known)):
        raise InputError(f'{origin}: "{name}" {fault}. {suggest(name, known)}')
