"""Time packing, large tables and the duplicate search: `python -m benchmarks.data_speed`.

All films and rows are synthetic. Each measurement has a process of its own, for its memory.
"""

import os
import resource
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import active_children, get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from cxrgate.data.files import hash_file
from cxrgate.datasets.phantoms import draw_chest
from cxrgate.datasets.pixels import PixelStore
from cxrgate.imaging.copies import SIGNATURE_SIZE, Signatures, find_copies, find_repeats

FILMS, FILM_SIDE, PACKED_SIDE = 2400, 1024, 512
LABEL_ROWS = 1_000_000
SIGNATURES, PLANTED_COPIES = 200_000, 1000
CHESTS, BEND_PIXELS = 2000, 2


def alone[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """Give the work's result, and its largest process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    result = work(*arguments)
    # Idle workers would keep this process from ending for five minutes.
    for worker in active_children():
        worker.terminate()
        worker.join()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, max(usage.ru_maxrss for usage in usages) * 1024 / 1e9


def chest(seed: int, side: int) -> NDArray[np.float32]:
    return draw_chest(np.random.default_rng(seed), [], width=side, height=side).attenuation


def write_films(folder: Path) -> dict[str, Path]:
    """Write one picture many times, each with other bytes after its end, for another hash."""
    noise = np.random.default_rng(0).normal(0, 2, (FILM_SIDE, FILM_SIDE))
    pixels = (chest(0, FILM_SIDE) * 255 + noise).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(folder / "film.png")
    paths = [folder / f"{number}.png" for number in range(FILMS + FILMS // 100)]
    for path in paths:
        path.write_bytes((folder / "film.png").read_bytes() + path.name.encode())
    return {hash_file(path): path for path in paths}


def pack(store: Path, files: dict[str, Path], cores: int) -> tuple[int, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    started = time.perf_counter()
    decoded = PixelStore(store).pack(files, [PACKED_SIDE]).decoded
    return decoded, time.perf_counter() - started


def packing(scratch: Path) -> None:
    files, cores = write_films(scratch), cpu_count()
    tenth, all_but_new = (dict(list(files.items())[:count]) for count in (FILMS // 10, FILMS))
    (_, serial), _ = alone(pack, scratch / "one", all_but_new, 1)
    (_, parallel), peak = alone(pack, scratch / "all", all_but_new, cores)
    _, small_peak = alone(pack, scratch / "tenth", tenth, cores)
    (decoded, again), _ = alone(pack, scratch / "all", files, cores)
    print(
        f"Packing {FILMS:,} films: {serial:.1f} s on one core, {parallel:.1f} s on {cores}, "
        f"{serial / parallel:.2f} times as fast\n"
        f"With 1% more films: {decoded} decoded, in {again / parallel:.1%} of the time\n"
        f"Files in the store: {len(list((scratch / 'all').iterdir()))}\n"
        f"Peak memory: {small_peak:.2f} GB for a tenth of the films, {peak:.2f} GB for all"
    )


def validate_and_split() -> float:
    """A million films, each with a label for nine findings."""
    from cxrgate.data.cohort import Cohort
    from cxrgate.data.findings import DEFAULT_FINDINGS
    from cxrgate.data.tables import BOXES, TRUTH, conform
    from cxrgate.datasets.settings import SplitConfig
    from cxrgate.datasets.split import STUDY_OVERLAPS, partition
    from cxrgate.datasets.validation import validate

    random = np.random.default_rng(0)
    ids = pd.Series([f"{number:08}.png" for number in range(LABEL_ROWS)])
    images = pd.DataFrame({"image_id": ids, "path": ids, "width": 1024, "height": 1024})
    images["patient_id"] = random.integers(LABEL_ROWS // 3, size=LABEL_ROWS).astype(str)
    labels = {name: (random.random(LABEL_ROWS) < 0.05).astype("int8") for name in DEFAULT_FINDINGS}
    truth = images[["image_id"]].assign(**labels).melt("image_id", None, "finding", "label")
    boxes = truth[truth["label"] == 1].assign(x_min=1, y_min=1, x_max=99, y_max=99)
    cohort = Cohort(images, conform(truth, TRUTH), conform(boxes, BOXES))
    del truth, boxes

    started = time.perf_counter()
    validate(cohort, origin="benchmark")
    partition({"a": cohort}, {}, conform([], STUDY_OVERLAPS), SplitConfig())
    return time.perf_counter() - started


def write_signatures(path: Path, count: int) -> None:
    """Bend each chest in many ways, as drawing more is slow, and plant cropped copies."""
    random = np.random.default_rng(0)
    side, half = SIGNATURE_SIZE, count // 2
    chests = [255 * chest(seed, side) for seed in range(CHESTS)]
    noise = random.normal(size=(count // CHESTS, 2, side, side))
    bends = ndimage.gaussian_filter(noise, side / 10, axes=(2, 3))
    grids = np.indices((side, side)) + BEND_PIXELS * bends / bends.std()
    stack = np.lib.format.open_memmap(path, "w+", np.uint8, (count, side, side))
    for row, (grid, film) in enumerate(product(grids, chests)):
        stack[row] = ndimage.map_coordinates(film, grid, order=1, mode="nearest").clip(0, 255)
    for row, (left, top, right, bottom) in enumerate(random.uniform(0, 5, (PLANTED_COPIES, 4))):
        window = left, top, side - right, side - bottom
        stack[half + row] = Image.fromarray(stack[row]).resize((side, side), box=window)
    stack.flush()


def search(path: Path, count: int) -> None:
    """Search so many signatures as two sets, and then as one."""
    write_signatures(path, count)
    stack, (first, second) = np.load(path, mmap_mode="r"), np.split(np.arange(count), 2)
    searches = {
        "two sets": lambda: find_copies(Signatures(stack, first), Signatures(stack, second)),
        "one set": lambda: find_repeats(Signatures(stack, np.r_[first, second])) - [0, count // 2],
    }
    for name, find in searches.items():
        started, worked = time.perf_counter(), time.process_time()
        # Not the process's own peak, which counts the pages of the mapped signatures.
        tracemalloc.start()
        pairs = find()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        planted = (pairs[:, 0] == pairs[:, 1]) & (pairs[:, 0] < PLANTED_COPIES)
        print(
            f"Duplicate search among {count:,} signatures, as {name}: "
            f"{time.perf_counter() - started:.0f} s ({time.process_time() - worked:.0f} s of CPU), "
            f"{planted.sum():,} of {PLANTED_COPIES:,} cropped copies found, "
            f"{(~planted).sum():,} other pairs, {peak / 1e9:.2f} GB at most on {cpu_count()} cores"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        packing(Path(name))
    seconds, peak = alone(validate_and_split)
    print(f"Validating and splitting {LABEL_ROWS:,} films: {seconds:.0f} s, {peak:.2f} GB")
    with TemporaryDirectory() as name:
        for count in (SIGNATURES // 10, SIGNATURES):
            search(Path(name, "signatures.npy"), count)
