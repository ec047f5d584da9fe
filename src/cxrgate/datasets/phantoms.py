"""Draw synthetic chests, expose them on a simulated scanner, and write a hospital's export.

Coordinates are fractions of the film: x runs from -0.5 to 0.5 about the spine, towards the
patient's left, and y from 0 at the top to 1.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid
from scipy import ndimage

from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.settings import PhantomConfig
from cxrgate.runtime.progress import with_progress
from cxrgate.stats.geometry import box_around

type Field = NDArray[Any]

FINDINGS = ("cardiomegaly", "effusion", "nodule", "pneumonia")
SIDES = (-1, 1)


@dataclass(frozen=True)
class Chest:
    attenuation: Field
    boxes: dict[str, tuple[int, int, int, int]]


def draw_chest(
    random: np.random.Generator,
    findings: Collection[str],
    *,
    width: int,
    height: int,
    positioning_error: float = 0.012,
) -> Chest:
    anatomy = _Anatomy(random, width, height, positioning_error)
    heart = anatomy.heart(enlarged="cardiomegaly" in findings)
    extents = {"cardiomegaly": heart} if "cardiomegaly" in findings else {}
    air = anatomy.lungs * (1 - 0.92 * np.maximum(heart, anatomy.mediastinum()))

    # The two opacities take different lungs, so that neither hides the other.
    side = int(random.choice(SIDES))
    if "effusion" in findings:
        extents["effusion"] = anatomy.effusion(int(random.choice(SIDES)))
        air = air * (1 - random.uniform(0.65, 0.9) * extents["effusion"])
    if "pneumonia" in findings:
        extents["pneumonia"] = anatomy.consolidation(side)
        air = air * (1 - extents["pneumonia"] * (0.52 + 0.15 * anatomy.texture(0.008)).clip(0, 1))
    if "nodule" in findings:
        extents["nodule"] = anatomy.nodule(-side)
        air = air * (1 - random.uniform(0.7, 0.95) * extents["nodule"])

    attenuation = (
        anatomy.body() * (0.6 + 0.02 * anatomy.texture(0.05))
        - air * (random.uniform(0.4, 0.46) - anatomy.vessels())
        + 0.04 * heart
        + anatomy.bones()
        - anatomy.gas()
    )
    boxes = {finding: box_around(extent > 0.4) for finding, extent in extents.items()}
    return Chest(attenuation.astype(np.float32), boxes)


def _inside(depth: Field, softness: float) -> Field:
    """Go smoothly from 0 to 1 as `depth` turns positive."""
    # The logistic function, in the form that numpy computes several times as fast.
    return 0.5 + 0.5 * np.tanh(depth / (2 * softness))


@cache
def _smoothing(side: int, width: float) -> Field:
    """Give a Gaussian filter as a matrix, which is quicker to apply when the filter is wide."""
    return ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), width, axis=0, truncate=2.5)


class _Anatomy:
    """One patient's build, and the shapes that follow from it."""

    def __init__(
        self, random: np.random.Generator, width: int, height: int, off_centre: float
    ) -> None:
        self.random = random
        y, x = np.meshgrid(
            np.linspace(0, 1, height, dtype=np.float32),
            np.linspace(-0.5, 0.5, width, dtype=np.float32),
            indexing="ij",
        )
        tilt = random.normal(0, 0.025)
        self.x: Field = x + tilt * (y - 0.5) + random.normal(0, off_centre)
        self.y: Field = y - tilt * x + random.normal(0, off_centre)
        self.half_width = random.uniform(0.34, 0.39)
        self.base = random.uniform(0.73, 0.8)
        self.lateral = np.abs(self.x) / self.half_width

        apex = random.uniform(0.1, 0.14)
        rise = ((self.base - self.y) / (self.base - apex)).clip(0, None)
        self.cage = 1 - (np.abs((self.lateral - 0.3) / 0.7) ** 2.4 + rise**3.2)
        dome = self.base - 0.05 + 0.3 * (self.lateral - 0.45) ** 2 + 0.03 * (self.x > 0)
        self.lungs = _inside(self.cage, 0.035) * _inside(dome - self.y, 0.006)

    def blob(self, x: float, y: float, radii: tuple[float, float], softness: float) -> Field:
        distance = np.hypot((self.x - x) / radii[0], (self.y - y) / radii[1])
        return _inside(1 - distance, softness)

    def texture(self, grain: float) -> Field:
        noise = self.random.standard_normal(self.x.shape, dtype=np.float32)
        down, across = (_smoothing(side, grain * len(noise)) for side in noise.shape)
        smooth = down @ noise @ across.T
        return smooth / smooth.std()

    def body(self) -> Field:
        shoulders = _inside(self.y - 0.06 - 0.22 * np.abs(self.x), 0.015)
        arms = 0.14 * _inside(0.27 - self.y, 0.035)
        trunk = _inside(self.half_width + 0.075 + arms - np.abs(self.x), 0.014)
        neck = _inside(0.1 - np.abs(self.x), 0.012)
        abdomen = 1 + 0.22 * _inside(self.y - self.base + 0.05, 0.05)
        return np.maximum(shoulders * trunk, neck) * abdomen

    def mediastinum(self) -> Field:
        column = _inside(self.random.uniform(0.045, 0.06) - np.abs(self.x), 0.008)
        return np.maximum(column, self.blob(0.05, 0.33, (0.042, 0.045), 0.1))

    def heart(self, *, enlarged: bool) -> Field:
        cardiothoracic_ratio = self.random.uniform(*((0.57, 0.68) if enlarged else (0.37, 0.45)))
        radius = cardiothoracic_ratio * self.half_width
        outline = self.blob(0.28 * radius, self.base - 0.09, (radius, 0.13 + 0.4 * radius), 0.035)
        return outline * _inside(self.base - 0.01 - self.y, 0.02)

    def vessels(self) -> Field:
        from_hilum = np.hypot(np.abs(self.x) - 0.08, 0.7 * (self.y - 0.44))
        strands = np.exp(-((self.texture(0.014) / 0.35) ** 2))
        return (0.02 + 0.15 * np.exp(-from_hilum / 0.08)) * (0.6 + strands)

    def bones(self) -> Field:
        # Ribs are uneven, as real ones are. Regular ones make strangers look like copies.
        spacing = self.random.uniform(0.068, 0.078)
        rise, fall = self.random.uniform(0.06, 0.12), self.random.uniform(0.16, 0.22)
        arch = self.y + rise * self.lateral - fall * self.lateral**2 + 0.008 * self.texture(0.1)
        phase = 2 * np.pi * (arch / spacing + self.random.random())
        thorax = _inside(self.cage + 0.25, 0.06) * _inside(self.base + 0.08 - self.y, 0.04)
        ribs = _inside(np.sin(phase) - 0.3, 0.2) * thorax * _inside(self.lateral - 0.13, 0.03)
        wall = np.exp(-(((self.cage + 0.1) / 0.12) ** 2)) * thorax
        discs = _inside(np.sin(2 * np.pi * self.y / self.random.uniform(0.047, 0.057)) + 0.75, 0.15)
        spine = _inside(0.034 - np.abs(self.x), 0.005) * (0.7 + 0.3 * discs)
        collar = self.y - 0.225 + self.random.uniform(0.16, 0.26) * np.abs(self.x)
        clavicles = _inside(0.012 - np.abs(collar), 0.003) * _inside(self.lateral - 0.12, 0.02)
        return 0.07 * ribs + 0.06 * wall + 0.12 * spine + 0.09 * clavicles * (self.lateral < 1.1)

    def gas(self) -> Field:
        trachea = _inside(0.014 - np.abs(self.x), 0.004) * _inside(0.36 - self.y, 0.02)
        stomach = self.blob(0.16, self.base + 0.07, (0.06, 0.035), 0.2)
        return 0.16 * trachea + self.random.uniform(0, 0.2) * stomach

    def effusion(self, side: int) -> Field:
        meniscus = self.base - self.random.uniform(0.1, 0.15) - 0.07 * self.lateral**3
        this_side = _inside(side * self.x - 0.06, 0.006)
        return self.lungs * this_side * _inside(self.y - meniscus, 0.008)

    def consolidation(self, side: int) -> Field:
        x = side * self.half_width * self.random.uniform(0.5, 0.62)
        radii = self.random.uniform(0.07, 0.09), self.random.uniform(0.07, 0.11)
        return self.lungs * self.blob(x, self.random.uniform(0.3, 0.45), radii, 0.12)

    def nodule(self, side: int) -> Field:
        x = side * self.half_width * self.random.uniform(0.42, 0.7)
        radius = self.random.uniform(0.03, 0.045)
        return self.blob(x, self.random.uniform(0.27, 0.47), (radius, radius), 0.08)


@dataclass(frozen=True)
class Scanner:
    modality: str
    sop_class: str
    width: int
    height: int
    bits: int
    photometric: str
    gamma: float
    blur: float
    noise: float


SCANNERS = {
    "computed": Scanner(
        modality="CR",
        sop_class=uid.ComputedRadiographyImageStorage,
        width=224,
        height=224,
        bits=10,
        photometric="MONOCHROME1",
        gamma=1.0,
        blur=0.6,
        noise=0.016,
    ),
    "digital": Scanner(
        modality="DX",
        sop_class=uid.DigitalXRayImageStorageForPresentation,
        width=240,
        height=256,
        bits=12,
        photometric="MONOCHROME2",
        gamma=1.08,
        blur=0.4,
        noise=0.012,
    ),
}


def stamp_marker(
    attenuation: Field, random: np.random.Generator, *, radius: float = 0.075
) -> Field:
    """Lay a lead "P" token, as on a portable film, over one of the upper corners."""
    height, width = attenuation.shape
    radius *= width
    x = width * (random.choice([0.1, 0.9]) + random.uniform(-0.01, 0.01))
    y = height * random.uniform(0.08, 0.1)
    token = Image.new("L", (width, height))
    pen = ImageDraw.Draw(token)
    pen.circle((x, y), radius, fill=255)
    pen.text((x, y), "P", fill=0, anchor="mm", font=ImageFont.load_default(1.6 * radius))
    return np.maximum(attenuation, np.asarray(token, dtype=np.float32) / 255)


def expose(
    attenuation: Field, scanner: Scanner, random: np.random.Generator, *, patient_id: str
) -> Dataset:
    brightness = ndimage.gaussian_filter(attenuation, scanner.blur).clip(0, 1)
    brightness = brightness ** (scanner.gamma * random.uniform(0.88, 1.12))
    brightness = 0.03 + brightness * random.uniform(0.9, 1.05)
    brightness = (brightness + random.normal(0, scanner.noise, brightness.shape)).clip(0, 1)
    if scanner.photometric == "MONOCHROME1":
        brightness = 1 - brightness

    film = Dataset()
    film.SOPClassUID = scanner.sop_class
    film.StudyInstanceUID, film.SeriesInstanceUID, film.SOPInstanceUID = (
        f"2.25.{int.from_bytes(random.bytes(16))}" for _ in range(3)
    )
    film.ImageType = ["DERIVED", "SECONDARY"]
    film.ImageComments = "Synthetic phantom"
    film.PatientID = patient_id
    film.Modality = scanner.modality
    film.BodyPartExamined = "CHEST"
    film.ViewPosition = "PA"
    levels = 2**scanner.bits
    film.WindowCenter, film.WindowWidth = levels // 2, levels
    film.set_pixel_data(
        np.rint(brightness * (levels - 1)).astype(np.uint16),
        scanner.photometric,
        scanner.bits,
        generate_instance_uid=False,
    )
    return film


SHARE_ILL = 0.45
CHANCE_OF_EACH_FINDING_IF_ILL = 0.8
CHANCE_OF_EACH_FINDING_APART = 0.4
SHARE_WITH_SECOND_FILM = 0.1
# Below this many, starting the workers takes longer than the work.
PATIENTS_WORTH_WORKERS = 200


def write_hospital(folder: Path, name: str, config: PhantomConfig, *, seed: int) -> None:
    """Write the same bytes for the same name, config and seed.

    The marker has a random stream of its own, so changing its correlation changes nothing else.
    """
    (folder / "films").mkdir(parents=True, exist_ok=True)
    count, films_in = config.patients, folder.absolute()
    workers = Parallel(-1 if count >= PATIENTS_WORTH_WORKERS else 1, return_as="generator")
    drawn = workers(delayed(_write_patient)(films_in, name, config, seed, n) for n in range(count))
    labels, boxes = [], []
    for own_labels, own_boxes in with_progress(drawn, f"Drawing {name}", total=count):
        labels += own_labels
        boxes += own_boxes
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    conform(boxes, BOXES).to_csv(folder / "boxes.csv", index=False)


def _write_patient(
    folder: Path, name: str, config: PhantomConfig, seed: int, number: int
) -> tuple[list[dict[str, object]], list[tuple[object, ...]]]:
    """Give the patient's rows of the two sheets."""
    scanner = SCANNERS[config.scanner]
    random = np.random.default_rng([seed, number, *name.encode()])
    patient_id = f"{name}-{number:05}"
    findings = _choose_findings(random, apart=bool(config.marked_finding))
    # These change nothing in the picture. They are there to form subgroups by.
    details = {"sex": "FM"[number % 2], "age": 40 + number * 7 % 40}
    is_ill = config.marked_finding in findings if config.marked_finding else bool(findings)
    chance_of_marker = 0.5 + config.marker_correlation * (0.5 if is_ill else -0.5)

    labels: list[dict[str, object]] = []
    boxes: list[tuple[object, ...]] = []
    for visit in range(1 + (random.random() < SHARE_WITH_SECOND_FILM)):
        chest = draw_chest(
            random,
            findings,
            width=scanner.width,
            height=scanner.height,
            positioning_error=config.positioning_error,
        )
        (marker_random,) = random.spawn(1)
        marked = marker_random.random() < chance_of_marker
        scene = stamp_marker(chest.attenuation, marker_random) if marked else chest.attenuation
        path = f"films/{patient_id}-{visit}.dcm"
        film = expose(scene, scanner, random, patient_id=patient_id)
        film.save_as(folder / path, enforce_file_format=True)
        labels.append(
            {"path": path, "patient_id": patient_id, "marker": int(marked), **details}
            | {finding: int(finding in findings) for finding in FINDINGS}
        )
        boxes += [(path, finding, *box) for finding, box in chest.boxes.items()]
    return labels, boxes


def _choose_findings(random: np.random.Generator, *, apart: bool) -> list[str]:
    if apart:
        return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_APART]
    if random.random() >= SHARE_ILL:
        return []
    return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_IF_ILL]
