"""A film with its boxes drawn and its results beneath, as a secondary capture."""

import textwrap

import numpy as np
from highdicom import sc
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from cxrgate.imaging.levels import Pixels
from cxrgate.pacs.results import FilmResult

SERIES_NUMBER = 9902
MARK_COLOUR, BACKING_COLOUR, NOTICE_COLOUR = "#ffb000", "#301800", "#8fd3ff"
LETTERS_ACROSS = 72
# The words must be legible under the smallest film.
LEAST_WIDTH = 480


def secondary_capture(result: FilmResult, pixels: Pixels, header: Dataset) -> sc.SCImage:
    """`pixels` have bone bright, as a viewer shows the film whose `header` this is."""
    source = result.source
    capture = sc.SCImage(
        np.asarray(_picture(result, pixels)),
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        study_instance_uid=source.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **result.header("picture", SERIES_NUMBER),
    )
    capture.copy_patient_and_study_information(source)
    # highdicom insists on an orientation, and a guess could label the wrong side.
    capture.PatientOrientation = []
    capture.ConversionType, capture.BodyPartExamined = "WSD", "CHEST"
    reference = Dataset()
    reference.ReferencedSOPClassUID = source.SOPClassUID
    reference.ReferencedSOPInstanceUID = source.SOPInstanceUID
    capture.SourceImageSequence = [reference]
    for keyword, inherited in {"LossyImageCompression": "01", "BurnedInAnnotation": "YES"}.items():
        if header.get(keyword) == inherited:
            setattr(capture, keyword, inherited)
    return capture


def _picture(result: FilmResult, pixels: Pixels) -> Image.Image:
    """Keep each pixel in its place. The text goes below the film, where it hides no anatomy."""
    film = Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).convert("RGB")
    width = max(film.width, LEAST_WIDTH)
    font = ImageFont.load_default(size := width // 40)
    pen = ImageDraw.Draw(film)
    for finding in result.findings:
        for left, top, right, bottom in finding.boxes[:, :4].round():
            corners = left, top, max(right - 1, left), max(bottom - 1, top)
            pen.rectangle(corners, outline=MARK_COLOUR, width=1 + film.width // 600)
            across = min(left, film.width - font.getlength(finding.words))
            above = top - 1.3 * size
            place = across, above if above > 0 else bottom
            pen.rectangle(pen.textbbox(place, finding.words, font), BACKING_COLOUR)
            pen.text(place, finding.words, MARK_COLOUR, font)

    texts = [
        (
            f"{one.words}: {'POSITIVE' if one.is_called else 'negative'} "
            f"(score {one.score:.3g}, threshold {one.threshold:.3g})",
            MARK_COLOUR if one.is_called else "white",
        )
        for one in result.findings
    ]
    texts += [(text, NOTICE_COLOUR) for text in (*result.notices, f"Model: {result.version}")]
    lines = [(line, ink) for text, ink in texts for line in textwrap.wrap(text, LETTERS_ACROSS)]
    leading = round(1.35 * size)
    picture = Image.new("RGB", (width, film.height + leading * (len(lines) + 1)))
    picture.paste(film)
    for row, (line, ink) in enumerate(lines):
        ImageDraw.Draw(picture).text((size, film.height + leading * (row + 0.5)), line, ink, font)
    return picture
