"""`cxrgate.predict`: score films with any model."""

import gc
import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import batched
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count
from numpy.typing import NDArray

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import escaped
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import SCORES, Schema, conform
from cxrgate.datasets.reader import list_films
from cxrgate.deployment.calls import Permission, make_calls
from cxrgate.deployment.pseudonyms import pseudonym
from cxrgate.errors import InputError
from cxrgate.imaging.faults import Fault
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.intake import DESCRIPTION, Admitted, Description, admit_file
from cxrgate.models.model import Model, framing_of, outputs_of
from cxrgate.models.predict import Output, batch_size_of, predict_batch
from cxrgate.runtime.progress import with_progress
from cxrgate.runtime.workers import map_ahead

log = logging.getLogger(__name__)

MOST_DECODERS, FILMS_WORTH_A_DECODER = 8, 8
FILMS_PER_PART = 256

type Opened = tuple[Admitted | Fault, Description]


def find_films(paths: Sequence[Path], *, apart_from: Iterable[Path] = ()) -> dict[str, Path]:
    """Name each film by its path: from the folder if just one is given, and else as given."""
    films: dict[Path, tuple[str, Path]] = {}
    ours = {path.resolve() for path in apart_from}
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder. Check its name.")
        for path in map(given.joinpath, list_films(given)) if given.is_dir() else [given]:
            name = path.relative_to(given) if len(paths) == 1 and given.is_dir() else path
            if path.resolve() not in ours:
                films.setdefault(path.resolve(), (escaped(name.as_posix()), path))
    if not films:
        raise InputError(f"{', '.join(map(str, paths))}: no films are there. Check the folder.")
    return dict(films.values())


def admit_all(files: Mapping[str, Path], framing: Framing) -> Iterator[tuple[str, Opened]]:
    """Decode in other processes, only a few films ahead of whoever takes them."""
    beside_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    # On a CPU, a network needs most of the cores for itself.
    cores = cpu_count() // (1 if beside_gpu else 4)
    decoders = min(cores, MOST_DECODERS, len(files) // FILMS_WORTH_A_DECODER)
    if decoders and beside_gpu:
        # A fork that collected the GPU's garbage would call CUDA to free it, and abort.
        gc.collect()
    opened = map_ahead(partial(admit_file, framing=framing), files.values(), processes=decoders)
    return zip(files, with_progress(opened, "Scoring films", total=len(files)), strict=True)


type File = str | PathLike[str]

IMAGES: Schema = {"image_id": "str", "path": "str", "width": "int64", "height": "int64"}
ABOUT: Schema = {**DESCRIPTION, "unfamiliar": "Int8"}
REJECTED: Schema = {**dict.fromkeys(["image_id", "reason", "detail"], "str"), **DESCRIPTION}


@dataclass(frozen=True)
class ScoredFilms:
    """What `predict` returns, and describes."""

    scores: pd.DataFrame
    detections: pd.DataFrame | None
    rejected: pd.DataFrame
    images: pd.DataFrame
    heat_maps: NDArray[np.float16] | None
    boxes: pd.DataFrame
    approval: Permission

    @property
    def reasons(self) -> str:
        counts = Counter(self.rejected["reason"])
        return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def predict(
    model: Model,
    films: Cohort | File | Iterable[File] | Mapping[str, File],
    *,
    heat_maps: bool = False,
) -> ScoredFilms:
    """Score films. One that cannot be scored is listed with its reason, and the rest go on.

    Args:
        model: From `load_model`, `from_function` or a study, or any other `Model`.
        films: A cohort, a file or folder, several of those, or a mapping from ids to files.
            A file's id is its path: from the folder if just one is given, and otherwise as given.
        heat_maps: Whether to keep the model's heat maps, if it gives any.

    Returns:
        An object with these attributes:

        - `scores`: image_id, finding, score, threshold, decision and note. Only a standing
          champion from the registry makes decisions, for the findings, ages and views that it
          passed on and for films that it finds familiar. Elsewhere the note says why there is none.
        - `detections`: boxes in pixels of the source files, or None if the model gives none.
        - `boxes`: those of them that belong to a positive call, and whose placing passed its gate.
        - `rejected`: image_id, reason and detail, for each film that got no score.
        - `images`: the id, path, width and height of each film that got one, and `unfamiliar`: 1
          if the model's guard marks it, and empty if the model has no guard. This table and
          `rejected` also have each film's UIDs, accession number, time and tags.
        - `heat_maps`: (films, findings, rows, columns) in the order of `images`, or None.

    Raises:
        InputError: A path does not exist, or the model's output is not of the promised shape.

    Examples:
        >>> model = cxrgate.load_model("study/outputs/bundles/chexdet")
        >>> scored = cxrgate.predict(model, "study/data/raw/away/films")
        >>> scored.scores.columns.tolist()
        ['image_id', 'finding', 'score', 'threshold', 'decision', 'note']
        >>> len(scored.images), len(scored.rejected)
        (32, 0)
    """
    outputs_of(model)
    files = _files_of(films)
    scored = score_opened(model, admit_all(files, framing_of(model)), files, heat_maps=heat_maps)
    if len(scored.rejected):
        log.warning(f"{len(scored.rejected):,} got no score: {scored.reasons}.")
    if len(marked := scored.images.query("unfamiliar == 1")):
        log.warning(
            f"Films unlike those that the model knows: {len(marked):,}, such as "
            f"{marked['image_id'].iloc[0]}. They are scored, marked as unfamiliar, and get no call."
        )
    return scored


def predict_in_parts(
    model: Model, files: Mapping[str, Path], *, heat_maps: bool = False
) -> Iterator[ScoredFilms]:
    """Score films as `predict` does, and hold only a few hundred results at a time."""
    for part in batched(admit_all(files, framing_of(model)), FILMS_PER_PART):
        yield score_opened(model, part, files, heat_maps=heat_maps)


def score_opened(
    model: Model,
    opened: Iterable[tuple[str, Opened]],
    files: Mapping[str, Path],
    *,
    heat_maps: bool = False,
) -> ScoredFilms:
    """Score the films that were admitted, list the others, and ask which calls may be made."""
    rejected = []

    def admitted() -> Iterator[tuple[Admitted, Description]]:
        for name, (film, description) in opened:
            row = description | {"patient_id": pseudonym(str(description["patient_id"]))}
            if isinstance(film, Fault):
                rejected.append({"image_id": name, **asdict(film), **row})
            else:
                size = {"width": film.width, "height": film.height}
                yield film, {"image_id": name, "path": str(files.get(name, "")), **size, **row}

    scored, outputs = [], []
    for batch in batched(admitted(), batch_size_of(model)):
        pixels, rows = np.stack([film.pixels for film, _ in batch]), [row for _, row in batch]
        output = predict_batch(model, pixels, pd.DataFrame(rows, columns=list(IMAGES)))
        outputs.append(output if heat_maps else replace(output, heat_maps=None))
        marks = unfamiliar(model, pixels)
        scored += [row | {"unfamiliar": mark} for row, mark in zip(rows, marks, strict=True)]

    whole = Output.joined(outputs or [Output(Predictions(conform([], SCORES)), None)])
    images = conform(scored, {**IMAGES, **ABOUT})
    calls = make_calls(model, whole.predictions, images)
    return ScoredFilms(
        calls.scores,
        whole.predictions.detections,
        conform(rejected, REJECTED),
        images,
        whole.heat_maps,
        calls.boxes,
        calls.approval,
    )


def unfamiliar(model: Model, pixels: NDArray[np.uint8]) -> Sequence[bool | None]:
    """Give the guard's mark for each film, or None if the model has no guard."""
    guard = getattr(model, "guard", None)
    return [None] * len(pixels) if guard is None else guard.marks(pixels).tolist()


def _files_of(films: Cohort | File | Iterable[File] | Mapping[str, File]) -> dict[str, Path]:
    if isinstance(films, Cohort):
        return dict(zip(films.images["image_id"], films.film_paths(), strict=True))
    if isinstance(films, Mapping):
        return {str(name): Path(path).expanduser() for name, path in films.items()}
    paths = [films] if isinstance(films, str | PathLike) else films
    return find_films([Path(path).expanduser() for path in paths])
