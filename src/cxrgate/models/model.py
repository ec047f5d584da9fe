"""What scoring and auditing ask of a model, whoever made it. It needs no torch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrgate.data.findings import canonical_name
from cxrgate.errors import InputError
from cxrgate.imaging.framing import FITS, GREY_VALUES, Fit, Framing, GreyValues, Squares, as_shares

type Images = NDArray[np.float32]
"""(films, size, size) in [0, 1], bone bright. Each film is in the model's `Framing`."""

BOX_COLUMNS = ("x_min", "y_min", "x_max", "y_max", "score", "finding")


@dataclass(frozen=True)
class ModelOutput:
    """What a model gives for a batch of films, if it has more to give than scores.

    Attributes:
        scores: (films, findings). A higher score means likelier.
        boxes: For each film, an array with a row per box: x_min, y_min, x_max and y_max in pixels
            of the model's input, the box's score, and its finding's place in `findings`.
        heat_maps: (films, findings, rows, columns) in [0, 1], over that input, at any resolution.

    Examples:
        >>> def detect(images):
        ...     scores = images.mean(axis=(1, 2))[:, None]
        ...     boxes = [[[0, 32, 64, 64, score, 0]] for (score,) in scores]
        ...     return cxrgate.ModelOutput(scores, boxes)
        >>> model = cxrgate.from_function(detect, findings=["effusion"], size=64)
        >>> cxrgate.predict(model, "study/data/raw/away/films").detections.shape
        (32, 7)
    """

    scores: ArrayLike
    boxes: Sequence[ArrayLike] | None = None
    heat_maps: ArrayLike | None = None


class Model(Protocol):
    """Any object with `findings`, `size` and `predict` can be scored and audited.

    It may also have `thresholds`, a mapping from findings to the scores from which they are called,
    and `batch_size`, the most films that it is given at once. Its films are squashed and shown as
    a viewer would. For any other input, make it with `from_function`.

    Attributes:
        findings: What its scores are for, in their order.
        size: The side of its square input, in pixels.

    Examples:
        >>> class Brightness:
        ...     findings, size = ["effusion"], 64
        ...
        ...     def predict(self, images):
        ...         return images[:, 40:].mean(axis=(1, 2))[:, None]
        >>> len(cxrgate.predict(Brightness(), "study/data/raw/away/films").scores)
        32
    """

    @property
    def findings(self) -> Sequence[str]: ...

    @property
    def size(self) -> int: ...

    def predict(self, images: Images, /) -> ArrayLike | ModelOutput:
        """Score float32 films of shape (films, size, size) in [0, 1], as (films, findings)."""


@dataclass(frozen=True)
class _FunctionModel:
    score: Callable[[Images], ArrayLike | ModelOutput]
    findings: Sequence[str]
    size: int
    framing: Framing

    def predict(self, images: Images, /) -> ArrayLike | ModelOutput:
        return self.score(images)


def from_function(
    score: Callable[[Images], ArrayLike | ModelOutput],
    *,
    findings: Iterable[str],
    size: int,
    fit: Fit = "squash",
    values: GreyValues = "displayed",
) -> Model:
    """Make a model of a plain function.

    Args:
        score: Maps float32 films of shape (films, size, size) in [0, 1], with bone bright, to
            scores of shape (films, findings), or to a `ModelOutput`.
        findings: What the scores are for, in their order.
        size: The side that films are resized to, in pixels.
        fit: How an oblong film is made square: "squash", "crop" to its centre, or "pad" with black.
        values: "displayed" for the film as a viewer shows it, or "stored" for the file's own values
            as shares of the largest that its bit depth allows, with no window and no stretching.

    Returns:
        A `Model`, for `predict` and `audit_model`.

    Raises:
        InputError: `findings` is empty or names one twice, `size` is no positive integer, or
            `fit` or `values` is none of those words.

    Examples:
        >>> def lower_lungs(images):
        ...     return images[:, 40:].mean(axis=(1, 2))[:, None]
        >>> cxrgate.from_function(lower_lungs, findings=["Effusion"], size=64).findings
        ['effusion']
    """
    names = [findings] if isinstance(findings, str) else list(findings)
    for argument, given, allowed in (("fit", fit, FITS), ("values", values, GREY_VALUES)):
        if given not in allowed:
            raise InputError(f"`{argument}` is {given!r}. Give one of {', '.join(allowed)}.")
    model = _FunctionModel(score, names, size, Framing(size, fit, values))
    return replace(model, findings=outputs_of(model))


def framing_of(model: Model) -> Framing:
    """Give the input that a model asks for. Whatever decodes a film for a model starts here."""
    framing = getattr(model, "framing", None)
    return framing if isinstance(framing, Framing) else Framing(int(model.size))


def for_scores_only(model: Model) -> Model:
    """Give the model's quicker self, if it has one, whose boxes may be rough or absent."""
    return model.for_scores_only() if hasattr(model, "for_scores_only") else model


def outputs_of(model: Model) -> list[str]:
    """Check that this is a model, and spell its findings as our tables do."""
    for member in ("findings", "size", "predict"):
        if not hasattr(model, member):
            raise InputError(
                f"A {type(model).__name__} is no model: it has no `{member}`.\n"
                "Make one with `cxrgate.load_model` or `cxrgate.from_function`."
            )
    if not (isinstance(model.size, Integral) and model.size > 0):
        raise InputError(f"The model's size is {model.size!r}. Give its input's side in pixels.")
    names = [] if isinstance(model.findings, str) else list(map(canonical_name, model.findings))
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"The model's findings are {model.findings!r}. List a different name for each score."
        )
    return names


@dataclass(frozen=True)
class CheckedOutput:
    """A `ModelOutput` as arrays of the right shapes, with finite values."""

    scores: NDArray[np.float64]
    boxes: list[NDArray[np.float64]] | None
    heat_maps: NDArray[np.float16] | None


def run_model(model: Model, pixels: Squares) -> CheckedOutput:
    return checked_output(model, as_shares(pixels))


def checked_output(model: Model, images: Images) -> CheckedOutput:
    given = model.predict(images)
    output = given if isinstance(given, ModelOutput) else ModelOutput(given)
    films, findings = len(images), len(model.findings)

    scores = _numbers(output.scores, "scores")
    if findings == 1 and scores.ndim == 1:
        scores = scores[:, None]
    if scores.shape != (films, findings):
        raise InputError(
            f"The model's scores have the shape {scores.shape}, and not {(films, findings)}.\n"
            "Give a row for each film and a column for each finding."
        )
    return CheckedOutput(
        scores,
        None if output.boxes is None else _checked_boxes(output.boxes, films, findings),
        None if output.heat_maps is None else _checked_maps(output.heat_maps, films, findings),
    )


def _checked_boxes(
    given: Sequence[ArrayLike], films: int, findings: int
) -> list[NDArray[np.float64]]:
    arrays = [_numbers(film, "boxes") for film in given]
    boxes = [film if film.size else np.empty((0, len(BOX_COLUMNS))) for film in arrays]
    if len(boxes) != films or any(film.shape[1:] != (len(BOX_COLUMNS),) for film in boxes):
        raise InputError(
            f"The model's boxes are not {films} arrays of {len(BOX_COLUMNS)} columns.\n"
            f"Give one for each film, with the columns {', '.join(BOX_COLUMNS)}."
        )
    rows = np.concatenate(boxes)
    if not np.isin(rows[:, 5], range(findings)).all():
        raise InputError(f"A box's finding must be a place in `findings`, 0 to {findings - 1}.")
    if (rows[:, 2:4] < rows[:, :2]).any():
        raise InputError("A box ends before it starts. Give corners, not a width and a height.")
    return boxes


def _checked_maps(given: ArrayLike, films: int, findings: int) -> NDArray[np.float16]:
    maps = _numbers(given, "heat maps")
    if maps.ndim != 4 or maps.shape[:2] != (films, findings) or maps.min() < 0 or maps.max() > 1:
        raise InputError(
            f"The model's heat maps have the shape {maps.shape}. They must be "
            f"({films}, {findings}, rows, columns), and lie between 0 and 1."
        )
    return maps.astype(np.float16)


def _numbers(given: ArrayLike, name: str) -> NDArray[np.float64]:
    try:
        # A copy, since a model may write its next batch into the same array.
        values = np.asarray(given, dtype=np.float64).copy()
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The model's {name} are no array of numbers: {error}") from error
    if not np.isfinite(values).all():
        raise InputError(f"Some of the model's {name} are NaN or infinite. Give finite numbers.")
    return values
