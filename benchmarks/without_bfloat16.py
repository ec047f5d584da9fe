"""Time the paper's networks as on an older processor: `python -m benchmarks.without_bfloat16`.

All work is in float32, and oneDNN, MKL and torch are held to AVX2. That only stands in for such a
processor, whose caches and memory would differ too. Times are CPU times, so other work on the
machine disturbs them less. Films are synthetic, and weights random.
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import plain_loops, prediction_speed, training_speed
from benchmarks.data_speed import alone
from benchmarks.training_speed import CHEXDET, CHEXNET, FINDINGS
from cxrgate import predict
from cxrgate.inference.network_model import NetworkModel
from cxrgate.models.build import build_network
from cxrgate.runtime.memory import keep_freed_memory

AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
TIMED_STEPS = 2


def cpu_seconds() -> float:
    """Count the decoders too, once they have ended."""
    return time.process_time() + os.times().children_user + os.times().children_system


def scoring(files: list[Path], ours: bool) -> float:
    network = build_network(CHEXNET.network, len(FINDINGS)).eval()
    started = cpu_seconds()
    if ours:
        keep_freed_memory()
        predict(NetworkModel(network, FINDINGS), files)
    else:
        plain_loops.scores_of(plain_loops.in_the_usual_layout(network), files)
    return (cpu_seconds() - started) / len(files)


def report(work: str, ours: float, plain: float) -> None:
    print(f"{work}: {ours:.2f} CPU seconds a film, {plain / ours:.2f} times as fast", flush=True)


def main(folder: Path) -> None:
    training_speed.write_films(folder)
    pictures = sorted(folder.glob("*.png"))
    files = [prediction_speed.write_dicom(path, path.with_suffix(".dcm")) for path in pictures]
    report("CheXNet prediction", *(alone(scoring, files, ours)[0] for ours in (True, False)))
    for path in files:
        path.unlink()
    for model in (CHEXNET.with_recipe(batch_size=2), CHEXDET):
        config = model.with_recipe(precision="fp32", steps=TIMED_STEPS + 3)
        seconds = (
            alone(contestant, folder, config, cpu_seconds)[0] / config.recipe.batch_size
            for contestant in (training_speed.whole_trainer, training_speed.plain)
        )
        report(f"{config.network.architecture} training", *seconds)


if __name__ == "__main__":
    # The contestants' processes read these when they start.
    os.environ.update(AVX2)
    with TemporaryDirectory() as name:
        main(Path(name))
