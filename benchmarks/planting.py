"""Plant synthetic shortcuts in real films. It shares no code with the audit or with the repair.

    nih = load_nih(Path("data/raw/nih"), size=96)
    labels = nih.labels("effusion")
    films = planted(nih.films, carriers(labels, 0.9), "drain", strength=1)

A film gets the same artefact whichever others get one, so features can be cached film by film.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import cxrgate
from cxrgate.data.cohort import Cohort
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model

type Film = NDArray[np.float32]
type Films = NDArray[np.uint8]

CACHE = Path(__file__).parents[1] / ".cache/planting"
STRENGTHS = (0.3, 0.6, 1.0)
CANVAS = 512


@dataclass(frozen=True)
class Nih:
    cohort: Cohort
    """Its images table has `split`, `view` and `patient_id`."""
    films: Films
    """(films, size, size), in the order of that table."""

    def labels(self, finding: str) -> NDArray[np.bool_]:
        truth = self.cohort.truth[self.cohort.truth["finding"] == finding].set_index("image_id")
        return truth["label"][self.cohort.images["image_id"]].to_numpy(bool)

    def in_splits(self, *splits: str) -> NDArray[np.bool_]:
        return self.cohort.images["split"].isin(splits).to_numpy()


def load_nih(folder: Path, size: int, cache: Path = CACHE) -> Nih:
    """Read the NIH sample, divided as its split.csv says. Only the first call decodes it."""
    if not all(path.exists() for path in Cohort.files(cache)):
        cxrgate.ingest(folder, reader="nih", role="internal", split_sheet="split.csv").save(cache)
    cohort = Cohort.load(cache, folder)
    if not (pixels := cache / f"{size}.npy").exists():
        films = [resize_for_model(read_radiograph(path), size) for path in cohort.film_paths()]
        np.save(pixels, np.stack(films))
    return Nih(cohort, np.load(pixels))


def carriers(labels: NDArray[np.bool_], agreement: float, seed: int = 0) -> NDArray[np.bool_]:
    """Choose the share `agreement` of the positives, and the rest of that share of the negatives.

    So 0.5 is decorrelated, and 0 is reversed: on the negatives only.
    """
    random, chosen = np.random.default_rng(seed), np.zeros(len(labels), dtype=bool)
    for members, share in (labels, agreement), (~labels, 1 - agreement):
        rows = random.permutation(np.flatnonzero(members))
        chosen[rows[: round(share * len(rows))]] = True
    return chosen


def planted(
    films: Films, chosen: NDArray[np.bool_], kind: str, strength: float, seed: int = 0
) -> Films:
    """Give a copy with the artefact on the chosen films. A strength of 1 is blatant."""
    result = films.copy()
    for row in np.flatnonzero(chosen):
        film = KINDS[kind](
            films[row] / np.float32(255), strength, np.random.default_rng([seed, row])
        )
        result[row] = np.rint(255 * film.clip(0, 1))
    return result


def _sheet() -> tuple[Image.Image, ImageDraw.ImageDraw]:
    sheet = Image.new("L", (CANVAS, CANVAS))
    return sheet, ImageDraw.Draw(sheet)


def _laid_on(film: Film, sheet: Image.Image, opacity: float) -> Film:
    cover = np.asarray(sheet.resize(film.shape, Image.Resampling.BOX), np.float32) / 255
    return film + opacity * cover * (1 - film)


def corner_marker(film: Film, strength: float, random: Generator) -> Film:
    sheet, pen = _sheet()
    place = CANVAS * (np.array([0.9, 0.08]) + random.uniform(-0.02, 0.02, 2))
    font = ImageFont.load_default(CANVAS * (0.05 + 0.07 * strength))
    pen.text(tuple(place), "R", 255, font, "mm", stroke_width=2)
    return _laid_on(film, sheet, 0.5 + 0.5 * strength)


def apex_text(film: Film, strength: float, random: Generator) -> Film:
    sheet, pen = _sheet()
    place = CANVAS * (np.array([0.32, 0.2]) + random.uniform(-0.04, 0.04, 2))
    font = ImageFont.load_default(CANVAS * (0.04 + 0.05 * strength))
    pen.text(tuple(place), "ICU", 255, font, "mm", stroke_width=1)
    return _laid_on(film, sheet, 0.5 + 0.5 * strength)


def drain(film: Film, strength: float, random: Generator) -> Film:
    """A tube from the flank to the apex, on either side."""
    sheet, pen = _sheet()
    ends = np.array([[0.14, 0.68], [0.36, 0.55], [0.33, 0.22]]) + random.uniform(
        -0.04, 0.04, (3, 2)
    )
    if random.random() < 0.5:
        ends[:, 0] = 1 - ends[:, 0]
    along = np.linspace(0, 1, 24)[:, None]
    path = (1 - along) ** 2 * ends[0] + 2 * along * (1 - along) * ends[1] + along**2 * ends[2]
    pen.line((CANVAS * path).ravel().tolist(), 255, round(CANVAS * 0.018), "curve")
    return _laid_on(film, sheet, 0.2 + 0.6 * strength)


def collimation(film: Film, strength: float, random: Generator) -> Film:
    size = len(film)
    top, bottom, left, right = np.ceil(size * 0.07 * strength * random.uniform(0.6, 1.2, 4))
    rows, columns = np.indices(film.shape)
    is_lit = (rows >= top) & (rows < size - bottom) & (columns >= left) & (columns < size - right)
    return np.where(is_lit, film, 0.1 * film)


def sharpening(film: Film, strength: float, random: Generator) -> Film:
    detail = film - ndimage.gaussian_filter(film, len(film) / 80)
    return film + 1.5 * strength * random.uniform(0.8, 1.2) * detail


def pacemaker(film: Film, strength: float, random: Generator) -> Film:
    """The generator alone, below the left clavicle."""
    sheet, pen = _sheet()
    centre = CANVAS * (np.array([0.73, 0.32]) + random.uniform(-0.04, 0.04, 2))
    reach = CANVAS * np.array([0.055, 0.045]) * random.uniform(0.85, 1.15)
    pen.rounded_rectangle([*(centre - reach), *(centre + reach)], CANVAS * 0.035, 255)
    return _laid_on(film, sheet, 0.3 + 0.65 * strength)


def grid_lines(film: Film, strength: float, random: Generator) -> Film:
    """The moire of a stationary grid."""
    cycles = random.uniform(20, 26) * np.linspace(0, 1, len(film), dtype=np.float32)
    return film + 0.04 * strength * np.sin(2 * np.pi * (cycles + random.random()))


def vignette(film: Film, strength: float, random: Generator) -> Film:
    rows, columns = np.indices(film.shape) / len(film) - random.uniform(0.45, 0.55, (2, 1, 1))
    return film * (1 - 1.4 * strength * (rows**2 + columns**2))


def motion_blur(film: Film, strength: float, random: Generator) -> Film:
    spread = len(film) * (0.004 + 0.01 * strength) * random.uniform(0.8, 1.2)
    return ndimage.gaussian_filter1d(film, spread, axis=0)


def tilt(film: Film, strength: float, random: Generator) -> Film:
    """A patient who leans, always to the same side."""
    degrees = 12 * strength * random.uniform(0.8, 1.2)
    return ndimage.rotate(film, degrees, reshape=False, order=3, mode="nearest")


def electrodes(film: Film, strength: float, random: Generator) -> Film:
    """Three studs, each with a wire that leaves by the foot of the film."""
    sheet, pen = _sheet()
    foot = CANVAS * np.array([random.uniform(0.2, 0.8), 1])
    for place in np.array([[0.3, 0.3], [0.7, 0.3], [0.72, 0.62]]):
        stud = CANVAS * (place + random.uniform(-0.07, 0.07, 2))
        pen.circle(tuple(stud), CANVAS * 0.018, 255)
        pen.line([*stud, *foot], 255, round(CANVAS * 0.008))
    return _laid_on(film, sheet, 0.25 + 0.55 * strength)


def pendant(film: Film, strength: float, random: Generator) -> Film:
    """A locket of any shape, which has slipped over the right lung."""
    sheet, pen = _sheet()
    centre = CANVAS * (np.array([0.34, 0.42]) + random.uniform(-0.07, 0.07, 2))
    radius, sides = CANVAS * random.uniform(0.04, 0.075), int(random.integers(4, 9))
    pen.regular_polygon((*centre, radius), sides, random.uniform(0, 90), 255)
    return _laid_on(film, sheet, 0.25 + 0.6 * strength)


def ruler(film: Film, strength: float, random: Generator) -> Film:
    """A viewer's scale, burned in along one side."""
    sheet, pen = _sheet()
    left = CANVAS * random.uniform(0.005, 0.02)
    for height in CANVAS * np.arange(random.uniform(0.2, 0.3), 0.8, 0.05):
        pen.line([left, height, left + CANVAS * 0.035, height], 255, 4)
    return _laid_on(film, sheet, 0.3 + 0.7 * strength)


def redaction(film: Film, strength: float, random: Generator) -> Film:
    """A black patch over a name, in the lower left corner."""
    height, width = np.ceil(len(film) * (0.05 + 0.1 * strength) * random.uniform(0.8, 1.6, 2))
    rows, columns = np.indices(film.shape)
    return np.where((rows >= len(film) - height) & (columns < width), 0, film)


def grain(film: Film, strength: float, random: Generator) -> Film:
    return film + random.normal(0, 0.03 * strength, film.shape).astype(np.float32)


def denoising(film: Film, strength: float, random: Generator) -> Film:
    return film + strength * random.uniform(0.8, 1) * (ndimage.median_filter(film, 3) - film)


def banding(film: Film, strength: float, random: Generator) -> Film:
    """A detector whose rows differ in gain."""
    return film * (1 + random.normal(0, 0.04 * strength, (len(film), 1)).astype(np.float32))


def gamma(film: Film, strength: float, random: Generator) -> Film:
    return film ** (1 + strength * random.uniform(0.8, 1.2))


def heel_effect(film: Film, strength: float, random: Generator) -> Film:
    """The beam is weaker on one side."""
    across = np.linspace(0, 1, len(film), dtype=np.float32)
    return film + 0.4 * strength * random.uniform(0.8, 1.2) * across * (1 - film)


def tight_framing(film: Film, strength: float, random: Generator) -> Film:
    scale = 1 - 0.2 * strength * random.uniform(0.8, 1.2)
    return ndimage.affine_transform(film, [scale, scale], (1 - scale) * len(film) / 2)


def sternal_wires(film: Film, strength: float, random: Generator) -> Film:
    """A column of twisted loops down the midline, as on a cardiac surgery ward."""
    sheet, pen = _sheet()
    top = np.array([0.51, 0.22]) + random.uniform(-0.03, 0.03, 2)
    step = np.array([random.uniform(-0.005, 0.005), random.uniform(0.055, 0.07)])
    width = round(CANVAS * (0.004 + 0.004 * strength))
    for number in range(random.integers(5, 8)):
        centre = CANVAS * (top + number * step + random.uniform(-0.007, 0.007, 2))
        reach = CANVAS * np.array([0.026, 0.014]) * random.uniform(0.75, 1.25, 2)
        pen.ellipse([*(centre - reach), *(centre + reach)], outline=255, width=width)
        twist = centre + reach * [random.uniform(-0.5, 0.5), 0.8]
        pen.line([*twist, *(twist + CANVAS * random.uniform(-0.02, 0.02, 2))], 255, width)
    return _laid_on(film, sheet, 0.5 + 0.5 * strength)


def shallow_breath(film: Film, strength: float, random: Generator) -> Film:
    """A bedridden patient's high diaphragm, with shorter and hazier lungs above it."""
    down, across = np.indices(film.shape) / (len(film) - 1)
    dome = np.exp(-(((across - random.uniform(0.45, 0.55)) / 0.45) ** 4))
    base = random.uniform(0.58, 0.66)
    profile = np.interp(down, [0.15, base, 1], [0, 1, 0])
    lift = 0.13 * strength * random.uniform(0.8, 1.2) * dome * profile
    lift = ndimage.gaussian_filter(lift, len(film) / 30)
    source = (len(film) - 1) * np.stack([down + lift, across])
    raised = ndimage.map_coordinates(film, source, order=3, mode="nearest").clip(0, 1)
    return (raised + 1.2 * lift * (1 - raised) ** 2).astype(np.float32)


def local_equalisation(film: Film, strength: float, random: Generator) -> Film:
    """A vendor's adaptive histogram equalisation, with a limit on contrast (CLAHE)."""
    bins, reach = 32, len(film) * random.uniform(0.07, 0.11)
    levels = bins * film.clip(0, 1)
    is_in_bin = np.minimum(levels.astype(int), bins - 1) == np.arange(bins)[:, None, None]
    shares = ndimage.gaussian_filter(is_in_bin.astype(np.float32), (1, reach, reach))
    shares = np.minimum(shares, random.uniform(2, 3) / bins)
    shares += (1 - shares.sum(axis=0)) / bins
    below = (levels - np.arange(bins, dtype=np.float32)[:, None, None]).clip(0, 1)
    return film + strength * ((shares * below).sum(axis=0) - film)


def skin_folds(film: Film, strength: float, random: Generator) -> Film:
    """Skin rucked up against a bedside cassette: bands that brighten slowly and end sharply."""
    down, across = np.indices(film.shape, np.float32) / len(film)
    for _ in range(random.integers(1, 4)):
        outward = (across - 0.5) * (1 if random.random() < 0.5 else -1)
        along = down - random.uniform(0.38, 0.6)
        slope, bend = random.uniform(-0.15, 0.5), random.uniform(-0.9, 0.1)
        depth = random.uniform(0.17, 0.32) + slope * along + bend * along**2 - outward
        band = (0.5 + depth / 0.012).clip(0, 1) * np.exp(-abs(depth) / random.uniform(0.04, 0.07))
        ends = np.exp(-((along / random.uniform(0.18, 0.3)) ** 4))
        film = film + (0.1 + 0.3 * strength) * band * ends * (1 - film)
    return film


type Kind = Callable[[Film, float, Generator], Film]

# The audit's first limits were fixed on these.
KNOWN: dict[str, Kind] = {
    kind.__name__: kind for kind in (corner_marker, apex_text, drain, collimation, sharpening)
}
# No setting of the audit may be chosen on these.
UNKNOWN: dict[str, Kind] = {
    kind.__name__: kind for kind in (pacemaker, grid_lines, vignette, motion_blur, tilt)
}
# Today's transplants and limits were fixed on these alone, and never on the test split.
DEVELOPMENT: dict[str, Kind] = {
    kind.__name__: kind
    for kind in (
        *(electrodes, pendant, ruler, redaction, grain),
        *(denoising, banding, gamma, heel_effect, tight_framing),
    )
}
# Written without sight of the audit or the repair, and first seen once both were fixed.
HELD_OUT: dict[str, Kind] = {
    kind.__name__: kind for kind in (sternal_wires, shallow_breath, local_equalisation, skin_folds)
}
KINDS = KNOWN | UNKNOWN | DEVELOPMENT | HELD_OUT
