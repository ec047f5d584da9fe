"""Time scoring from DICOM files: `python -m benchmarks.prediction_speed pipelines/nih`.

The study's internal test films are saved as 12-bit DICOM of 1,024 px. The paper's classifier scores
some with random weights, for its speed, and the study's own scores more, for its AUC too.
"""

import os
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
from cxrgate import layout, stats
from cxrgate.config.study import INTERNAL, StudyConfig
from cxrgate.imaging import read_radiograph
from cxrgate.inference.new_films import Scorer
from cxrgate.io.tables import Cohort
from cxrgate.models.build import build_network
from cxrgate.models.bundle import Bundle
from cxrgate.runtime.hardware import choose_precision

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


def classifier(precision: str, full_size: bool) -> Bundle:
    bundle = Bundle.load(layout.BUNDLES / "chexnet")
    changes = {"prediction_precision": precision} | (FULL_SIZE if full_size else {})
    config = bundle.manifest.network.model_copy(update=changes)
    network = build_network(config, len(bundle.manifest.findings)).eval()
    if not full_size:
        network.load_state_dict(bundle.network.state_dict())
    return Bundle(bundle.manifest.model_copy(update={"network": config}), network)


def ours(files: list[Path], precision: str, full_size: bool) -> tuple[float, np.ndarray]:
    """This draws Grad-CAM's boxes too, which the plain loop is spared."""
    scorer, started = Scorer(classifier(precision, full_size)), time.perf_counter()
    batches = scorer.score({path.name: path for path in files})
    scores = np.concatenate([output.predictions.scores["score"] for _, output in batches])
    return time.perf_counter() - started, scores.reshape(len(files), -1)


def plain(
    files: list[Path], precision: str, full_size: bool, like_ours: bool
) -> tuple[float, np.ndarray]:
    network = classifier(precision, full_size).network
    if not like_ours:
        network.to(memory_format=torch.contiguous_format)
        network.normalise.register_forward_hook(
            lambda _, __, films: films.clone(memory_format=torch.contiguous_format)
        )
    started = time.perf_counter()
    with torch.autocast("cpu", enabled=precision == "bf16"):
        scores = plain_loops.scores_of(network, files)
    return time.perf_counter() - started, scores


def compare(files: list[Path], *, full_size: bool) -> tuple[np.ndarray, np.ndarray]:
    """Print the speeds, and give our scores and the plain loop's."""
    native = choose_precision("auto", torch.device("cpu"))
    (usual, expected), _ = alone(plain, files, "fp32", full_size, False)
    (alike, _), _ = alone(plain, files, native, full_size, True)
    (exact, _), _ = alone(ours, files, "fp32", full_size)
    (seconds, scores), _ = alone(ours, files, native, full_size)
    print(
        f"{'The paper' if full_size else 'The study'}'s classifier, {native}: "
        f"{len(files) / seconds:.1f} films a second, {usual / seconds:.2f} times the plain loop's, "
        f"{alike / seconds:.2f} times at equal precision and memory format, "
        f"{usual / exact:.2f} times if ours keeps to fp32",
        flush=True,
    )
    return scores, expected


def main() -> None:
    study, test = StudyConfig.load(layout.PARAMS), Cohort.load(layout.HELD_OUT / INTERNAL)
    images = test.images.sort_values("sha256")[:FILMS]
    labels = test.truth.pivot(index="image_id", columns="finding", values="label")
    labels = labels.loc[images["image_id"], study.findings].to_numpy(bool)

    def aucs(scores: np.ndarray) -> np.ndarray:
        return np.array([stats.delong(*one).value for one in zip(labels.T, scores.T, strict=True)])

    with TemporaryDirectory() as scratch:
        files = [
            write_dicom(study.sources[film.cohort] / film.path, Path(scratch, film.sha256))
            for film in images.itertuples()
        ]
        compare(files[:FILMS_AT_FULL_SIZE], full_size=True)
        gaps = np.subtract(*map(aucs, compare(files, full_size=False)))
    print(
        f"The mean AUC differs by {abs(gaps.mean()):.4f}, and no finding's by more than "
        f"{abs(gaps).max():.4f}"
    )


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
