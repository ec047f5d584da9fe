"""Time both trainings at the paper's sizes, on the CPU: `python -m benchmarks.training_speed`.

Films are synthetic, and weights random. A figure is the median of five steps after a warm-up. Each
contestant has a process of its own, since our trainer changes how memory is allocated.
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks import plain_loops
from benchmarks.data_speed import alone
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.ingest import read_cohort
from cxrgate.datasets.phantoms import FINDINGS, draw_chest
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.datasets.readers.table import TableReader
from cxrgate.datasets.split import pool
from cxrgate.models.chexdet import CheXDetArchitecture
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.config import ModelConfig
from cxrgate.models.network_model import build_network
from cxrgate.runtime.hardware import choose_precision, keep_freed_memory, use_huge_pages
from cxrgate.training.batches import TrainingBatches

CPU = torch.device("cpu")
SIDE, FILMS, STEPS = 1024, 12, 5
RECIPE = {"steps": STEPS + 3, "validations": 1, "augmentation": {"shift": 0.06, "intensity": 0.2}}
CHEXNET = ModelConfig(
    network=CheXNetArchitecture(architecture="chexnet", backbone="densenet121", size=512),
    pretrained=False,
    recipe=RECIPE | {"batch_size": 4, "optimiser": "adam"},
)
CHEXDET = ModelConfig(
    network=CheXDetArchitecture(architecture="chexdet", backbone="efficientnet_b0", size=768),
    pretrained=False,
    # On a CPU, EfficientNet's depthwise convolutions are slower in bfloat16.
    recipe=RECIPE | {"batch_size": 3, "optimiser": "sgd", "precision": "fp32"},
)


def write_films(folder: Path, side: int = SIDE) -> None:
    """The first two validate, and every other film has every finding."""
    labels, boxes = [], []
    for number in range(FILMS):
        random, name = np.random.default_rng(number), f"{number}.png"
        chest = draw_chest(random, FINDINGS * (number % 2), width=side, height=side)
        pixels = 255 * chest.attenuation + random.normal(0, 2, (side, side))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
        row = {"path": name, "patient_id": number, "split": "train" if number > 1 else "validation"}
        labels.append(row | dict.fromkeys(FINDINGS, number % 2))
        boxes += [(name, finding, *box) for finding, box in chest.boxes.items()]
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    conform(boxes, BOXES).to_csv(folder / "boxes.csv", index=False)


def packed(folder: Path, size: int) -> ImageDataset:
    config = TableReader(
        reader="table", source=folder, role="internal", boxes={"sheet": "boxes.csv"}
    )
    store = PixelStore(folder / ".cache")
    return ImageDataset(pool({"a": read_cohort(config, FINDINGS, store, [size])}), store, size)


def seconds_a_step(step: plain_loops.Step, config: ModelConfig) -> float:
    """Time as many steps as `whole_trainer` does, which leaves out three."""
    times = []
    for _ in range(config.recipe.steps - 2):
        step()
        times.append(time.perf_counter())
    return median(np.diff(times))


def whole_trainer(folder: Path, config: ModelConfig) -> float:
    """In so short a run every step is logged to MLflow, which overstates that cost."""
    from cxrgate.registry.runs import LiveRun, RunInfo
    from cxrgate.training.environment import describe_environment
    from cxrgate.training.fit import fit
    from cxrgate.training.loop import Run

    keep_freed_memory()
    where = describe_environment(config.recipe, CPU, folder, code="", data="")
    films, times = packed(folder, config.network.size), []
    with (
        LiveRun(
            "speed", folder, RunInfo("m", config.network.architecture, {"a": 1}, where, None)
        ) as live,
    ):
        run = Run("m", CPU, lambda point: (live.log(point), times.append(time.perf_counter())))
        fit(config, films, FINDINGS, 0, run)
    return median(np.diff(times[1:-1]))


def bare_step(folder: Path, config: ModelConfig) -> float:
    from cxrgate.training.module import create_optimiser

    keep_freed_memory()
    network = build_network(config.network, len(FINDINGS))
    films, _, targets = TrainingBatches(
        packed(folder, config.network.size), FINDINGS, config.recipe, 0, boxes=False
    )[0]
    optimiser, _ = create_optimiser(network.parameters(), config.recipe, 1)

    def step() -> None:
        with torch.autocast(
            "cpu", enabled=choose_precision(config.recipe.precision, CPU) == "bf16"
        ):
            losses = network.losses(films, targets.by_film())
        optimiser.zero_grad()
        sum(losses.values()).backward()
        optimiser.step()

    step()
    use_huge_pages()
    return seconds_a_step(step, config)


def plain(folder: Path, config: ModelConfig, like_ours: bool = False) -> float:
    layout = torch.channels_last if like_ours else torch.contiguous_format
    files = sorted(folder.glob("*.png"))
    if config.network.architecture == "chexnet":
        bf16 = like_ours and choose_precision("auto", CPU) == "bf16"
        step = plain_loops.classifier_step(files, config, len(FINDINGS), layout, bf16)
        return seconds_a_step(step, config)
    boxes = pd.read_csv(folder / "boxes.csv")
    records = [
        {
            "file_name": str(path),
            "width": SIDE,
            "height": SIDE,
            "annotations": [
                {"bbox": corners, "bbox_mode": 0, "category_id": FINDINGS.index(finding)}
                for _, finding, *corners in boxes[boxes["image_id"] == path.name].to_numpy()
            ],
        }
        for path in files
    ]
    step = plain_loops.detector_step(records, config, len(FINDINGS), layout)
    return seconds_a_step(step, config)


def compare(folder: Path, config: ModelConfig) -> None:
    def rate(contestant: Callable[..., float], *options: bool) -> float:
        seconds, _ = alone(contestant, folder, config, *options)
        return config.recipe.batch_size / seconds

    ours, bare, usual, alike = rate(whole_trainer), rate(bare_step), rate(plain), rate(plain, True)
    print(
        f"{config.network.architecture}, {config.network.size} px, "
        f"{choose_precision(config.recipe.precision, CPU)}: "
        f"{ours:.2f} films a second, {ours / usual:.2f} times the usual loop's, "
        f"{ours / alike:.2f} times at equal precision and memory format, "
        f"{ours / bare:.0%} of the bare step's",
        flush=True,
    )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        write_films(Path(name))
        for model in (CHEXNET, CHEXDET):
            compare(Path(name), model)
