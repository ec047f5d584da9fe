"""Catch a model that is fed wrongly. It would otherwise just look like a bad model."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, permutations, product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from cxrgate.data.inputs import SCORE_PREFIXES
from cxrgate.data.sheets import read_sheet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.framing import FITS, GREY_VALUES, Framing, Squares, as_shares, quantised
from cxrgate.models.model import Model, framing_of, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.models.ready_made import Runnable
from cxrgate.stats.estimates import FloatArray

if TYPE_CHECKING:
    from cxrgate.imaging.intake import Admitted

log = logging.getLogger(__name__)

FEWEST_FILMS, MOST_FILMS = 10, 48
# How far the middle 90% of the scores reach, in logits, for the finding that varies most.
CONSTANT, NARROW = 0.05, 0.25
SATURATED = 1e-6
# What rounding a film to 8 bits may do to a score.
TIE = 1e-3
REMEDY = (
    "Check its preprocessing against its maker's: the fit, the window, the range of the pixels, "
    "mean and std, and whether bone is bright. To be sure, give a few films with their known "
    "scores as `expected`."
)


def try_model(model: Model, config: Runnable, study: Path) -> str | None:
    """Run it on test patterns. Hold it to any `expected` scores, and say how that went."""
    patterns = _patterns(model.size)
    config.check_settings(model, as_shares(patterns))
    refuse_unsteady_scores(model, patterns, config.tolerance)
    if config.expected:
        return check_expected(model, study / config.expected, config.tolerance)
    return None


def refuse_unsteady_scores(model: Model, pixels: Squares, tolerance: float) -> None:
    """Refuse a model that scores a film otherwise in a batch than alone, as a server gives it."""
    together = _scores(model, pixels)
    alone = np.concatenate([_scores(model, film[None]) for film in pixels])
    if (gap := np.abs(together - alone).max()) > tolerance * max(1, np.abs(alone).max()):
        raise InputError(
            f"A film's score changes by up to {gap:.2g} between a run in a batch and a run alone. "
            "Batch normalisation and dropout do that in training mode.\nCall the network's "
            "`eval()` before it is run or exported. If it is meant so, raise `tolerance`."
        )


def _patterns(size: int) -> Squares:
    """Give ramps that differ in direction and brightness. A model may divide by their contrast."""
    ramp = np.linspace(0, 1, size**2).reshape(size, size)
    waves = (1 + np.sin(12 * ramp) * np.sin(12 * ramp.T)) / 2
    shares = [ramp, ramp.T, 0.1 + 0.2 * waves, 0.7 + 0.2 * waves, 0.4 + 0.05 * ramp]
    return quantised(np.stack(shares), np.uint8)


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
    films = [_admitted(file, framing_of(model)) for file in files]
    pixels = np.stack([film.pixels for film in films])
    columns = list(map(outputs.index, findings))
    scores = _scores(model, pixels)[:, columns]
    gaps = np.abs(scores - expected)
    if gaps.max() <= tolerance:
        are_square = all(film.width == film.height for film in films)
        return (
            f"On {len(files):,} films that its users supplied with their expected scores for "
            f"{', '.join(findings)}, the largest difference was {gaps.max():.2g}."
            + (" All are square, so they do not test its `fit`." if are_square else "")
        )

    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    causes = [
        *_swaps(scores, expected, findings, tolerance),
        *_matching_settings(model, files, columns, expected, tolerance, int(row)),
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
    files: Sequence[Path],
    columns: Sequence[int],
    expected: FloatArray,
    tolerance: float,
    worst: int,
) -> Iterator[str]:
    """Name the settings that come nearest, if any would give every expected score."""
    own = framing_of(model)
    inputs: dict[Framing, Squares] = {}
    for fit, values in product((own.fit, *FITS), (own.values, *GREY_VALUES)):
        if (framing := Framing(own.size, fit, values)) not in inputs:
            inputs[framing] = np.stack([_admitted(file, framing).pixels for file in files])

    def gap(other: Model, pixels: Squares, rows: slice) -> float:
        # Wrong settings may well overflow.
        with suppress(InputError):
            return float(np.abs(_scores(other, pixels[rows])[:, columns] - expected[rows]).max())
        return np.inf

    alternatives = getattr(model, "alternatives", lambda: [("", model)])()
    gaps = {
        (settings, framing): gap(other, pixels, slice(None))
        for (settings, other), (framing, pixels) in product(alternatives, inputs.items())
        # One film rules out most of them.
        if gap(other, pixels, slice(worst, worst + 1)) <= tolerance
    }
    if gaps and (least := min(gaps.values())) <= tolerance:
        # Of those that the films cannot tell apart, the first keeps most of the given settings.
        settings, framing = next(key for key in gaps if gaps[key] <= min(least + TIE, tolerance))
        said = filter(None, [f"fit: {framing.fit}, values: {framing.values}", settings])
        yield f"They all match with these settings: {', '.join(said)}."


def _admitted(file: Path, framing: Framing) -> "Admitted":
    # Here, so that a study of a vendor's scores loads no decoder.
    from cxrgate.imaging.intake import admit_file

    if isinstance(film := admit_file(file, framing)[0], Fault):
        raise InputError(f"{file}: {film}.\nGive each film's path from the folder of its sheet.")
    return film


def _scores(model: Model, pixels: Squares) -> FloatArray:
    batches = batched(pixels, batch_size_of(model))
    return np.concatenate([run_model(model, np.stack(batch)).scores for batch in batches])
