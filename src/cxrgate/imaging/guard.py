"""Tell by its pixels whether a film is laid out like those that a model was developed on.

A small network learns to tell development films, a little moved, from ones spoiled on purpose.
It reads coarse edges and ranks of brightness, so another scanner's contrast matters little.
"""

import base64
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import batched, cycle, islice
from typing import Literal, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps
from threadpoolctl import threadpool_limits

from cxrgate.data.files import Record

type Film = NDArray[np.uint8]
type Pair = tuple[float, float] | NDArray[np.float64]
type Random = np.random.Generator

SIDE, CELL, DIRECTIONS = 48, 6, 8
SOURCE_SIDE = 2 * SIDE
# Fewer say too little of how chests differ.
FEWEST_FILMS = 100
MOST_PAIRS, PAIRS_PER_FILM = 6000, 4
HIDDEN_UNITS, EPOCHS = 32, 12
# In log odds. It marked 0.4% of NIH's development films, each judged by a guard fitted on others.
LIMIT = 1
SMOOTH = Image.Resampling.BILINEAR


class FilmGuard(Record):
    """Marks the films that are turned, inverted, lateral or of no chest."""

    format_version: Literal[1] = 1
    films: int
    """How many it was fitted on."""
    weights: str
    """Safetensors in base64, so that they travel in a manifest and under its hash."""

    @classmethod
    def fit(cls, count: int, film: Callable[[int], Film]) -> Self | None:
        """Fit a guard on `count` square films, which `film` gives by row. Too few give None."""
        if count < FEWEST_FILMS:
            return None
        # Here, since only fitting needs it and it is slow to load.
        from sklearn.neural_network import MLPClassifier

        random = np.random.default_rng(0)
        chosen = random.permutation(count)[:MOST_PAIRS]
        sources = [_squared(Image.fromarray(film(row)), SOURCE_SIDE) for row in chosen]
        pairs = min(PAIRS_PER_FILM * count, MOST_PAIRS)
        features = _features(
            example
            for source, spoil in islice(zip(cycle(sources), _spoilers(random)), pairs)
            for example in (_moved(source, random), _moved(spoil(source, random), random))
        )
        centre, spread = features.mean(axis=0), features.std(axis=0) + 0.05
        network = MLPClassifier(
            HIDDEN_UNITS, alpha=0.3, batch_size=64, max_iter=EPOCHS, random_state=0
        )
        # One thread gives the same bundle on any number of cores. The epochs are few on purpose.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            network.fit((features - centre) / spread, np.tile([0, 1], pairs))
        tensors = dict(zip(("hidden", "output"), network.coefs_, strict=True))
        tensors |= dict(zip(("hidden_bias", "output_bias"), network.intercepts_, strict=True))
        tensors |= {"centre": centre, "spread": spread}
        saved = safetensors.numpy.save(
            {name: tensor.astype("f2") for name, tensor in tensors.items()}
        )
        return cls(films=len(chosen), weights=base64.b64encode(saved).decode())

    def marks(self, films: Iterable[Film]) -> NDArray[np.bool_]:
        """Say which of some square films are unfamiliar."""
        return self.log_odds(films) > LIMIT

    def log_odds(self, films: Iterable[Film]) -> NDArray[np.float32]:
        pictures = (_squared(Image.fromarray(film), SOURCE_SIDE) for film in films)
        w = self._tensors
        hidden = (_features(pictures) - w["centre"]) / w["spread"] @ w["hidden"] + w["hidden_bias"]
        return (hidden.clip(0) @ w["output"] + w["output_bias"])[:, 0]

    @cached_property
    def _tensors(self) -> dict[str, NDArray[np.float32]]:
        tensors = safetensors.numpy.load(base64.b64decode(self.weights))
        return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def _features(pictures: Iterable[Image.Image]) -> NDArray[np.float32]:
    small = (np.asarray(ImageOps.equalize(_squared(picture, SIDE))) for picture in pictures)
    return np.concatenate([_gradients(np.stack(batch)) for batch in batched(small, 64)])


def _gradients(films: Film) -> NDArray[np.float32]:
    """Histograms of oriented gradients (Dalal and Triggs 2005), with signs to show a negative."""
    count, cells = len(films), SIDE // CELL
    ranks = films.astype(np.float32) / 255
    down, across = np.gradient(ranks, axis=(1, 2))
    pool = np.eye(cells, dtype=np.float32).repeat(CELL, axis=1) / CELL
    maps = [
        np.sqrt(pool @ (np.cos(angle) * across + np.sin(angle) * down).clip(0) @ pool.T)
        for angle in np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32)
    ]
    edges = np.stack(maps, axis=1).reshape(count, -1)
    edges /= edges.mean(axis=1, keepdims=True) + 1e-6
    return np.hstack([edges, (pool @ ranks @ pool.T).reshape(count, -1)])


def _squared(picture: Image.Image, side: int) -> Image.Image:
    return picture.resize((side, side), SMOOTH)


def _warped(picture: Image.Image, spans: Pair, centre: Pair, degrees: float) -> Image.Image:
    """Look through a tilted window. Its spans and its centre are in fractions of the picture."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.array([[cos, -sin], [sin, cos]]) * spans
    offset = SOURCE_SIDE * (centre - matrix.sum(axis=1) / 2)
    terms = np.column_stack([matrix, offset]).ravel().tolist()
    return picture.transform(picture.size, Image.Transform.AFFINE, terms, SMOOTH)


def _moved(picture: Image.Image, random: Random) -> Image.Image:
    """Vary what another hospital's good films vary: framing, tilt and sharpness."""
    if random.random() < 0.75:
        spans = random.uniform(0.8, 1.15) * random.uniform(0.9, 1.15, 2)
        picture = _warped(picture, spans, random.normal(0.5, 0.04, 2), random.normal(0, 5))
    if random.random() < 0.5:
        picture = ImageOps.mirror(picture)
    return picture.filter(ImageFilter.BoxBlur(random.uniform(0, 1.5)))


def _spoilers(random: Random) -> Iterable[Callable[[Image.Image, Random], Image.Image]]:
    kinds = (_turned, _turned, _inverted, _one_side, _one_side, _no_midline, _detail, _no_chest)
    while True:
        yield kinds[random.integers(len(kinds))]


def _turned(picture: Image.Image, random: Random) -> Image.Image:
    picture = picture.rotate(90 * int(random.integers(1, 4)))
    return ImageOps.invert(picture) if random.random() < 0.25 else picture


def _inverted(picture: Image.Image, _: Random) -> Image.Image:
    return ImageOps.invert(picture)


def _one_side(picture: Image.Image, random: Random) -> Image.Image:
    """Keep one lung beside the spine, much as a lateral film shows."""
    start, stop = SOURCE_SIDE * random.uniform((0, 0.45), (0.1, 0.62))
    side = (ImageOps.mirror(picture) if random.random() < 0.5 else picture).crop(
        (start, 0, stop, SOURCE_SIDE)
    )
    return _in_air(side, random)


def _no_midline(picture: Image.Image, random: Random) -> Image.Image:
    """Cut out the mediastinum, which leaves one dark field between two walls."""
    left, right = (SOURCE_SIDE * random.uniform((0.2, 0.68), (0.35, 0.8))).astype(int)
    return _in_air(
        Image.fromarray(np.delete(np.asarray(picture), slice(left, right), axis=1)), random
    )


def _in_air(body: Image.Image, random: Random) -> Image.Image:
    left, right = (body.width * random.uniform(-0.1, 0.3, 2)).clip(0).astype(int).tolist()
    return _squared(ImageOps.expand(body, (left, 0, right, 0)), SOURCE_SIDE)


def _detail(picture: Image.Image, random: Random) -> Image.Image:
    spans, centre = random.uniform(0.2, 0.5, 2), random.uniform(0.2, 0.8, 2)
    return _warped(picture, spans, centre, random.uniform(0, 360))


def _no_chest(picture: Image.Image, random: Random) -> Image.Image:
    """Put a film's texture on another shape: a limb, a blob or noise."""
    blobs = Image.fromarray(random.integers(256, size=random.integers(2, 12, 2), dtype=np.uint8))
    shape = blobs.resize(picture.size, Image.Resampling.BICUBIC)
    mixed = Image.blend(shape, _detail(picture, random), random.uniform(0, 0.6))
    if random.random() < 0.5:
        return mixed
    return _warped(mixed, random.uniform((1.2, 0.7), (3, 1.3)), (0.5, 0.5), random.normal(0, 15))
