"""Time scoring from DICOM files: `python -m benchmarks.prediction_speed pipelines/nih`.

The study's internal test films are saved as 12-bit DICOM of 1,024 px, and scored by three networks:

- The paper's classifier, with ImageNet's weights and a head that is fitted on the study's films.
- The study's own classifier, so the study must have its bundle.
- A detector of the paper's size, with random weights.

Each contestant has a process of its own. They take turns, so that a change in the machine's speed
meets them all, and a ratio is the median of the rounds'.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pydicom import Dataset, uid
from sklearn.linear_model import LogisticRegression

from benchmarks import plain_loops
from benchmarks.training_speed import CHEXDET, CPU
from cxrgate import Study, predict, stats
from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import INTERNAL
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model
from cxrgate.models.architecture import Architecture
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.network import Network
from cxrgate.models.network_model import NetworkModel, build_network, load_network, save_weights
from cxrgate.runtime.hardware import choose_precision, keep_freed_memory
from cxrgate.study.loading import load_development

FILMS, FILMS_A_ROUND, FILMS_FOR_THE_DETECTOR, FILMS_FOR_THE_HEAD = 128, 16, 48, 200
SIDE, LEVELS = 1024, 4096
PAPERS = CheXNetArchitecture(architecture="chexnet", backbone="densenet121.tv_in1k", size=512)


@dataclass(frozen=True)
class Contestant:
    config: Architecture = field(hash=False)
    weights: Path
    findings: tuple[str, ...]
    loop: str
    precision: str


@cache
def network_of(own: Contestant) -> Network:
    config = own.config.model_copy(update={"prediction_precision": own.precision})
    network = load_network(config, len(own.findings), own.weights)
    if own.loop == "ours":
        keep_freed_memory()
        return network
    if own.loop == "plain":
        return plain_loops.in_the_usual_layout(network)
    return plain_loops.unfolded(network)


def timed_scores(own: Contestant, files: list[Path]) -> tuple[float, np.ndarray]:
    """Ours hashes each file and draws boxes too, which the plain loop is spared."""
    network, started = network_of(own), time.perf_counter()
    if own.loop == "ours":
        named = {f"{row:06}": path for row, path in enumerate(files)}
        table = predict(NetworkModel(network, own.findings), named).scores
        scores = table["score"].to_numpy().reshape(len(files), -1)
    else:
        with torch.autocast("cpu", enabled=own.precision == "bf16"):
            scores = plain_loops.scores_of(network, files)
    return time.perf_counter() - started, scores


def write_dicom(source: Path, path: Path) -> Path:
    pixels = np.asarray(Image.fromarray(read_radiograph(source)).resize((SIDE, SIDE))).clip(0, 1)
    film = Dataset()
    film.SOPClassUID = uid.ComputedRadiographyImageStorage
    film.WindowCenter, film.WindowWidth = LEVELS // 2, LEVELS
    film.set_pixel_data(np.rint(pixels * (LEVELS - 1)).astype(np.uint16), "MONOCHROME2", 12)
    film.save_as(path, enforce_file_format=True)
    return path


def labels_of(cohort: Cohort, findings: list[str]) -> np.ndarray:
    labels = cohort.truth.pivot(index="image_id", columns="finding", values="label")
    return labels.loc[cohort.images["image_id"], findings].to_numpy(bool)


def some_of(cohort: Cohort, films: int) -> Cohort:
    return cohort.subset(cohort.images.sort_values("sha256")["image_id"][:films])


@torch.no_grad()
def with_fitted_head(training: Cohort, findings: list[str]) -> Network:
    network, features = build_network(PAPERS, len(findings), pretrained=True).eval(), []
    for path in training.film_paths():
        film = torch.from_numpy(resize_for_model(read_radiograph(path), PAPERS.size))
        features.append(network(film[None, None])[1].mean(dim=(0, 2, 3)).numpy())
    for row, labels in enumerate(labels_of(training, findings).T):
        head = LogisticRegression(max_iter=1000).fit(features, labels)
        network.head.weight[row] = torch.from_numpy(head.coef_[0])
        network.head.bias[row] = head.intercept_[0].item()
    return network


def compare(network: Network, findings: list[str], files: list[Path]) -> dict[str, np.ndarray]:
    """Print the speeds, and give each contestant's scores."""
    save_weights(network, weights := files[0].with_name("weights.safetensors"))
    native = choose_precision("auto", CPU)
    loops = {"plain": ("plain", "fp32"), "like for like": ("channels last", native)}
    loops |= {precision: ("ours", precision) for precision in ("fp32", native)}
    seconds, scores = {name: [] for name in loops}, {name: [] for name in loops}
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in loops]
        for first in range(0, len(files), FILMS_A_ROUND):
            for pool, (name, loop) in zip(pools, loops.items(), strict=True):
                contestant = Contestant(network.config, weights, tuple(findings), *loop)
                films = files[first : first + FILMS_A_ROUND]
                taken, own = pool.submit(timed_scores, contestant, films).result()
                seconds[name].append(taken)
                scores[name].append(own)

    times, config = pd.DataFrame(seconds), network.config
    for precision in times.columns[2:]:
        gain, alike = (times[name] / times[precision] for name in ("plain", "like for like"))
        print(
            f"{config.architecture} on {config.backbone}, {config.size} px, {precision}: "
            f"{FILMS_A_ROUND / times[precision].median():.1f} films a second, {gain.median():.2f} "
            f"times the plain loop's ({gain.min():.2f} to {gain.max():.2f}), and "
            f"{alike.median():.2f} times one in {native} with channels last",
            flush=True,
        )
    return {name: np.concatenate(scores[name]) for name in ("plain", *times.columns[2:])}


def compare_aucs(scores: dict[str, np.ndarray], labels: np.ndarray) -> None:
    aucs = pd.DataFrame(
        {
            name: [stats.delong(*column).value for column in zip(labels.T, own.T, strict=True)]
            for name, own in scores.items()
        }
    )
    for precision in aucs.columns[1:]:
        print(
            f"  {precision}: a mean AUC of {aucs[precision].mean():.3f}, and each finding's is "
            f"within {(aucs[precision] - aucs['plain']).abs().max():.4f} of the plain loop's",
            flush=True,
        )


def main(study: Study) -> None:
    findings, test = study.config.findings, some_of(study.cohort(INTERNAL), FILMS)
    training = some_of(load_development(study).in_splits("train"), FILMS_FOR_THE_HEAD)
    with TemporaryDirectory() as scratch:
        files = [
            write_dicom(path, Path(scratch, f"{row}.dcm"))
            for row, path in enumerate(test.film_paths())
        ]
        for network in (with_fitted_head(training, findings), study.model("chexnet").network):
            compare_aucs(compare(network, findings, files), labels_of(test, findings))
        detector = build_network(CHEXDET.network, len(findings))
        compare(detector, findings, files[:FILMS_FOR_THE_DETECTOR])


if __name__ == "__main__":
    main(Study(sys.argv[1]))
