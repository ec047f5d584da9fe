"""A library of synthetic nuisances, each of which leaves a film fit to be read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from cxrgate.imaging.greyscale import Pixels

# Things are drawn at this size, and then scaled to the film's.
SIDE = 384


@dataclass(frozen=True)
class Stamp:
    words: str
    draw: Callable[[Pixels, Generator], Pixels]

    def on(self, film: Pixels, random: Generator) -> NDArray[np.uint8]:
        return np.asarray(np.rint(255 * self.draw(film, random).clip(0, 1)), np.uint8)


def _object(
    draw: Callable[[ImageDraw.ImageDraw, Generator], None],
) -> Callable[[Pixels, Generator], Pixels]:
    def laid_over(film: Pixels, random: Generator) -> Pixels:
        layer = Image.new("F", (SIDE, SIDE))
        draw(ImageDraw.Draw(layer), random)
        return film + np.asarray(layer.resize(film.shape, Image.Resampling.BILINEAR)) * (1 - film)

    return laid_over


def _write(pen: ImageDraw.ImageDraw, text: str, x: float, y: float, height: float) -> None:
    font = ImageFont.load_default(SIDE * height)
    pen.text((SIDE * x, SIDE * y), text, 1, font, anchor="mm", stroke_width=1)


@_object
def _marker(pen: ImageDraw.ImageDraw, random: Generator) -> None:
    x, y = random.choice([0.1, 0.9]) + random.normal(0, 0.015), random.uniform(0.06, 0.14)
    _write(pen, "LRP"[random.integers(3)], x, y, random.uniform(0.08, 0.13))


@_object
def _text(pen: ImageDraw.ImageDraw, random: Generator) -> None:
    word = ("AP", "PORT", "SUPINE", "ERECT")[random.integers(4)]
    _write(pen, word, random.uniform(0.2, 0.8), random.uniform(0.1, 0.35), 0.07)


@_object
def _tube(pen: ImageDraw.ImageDraw, random: Generator) -> None:
    along = np.linspace(0, 1, 20)
    reach = random.uniform(0.1, 0.2) + 0.25 * along ** random.uniform(1.5, 3)
    x, y = 0.5 + random.choice([-1, 1]) * reach, random.uniform(0.15, 0.3) + 0.5 * along
    pen.line((SIDE * np.column_stack([x, y])).ravel().tolist(), 0.6, SIDE // 64)


@_object
def _leads(pen: ImageDraw.ImageDraw, random: Generator) -> None:
    for x, y in SIDE * random.uniform([0.15, 0.15], [0.85, 0.7], (3, 2)):
        pen.line([x, y, SIDE * random.random(), SIDE], 0.4, SIDE // 160)
        pen.circle((x, y), SIDE * 0.014, 0.9)


def _border(film: Pixels, random: Generator) -> Pixels:
    width = max(1, round(len(film) * random.uniform(0.02, 0.06)))
    return np.pad(film[width:-width, width:-width], width) if len(film) > 2 * width else film


def _sharpening(film: Pixels, random: Generator) -> Pixels:
    return np.asarray(2 * film - ndimage.gaussian_filter(film, len(film) / 100))


def _noise(film: Pixels, random: Generator) -> Pixels:
    return film + 0.015 * random.standard_normal(film.shape, np.float32)


def _gamma(film: Pixels, random: Generator) -> Pixels:
    return film**0.75


STAMPS = {
    "marker": Stamp("Side marker", _marker),
    "text": Stamp("Text over the chest", _text),
    "tube": Stamp("Tube", _tube),
    "leads": Stamp("ECG leads", _leads),
    "border": Stamp("Dark border", _border),
    "sharpening": Stamp("Sharpening", _sharpening),
    "noise": Stamp("Noise", _noise),
    "gamma": Stamp("Paler grey scale", _gamma),
}
