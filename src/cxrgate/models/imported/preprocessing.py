"""Catch a model that is fed wrongly. It would otherwise just look like a bad model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from cxrgate.data.inputs import SCORE_PREFIXES
from cxrgate.data.sheets import read_sheet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.intake import admit_file
from cxrgate.models.model import Model, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.models.ready_made import Runnable
from cxrgate.stats.estimates import FloatArray

log = logging.getLogger(__name__)

FEWEST_FILMS, MOST_FILMS = 10, 48
# How far the middle 90% of the scores reach, in logits, for the finding that varies most.
CONSTANT, NARROW = 0.05, 0.25
SATURATED = 1e-6
REMEDY = (
    "Check its preprocessing against its maker's: the range of the pixels, mean and std, and "
    "whether bone is bright. To be sure, give a few films with their known scores as `expected`."
)


def try_model(model: Model, config: Runnable, study: Path) -> str | None:
    """Run it once. If it has `expected` scores, hold it to them and say how that went."""
    if config.expected:
        return check_expected(model, study / config.expected, config.tolerance)
    # Not blank, since a model may well divide by a film's contrast.
    ramp = np.linspace(0, 255, model.size**2).astype(np.uint8).reshape(model.size, -1)
    _scores(model, np.stack([ramp, ramp.T]))
    return None


def check_spread(model: Model, films: ImageDataset, *, origin: str) -> None:
    """Refuse a model whose scores on a few films are nearly constant. No label is read."""
    if len(films) < FEWEST_FILMS:
        return
    rows = np.argsort(films.cohort.images["sha256"].to_numpy())[:MOST_FILMS]
    scores = _scores(model, films.pixels(rows))
    said = f"On {len(rows)} films they run from {scores.min():.4g} to {scores.max():.4g}"
    if (spread := spread_of(scores)) < CONSTANT:
        raise InputError(f"{origin}: each finding's scores are nearly constant. {said}.\n{REMEDY}")
    if scores.min() >= expit(0) and scores.max() <= expit(1):
        log.warning(f"Warning: {origin} may have a sigmoid applied twice. {said}.")
    elif spread < NARROW:
        log.warning(f"Warning: the scores of {origin} vary little. {said}.\n{REMEDY}")


def spread_of(scores: FloatArray) -> float:
    """Return the range of the middle 90% of the scores, in logits, for the widest finding."""
    if scores.min() >= 0 and scores.max() <= 1:
        scores = logit(scores.clip(SATURATED, 1 - SATURATED))
    low, high = np.quantile(scores, [0.05, 0.95], axis=0)
    return float((high - low).max())


def check_expected(model: Model, path: Path, tolerance: float) -> str:
    """Compare with the scores that the model's own software gave a few films. Say how it went."""
    outputs = outputs_of(model)
    synonyms = {prefix + name: name for prefix in SCORE_PREFIXES for name in outputs}
    sheet = read_sheet(path, required=["path"], synonyms=synonyms)
    if not (findings := [name for name in outputs if name in sheet.cells]):
        raise InputError(
            f"{path} has no column for any of {', '.join(outputs)}.\n"
            "Give a column `path`, and each finding's expected score in a column of its own."
        )
    expected = sheet.each(findings, sheet.numbers).to_numpy(np.float64)
    files = [path.parent / name.replace("\\", "/") for name in sheet.names("path")]
    pixels = np.stack([_pixels(file, model.size) for file in files])
    columns = list(map(outputs.index, findings))
    scores = _scores(model, pixels)[:, columns]
    gaps = np.abs(scores - expected)
    if gaps.max() <= tolerance:
        return (
            f"On {len(files):,} films that its users supplied with their expected scores for "
            f"{', '.join(findings)}, the largest difference was {gaps.max():.2g}."
        )

    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    causes = [
        *_swaps(scores, expected, findings, tolerance),
        *_matching_settings(model, pixels, columns, expected, tolerance),
        "Check its preprocessing, its activation and the order of its outputs. If they are right, "
        "and only its maker's resizing differs, raise `tolerance`.",
    ]
    raise InputError(
        f"{path}, row {sheet.cells.index[row]}: the model scores {findings[column]} as "
        f"{scores[row, column]:.4g}, and {expected[row, column]:.4g} is expected. "
        f"{(gaps > tolerance).sum():,} of {gaps.size:,} scores are off by more than "
        f"{tolerance:g}.\n{causes[0]}"
    )


def _swaps(
    scores: FloatArray, expected: FloatArray, findings: Sequence[str], tolerance: float
) -> Iterator[str]:
    """Name the outputs that seem swapped, if another order would explain every column."""
    fits = np.abs(scores[:, :, None] - expected[:, None, :]).max(axis=0) <= tolerance
    for given, meant in permutations(range(len(findings)), 2) if fits.any(axis=0).all() else ():
        if fits[given, meant] and not fits[meant, meant]:
            yield (
                f"Its output for {findings[given]} matches what is expected of {findings[meant]}. "
                "Correct the order of its outputs."
            )


def _matching_settings(
    model: Model,
    pixels: NDArray[np.uint8],
    columns: Sequence[int],
    expected: FloatArray,
    tolerance: float,
) -> Iterator[str]:
    for settings, other in getattr(model, "alternatives", tuple)():
        # Wrong settings may well overflow.
        with suppress(InputError):
            if np.abs(_scores(other, pixels)[:, columns] - expected).max() <= tolerance:
                yield f"They all match with these settings: {settings}."
                return


def _pixels(file: Path, size: int) -> NDArray[np.uint8]:
    if isinstance(film := admit_file(file, size)[0], Fault):
        raise InputError(f"{file}: {film}.\nGive each film's path from the folder of its sheet.")
    return film.pixels


def _scores(model: Model, pixels: NDArray[np.uint8]) -> FloatArray:
    batches = batched(pixels, batch_size_of(model))
    return np.concatenate([run_model(model, np.stack(batch)).scores for batch in batches])
