"""Time scoring from DICOM files: `python -m benchmarks.prediction_speed pipelines/nih`.

The study's internal test films are saved as 12-bit DICOM of 1,024 px. The paper's classifier scores
some with random weights, for its speed, and the study's own scores more, for its AUC too.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from pydicom import Dataset, uid

from benchmarks import plain_loops
from benchmarks.data_speed import alone
from cxrgate import Study, predict, stats
from cxrgate.imaging import read_radiograph
from cxrgate.inference.network_model import NetworkModel
from cxrgate.io.tables import INTERNAL
from cxrgate.models.build import build_network
from cxrgate.runtime.hardware import choose_precision
from cxrgate.runtime.memory import keep_freed_memory

FILMS, FILMS_AT_FULL_SIZE, SIDE, LEVELS = 256, 48, 1024, 4096
FULL_SIZE = {"backbone": "densenet121", "size": 512}


def write_dicom(source: Path, path: Path) -> Path:
    pixels = np.asarray(Image.fromarray(read_radiograph(source)).resize((SIDE, SIDE))).clip(0, 1)
    film = Dataset()
    film.SOPClassUID = uid.ComputedRadiographyImageStorage
    film.WindowCenter, film.WindowWidth = LEVELS // 2, LEVELS
    film.set_pixel_data(np.rint(pixels * (LEVELS - 1)).astype(np.uint16), "MONOCHROME2", 12)
    film.save_as(path, enforce_file_format=True)
    return path


def classifier(folder: Path, precision: str, full_size: bool) -> NetworkModel:
    sealed = Study(folder).model("chexnet")
    changes = {"prediction_precision": precision} | (FULL_SIZE if full_size else {})
    config = sealed.network.config.model_copy(update=changes)
    network = build_network(config, len(sealed.findings)).eval()
    if not full_size:
        network.load_state_dict(sealed.network.state_dict())
    return NetworkModel(network, sealed.findings)


def ours(
    folder: Path, files: list[Path], precision: str, full_size: bool
) -> tuple[float, np.ndarray]:
    """This draws Grad-CAM's boxes too, which the plain loop is spared."""
    keep_freed_memory()
    model, started = classifier(folder, precision, full_size), time.perf_counter()
    scores = predict(model, {f"{row:06}": path for row, path in enumerate(files)}).scores
    return time.perf_counter() - started, scores["score"].to_numpy().reshape(len(files), -1)


def plain(
    folder: Path, files: list[Path], precision: str, full_size: bool, like_ours: bool
) -> tuple[float, np.ndarray]:
    network = classifier(folder, precision, full_size).network
    if not like_ours:
        plain_loops.in_the_usual_layout(network)
    started = time.perf_counter()
    with torch.autocast("cpu", enabled=precision == "bf16"):
        scores = plain_loops.scores_of(network, files)
    return time.perf_counter() - started, scores


def compare(folder: Path, files: list[Path], *, full_size: bool) -> tuple[np.ndarray, np.ndarray]:
    """Print the speeds, and give our scores and the plain loop's."""
    native = choose_precision("auto", torch.device("cpu"))
    (usual, expected), _ = alone(plain, folder, files, "fp32", full_size, False)
    (alike, _), _ = alone(plain, folder, files, native, full_size, True)
    (exact, _), _ = alone(ours, folder, files, "fp32", full_size)
    (seconds, scores), _ = alone(ours, folder, files, native, full_size)
    print(
        f"{'The paper' if full_size else 'The study'}'s classifier, {native}: "
        f"{len(files) / seconds:.1f} films a second, {usual / seconds:.2f} times the plain loop's, "
        f"{alike / seconds:.2f} times at equal precision and memory format, "
        f"{usual / exact:.2f} times if ours keeps to fp32",
        flush=True,
    )
    return scores, expected


def main(study: Study) -> None:
    test = study.cohort(INTERNAL)
    images = test.images.sort_values("sha256")[:FILMS]
    labels = test.truth.pivot(index="image_id", columns="finding", values="label")
    labels = labels.loc[images["image_id"], study.config.findings].to_numpy(bool)

    def aucs(scores: np.ndarray) -> np.ndarray:
        return np.array([stats.delong(*one).value for one in zip(labels.T, scores.T, strict=True)])

    with TemporaryDirectory() as scratch:
        files = [
            write_dicom(study.sources[film.cohort] / film.path, Path(scratch, film.sha256))
            for film in images.itertuples()
        ]
        compare(study.folder, files[:FILMS_AT_FULL_SIZE], full_size=True)
        gaps = np.subtract(*map(aucs, compare(study.folder, files, full_size=False)))
    print(
        f"The mean AUC differs by {abs(gaps.mean()):.4f}, and no finding's by more than "
        f"{abs(gaps).max():.4f}"
    )


if __name__ == "__main__":
    main(Study(sys.argv[1]))
