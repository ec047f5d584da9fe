"""Expose a phantom on a simulated scanner, and store it as DICOM."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid
from scipy import ndimage

from cxrgate.cohorts.phantoms.chest import Field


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
