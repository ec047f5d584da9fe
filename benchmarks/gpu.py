"""Check a GPU node, and time it: `python -m benchmarks.gpu`. docs/scaling.md says what it needs.

It trains the paper's two networks for some steps from random weights on synthetic films, resumes
one, and holds their scores and Grad-CAM to the CPU's. It exits with 1 if a check fails. A speed
that misses its aim is reported, and fails nothing.
"""

import argparse
import copy
import gc
import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch
from lightning.fabric.utilities import move_data_to_device

from benchmarks import plain_loops
from benchmarks.training_speed import CPU, FINDINGS, packed, write_films
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.deployment.predict import predict
from cxrgate.errors import InputError
from cxrgate.models.chexdet import CheXDetArchitecture
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.config import ModelConfig
from cxrgate.models.model import run_model
from cxrgate.models.network import Network
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.runtime.hardware import choose_device, choose_precision, describe
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.module import Checkpoint, create_optimiser
from cxrgate.training.records import Point

# A tie between two proposals may fall either way, so a detector's scores may differ by more.
SCORE_TOLERANCE = {"chexnet": 0.001, "chexdet": 0.02}
MAP_TOLERANCE = 0.02
# cuDNN may choose other kernels for the resumed run.
RESUME_TOLERANCE = 0.02
# In fewer, the luck of the batches outweighs what is learned.
STEPS_TO_LEARN = 32
AIM_BESIDE_PLAIN, AIM_BESIDE_BARE = 3, 0.9
AUGMENTATION = {"rotation_degrees": 7, "shift": 0.06, "zoom": 0.1, "intensity": 0.2}


@dataclass(frozen=True)
class Check:
    passed: bool
    found: str


def papers_models(options: argparse.Namespace) -> list[ModelConfig]:
    """Name the classes, so that cxrgate need not be installed."""
    classifier = {"backbone": "densenet121", "size": 512}
    detector = {"backbone": "efficientnet_b2", "size": 768, "pyramid_channels": 112}
    detector |= {"pyramid_layers": 5, "proposals": 1000, "sampled_regions": 512}
    detector |= {"sampled_anchors": 256, "head_width": 1024}
    if options.tiny:
        classifier = {"backbone": "test_resnet", "size": 64}
        detector = classifier | {"pyramid_channels": 8, "proposals": 8, "head_width": 16}
    networks = (
        CheXNetArchitecture(architecture="chexnet", **classifier),
        CheXDetArchitecture(architecture="chexdet", engine=options.engine, **detector),
    )
    recipes = {"batch_size": options.batch_size}, {"batch_size": 3}
    common = {"steps": options.steps, "validations": 1, "augmentation": AUGMENTATION}
    common |= {"learning_rate": 0.01} if options.tiny else {}
    return [
        ModelConfig(network=network, pretrained=False, recipe=common | recipe)
        for network, recipe in zip(networks, recipes, strict=True)
    ]


def seconds_each(work: Callable[[], object], times: int, device: torch.device) -> float:
    """Leave out the first few, in which cuDNN looks for its kernels."""
    marks = []
    for count in (max(1, times // 4), times):
        for _ in range(count):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return (marks[1] - marks[0]) / times


def train(
    config: ModelConfig, films: ImageDataset, device: torch.device
) -> tuple[Network, float, Check]:
    """Also give the seconds of a step. A report follows a reading, so the device has caught up."""
    marks = []
    run = Run("m", device, lambda point: marks.append((point.step, time.perf_counter())))
    fitted = fit(config, films, FINDINGS, 0, run)
    # The last report waits for a validation.
    (first, started), (last, ended) = marks[len(marks) // 4], marks[-2]
    losses = [point.figures["loss/total"] for point in fitted.curves]
    before, after = fmean(losses[: len(losses) // 4]), fmean(losses[-len(losses) // 4 :])
    learns = Check(after < before, f"the loss goes from {before:.3f} to {after:.3f}")
    return fitted.network, (ended - started) / (last - first), learns


def bare_step(config: ModelConfig, films: ImageDataset, device: torch.device) -> plain_loops.Step:
    """The network and its optimiser, on one batch that is on the device already."""
    network = build_network(config.network, len(FINDINGS)).to(device)
    batches = TrainingBatches(films, FINDINGS, config.recipe, 0, boxes=False)
    pixels, _, targets = move_data_to_device(batches[0], device)
    optimiser, _ = create_optimiser(network.parameters(), config.recipe, 1)
    in_bf16 = choose_precision(config.recipe.precision, device) == "bf16"

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16, in_bf16):
            losses = network.losses(pixels, targets.by_film())
        optimiser.zero_grad()
        sum(losses.values()).backward()
        optimiser.step()

    return step


def forced_waits(step: plain_loops.Step) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        step()
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def resumes(config: ModelConfig, films: ImageDataset, device: torch.device, file: Path) -> Check:
    """Save at step 3 and stop at step 5. The resumed run must meet the same two losses again."""
    config = config.with_recipe(steps=6, validations=2)
    run, seen = Run("m", device, checkpoint=Checkpoint(file, "key", math.inf)), []

    def note_and_stop(point: Point) -> None:
        seen.append(point.figures["loss/total"])
        if point.step == 5:
            raise InterruptedError

    with suppress(InterruptedError):
        fit(config, films, FINDINGS, 0, replace(run, report=note_and_stop))
    saved_at = run.checkpoint.load()["progress"]["step"]
    resumed = fit(config, films, FINDINGS, 0, run)
    again = [point.figures["loss/total"] for point in resumed.curves]
    gap = np.abs(np.divide(again[3:5], seen[3:5]) - 1).max()
    found = (
        f"resumed after step {saved_at}, its next losses are within {gap:.1%} of the first run's"
    )
    return Check(saved_at == 3 and gap <= RESUME_TOLERANCE, found)


def agreement(network: Network, reference: Network, pixels: np.ndarray) -> Iterator[Check]:
    own, expected = (
        run_model(NetworkModel(each, FINDINGS), pixels) for each in (network, reference)
    )
    gap, limit = np.abs(own.scores - expected.scores).max(), SCORE_TOLERANCE
    yield Check(gap <= limit[network.config.architecture], f"scores are {gap:.2g} from the CPU's")
    if expected.heat_maps is not None:
        gap = np.abs(own.heat_maps - expected.heat_maps).max()
        yield Check(gap <= MAP_TOLERANCE, f"Grad-CAM is {gap:.2g} from the CPU's")


def examine(
    config: ModelConfig, folder: Path, device: torch.device, repeats: int
) -> Iterator[Check | str]:
    films, is_classifier = packed(folder, config.network.size), not config.network.learns_from_boxes
    network, ours, learns = train(config, films, device)
    is_long_enough = config.recipe.steps >= STEPS_TO_LEARN
    yield (
        learns if is_long_enough else f"not judged in under {STEPS_TO_LEARN} steps: {learns.found}"
    )
    if is_classifier:
        yield resumes(config, films, device, folder / "checkpoint.pt")
    yield from agreement(network, copy.deepcopy(network).to(CPU), films.pixels(range(4)))

    step = bare_step(config, films, device)
    bare = seconds_each(step, repeats, device)
    if device.type == "cuda":
        found = f"a bare step makes the host wait {(waits := forced_waits(step))} times"
        yield Check(waits == 0, found) if is_classifier else found
    del step
    try:
        plain = seconds_each(plain_loops.step_on(device, config, films, FINDINGS), repeats, device)
        beside_plain = f"{plain / ours:.2f} times the plain loop's (the aim is {AIM_BESIDE_PLAIN})"
    except torch.OutOfMemoryError:
        beside_plain = "the plain loop's float32 does not fit in this GPU"
    yield (
        f"training takes {config.recipe.batch_size / ours:.1f} films a second, "
        f"{bare / ours:.0%} of the bare step's (the aim is {AIM_BESIDE_BARE:.0%}); {beside_plain}"
    )

    files = list(films.cohort.film_paths()) * (repeats * 4 if device.type == "cuda" else 1)
    model, named = NetworkModel(network, FINDINGS), {str(n): file for n, file in enumerate(files)}
    ours = seconds_each(lambda: predict(model, named), 1, device)
    plain_network = plain_loops.in_the_usual_layout(copy.deepcopy(network))
    plain = seconds_each(lambda: plain_loops.scores_on(device, plain_network, files), 1, device)
    yield (
        f"prediction from files, with boxes, takes {len(files) / ours:.1f} films a second: "
        f"{plain / ours:.2f} times the plain loop's (the aim is {AIM_BESIDE_PLAIN})"
    )


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--engine", choices=["torchvision", "detectron2"], default="torchvision")
    parser.add_argument("--steps", type=int, default=160, help="of each training; at least 8")
    parser.add_argument("--batch-size", type=int, default=48, help="the classifier's")
    parser.add_argument("--tiny", action="store_true", help="small networks, to test this program")
    options = parser.parse_args(arguments)
    if options.steps < 8:
        parser.error("--steps must be at least 8")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU. To try this program without one: --device cpu --tiny")

    # As the command line does, so that the collector doesn't search the libraries again and again.
    gc.freeze()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    device, failures = choose_device(options.device), 0
    print(f"{describe(device)}, {choose_precision('auto', device)}, torch {torch.__version__}")
    with TemporaryDirectory() as name:
        write_films(Path(name), side=256 if options.tiny else 1024)
        for config in papers_models(options):
            for result in examine(config, Path(name), device, repeats=max(1, options.steps // 16)):
                if isinstance(result, Check):
                    failures += not result.passed
                    result = f"{'pass' if result.passed else 'FAIL'}: {result.found}"
                print(f"{config.network.architecture}: {result}", flush=True)
    if device == CPU:
        print("The device was the CPU, so this says nothing of a GPU.")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except torch.OutOfMemoryError:
        sys.exit("Error: the GPU has too little memory. Give a smaller --batch-size.")
