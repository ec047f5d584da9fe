"""Plant edited copies of real films, and search for them: `python -m benchmarks.copies FOLDER`.

FOLDER holds NIH's films, whose names begin with the patient. Patients with even numbers are for
working on the search, and those with odd numbers for reporting on it. Half of the films are
copied. The copies hide among the other half, so the same patients' other films are there too.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from cxrgate.imaging.copies import SIGNATURE_SIZE, Signatures, find_copies, find_repeats
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model

type Film = NDArray[np.float32]
type Edit = Callable[[Film, Generator], Film]

HALVES = {"working": 0, "reporting": 1}
# NIH holds this picture twice. With both in, a true pair would count as false.
KNOWN_REPEAT = "00002658_002"


def mirror(film: Film, random: Generator) -> Film:
    return film[:, ::-1]


def invert(film: Film, random: Generator) -> Film:
    return 1 - film


def turn(film: Film, random: Generator) -> Film:
    return np.rot90(film, random.integers(1, 4))


def pad(film: Film, random: Generator) -> Film:
    """Add up to a quarter at each end of one axis or both, in black, white or grey."""
    axes = random.choice([[0, 1], [1, 0], [1, 1]])
    widths = random.uniform(0.02, 0.25, (2, 2)) * (axes * film.shape)[:, None]
    return np.pad(film, widths.astype(int), constant_values=random.choice([0, 0.5, 1]))


def crop(film: Film, random: Generator) -> Film:
    top, bottom, left, right = (random.uniform(0, 0.1, 4) * min(film.shape)).astype(int)
    return film[top : film.shape[0] - bottom, left : film.shape[1] - right]


def rewindow(film: Film, random: Generator) -> Film:
    darkened = film ** random.uniform(0.7, 1.4)
    return ((darkened - 0.5) * random.uniform(0.8, 1.2) + 0.5).clip(0, 1)


def some_of(*edits: Edit) -> Edit:
    def edit(film: Film, random: Generator) -> Film:
        for chosen in random.permutation(len(edits))[: random.integers(2, len(edits) + 1)]:
            film = edits[chosen](film, random)
        return film

    return edit


KINDS: dict[str, Sequence[Edit]] = {
    "only re-saved": [],
    "cropped and re-windowed": [crop, rewindow],
    "mirrored": [mirror],
    "inverted": [invert],
    "turned": [turn],
    "padded": [pad],
    "two to four of those four": [some_of(mirror, invert, turn, pad)],
    "cropped, re-windowed and all four": [crop, rewindow, mirror, invert, turn, pad],
}


def copy_of(film: Film, edits: Sequence[Edit], random: Generator) -> NDArray[np.uint8]:
    """Edit a film, resize it to between half and all of its size, and save it as a JPEG."""
    for edit in edits:
        film = edit(film, random)
    picture, file = Image.fromarray(np.rint(film * 255).astype(np.uint8)), io.BytesIO()
    width, height = (np.array(picture.size) * random.uniform(0.5, 1)).astype(int)
    picture.resize((width, height)).save(file, "JPEG", quality=int(random.integers(75, 96)))
    return resize_for_model(np.asarray(Image.open(file), np.float32) / 255, SIGNATURE_SIZE)


def whole(*stacks: NDArray[np.uint8]) -> Signatures:
    stack = np.concatenate(stacks)
    return Signatures(stack, np.arange(len(stack)))


def measure(paths: Sequence[Path]) -> None:
    random = np.random.default_rng(0)
    films = [read_radiograph(path) for path in paths]
    signatures = np.stack([resize_for_model(film, SIGNATURE_SIZE) for film in films])
    originals, others, count = signatures[::2], signatures[1::2], len(films[::2])
    print(f"{count} copies of each kind, among {len(others)} other films")
    for kind, edits in KINDS.items():
        copies = np.stack([copy_of(film, edits, random) for film in films[::2]])
        searches = {
            "between two sets": find_copies(whole(originals), whole(copies, others)),
            "within one": find_repeats(whole(originals, copies, others)) - [0, count],
        }
        results = []
        for search, (first, second) in ((name, pairs.T) for name, pairs in searches.items()):
            found = ((first == second) & (first < count)).sum()
            results.append(f"{found} ({found / count:.1%}) {search}, {len(first) - found} false")
        print(f"{kind}: {'; '.join(results)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default="reporting")
    given = parser.parse_args()
    listed = (path for path in sorted(given.folder.iterdir()) if path.stem != KNOWN_REPEAT)
    measure([path for path in listed if int(path.stem.split("_")[0]) % 2 == HALVES[given.half]])
