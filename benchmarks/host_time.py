"""What a GPU's host must do for each batch, beside a commit: `python -m benchmarks.host_time`.

It needs no GPU. The two trees run at the same time, and a time is the median of a process's own CPU
times. Work that a GPU would do is run on films so small that only the calls cost anything.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from functools import cache
from io import BytesIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
import torch
from lightning.fabric.utilities import move_data_to_device
from torch.utils.data import DataLoader

from benchmarks import device_calls
from benchmarks.training_speed import CHEXDET, CPU, FINDINGS, packed, write_films
from cxrgate.models.weights import build_network
from cxrgate.training import batches as augmentation
from cxrgate.training.batches import TrainingBatches

BASELINE = "0ceb8af"
ROOT = Path(__file__).parents[1]
REPEATS, FILMS_A_BATCH, FILMS_FOR_THE_DETECTOR = 20, 48, (3, 12)
EVERY_CHANGE = {"rotation_degrees": 7, "shift": 0.06, "zoom": 0.1, "intensity": 0.2}

type Figures = dict[str, float]


@cache
def batches_of(folder: Path, size: int, films: int) -> tuple[TrainingBatches, object]:
    settings = {"steps": 2 * REPEATS, "batch_size": films, "augmentation": EVERY_CHANGE}
    recipe = type(CHEXDET.recipe)(**settings)
    return TrainingBatches(packed(folder, size), FINDINGS, recipe, 0, boxes=True), recipe


def on_the_device(folder: Path, size: int, films: int) -> Callable[[], tuple]:
    """Give what turns a batch that has arrived into a network's films and targets."""
    batches, recipe = batches_of(folder, size, films)
    pixels, *rest = batches[0]
    if len(rest) == 1:
        # The baseline's batch is films and a list of targets.
        (targets,), augment = rest, augmentation.Augmenter(recipe.augmentation)
        device_calls.put_on_device([pixels, *map(vars, targets)])
        return lambda: augment(pixels, targets)
    changes, stacked = rest
    device_calls.put_on_device([pixels, changes, stacked])
    return lambda: (batches.augmenter.apply(pixels, changes), stacked.by_film())


def cost_of(work: Callable[[], object]) -> Figures:
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    with device_calls.counting() as counts:
        work()
    return {
        "ms": 1000 * median(times),
        "calls": counts.calls.total(),
        "waits": counts.waits.total(),
    }


def loader_beside_a_gpu(batches: TrainingBatches) -> DataLoader:
    try:
        from cxrgate.training import loop as loading
    except ImportError:
        # The baseline's, which is torch's as it comes.
        return DataLoader(batches, None, num_workers=1, multiprocessing_context="fork")
    loading.READS_AHEAD["cpu"] = True
    return loading.load_batches(batches, range(len(batches)), CPU)


def loading_cost(folder: Path) -> dict[str, Figures]:
    """The loader's process also draws the changes and moves the boxes, where the tree has it so."""
    loader = iter(loader_beside_a_gpu(batches_of(folder, 512, FILMS_A_BATCH)[0]))
    (worker,) = psutil.Process().children()
    readings = []
    for _ in range(REPEATS + 4):
        move_data_to_device(next(loader), CPU)
        readings.append((time.process_time(), sum(worker.cpu_times()[:2])))
    own, loaders = (
        1000 * (b - a) / REPEATS for a, b in zip(readings[3], readings[-1], strict=True)
    )
    return {
        "Taking a batch, in the trainer": {"ms": own},
        "Reading it, in the loader": {"ms": loaders},
        "Both": {"ms": own + loaders},
    }


def detector(folder: Path, engine: str, films: int) -> Figures:
    """From the pyramid to the losses. The backbone's own calls are the same in both trees."""
    small = {"backbone": "test_resnet", "size": 64, "pyramid_channels": 8, "head_width": 8}
    settings = small | {"engine": engine, "proposals": 8, "sampled_regions": 8}
    network = build_network(CHEXDET.network.model_copy(update=settings), len(FINDINGS))
    pixels, targets = on_the_device(folder, 64, films)()
    features = network(pixels)
    device_calls.put_on_device([features, pixels, *map(vars, targets), *network.buffers()])
    network.forward = lambda _: features
    return cost_of(lambda: network.losses(pixels, targets))


def measure(folder: Path) -> dict[str, Figures]:
    torch.set_num_threads(1)
    write_films(folder)
    figures = loading_cost(folder)
    figures["Augmenting it"] = cost_of(on_the_device(folder, 8, FILMS_A_BATCH))
    for engine in ("detectron2", "torchvision"):
        for films in FILMS_FOR_THE_DETECTOR:
            figures[f"The detector's heads, {engine}, {films} films"] = detector(
                folder, engine, films
            )
    return figures


def start(tree: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "benchmarks.host_time", "--measure"]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    return subprocess.Popen(command, cwd=tree, env=environment, stdout=subprocess.PIPE)


def compare(folder: Path, commit: str) -> None:
    archive = subprocess.check_output(["git", "archive", commit, "src", "benchmarks"], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter=lambda file, _: None if file.issym() else file)
    for module in (__file__, device_calls.__file__):
        shutil.copy(module, folder / "benchmarks")
    old, new = (json.loads(run.communicate()[0]) for run in [start(folder), start(ROOT)])
    for work, figures in new.items():
        changes = [f"{old[work][unit]:.4g} to {now:.4g} {unit}" for unit, now in figures.items()]
        print(f"{work}: {figures['ms'] / old[work]['ms']:.2f} of the time; {', '.join(changes)}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        if sys.argv[1:] == ["--measure"]:
            print(json.dumps(measure(Path(name))))
        else:
            compare(Path(name), *sys.argv[1:] or [BASELINE])
