"""Time two whole studies from an empty folder: `python -m benchmarks.study_speed [CHECKOUT]`.

One is the smoke study, under `cxrgate repro --jobs 4`. The other has ten vendors' scores on 2,000
films, under `dvc repro`. Both are synthetic. Given another checkout with its own .venv, it times
that too, and gives the ratios. Time them on a machine that does nothing else.
"""

import os
import resource
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

VENDORS, FILMS = 10, 2000
FINDINGS = ["effusion", "pneumothorax"]


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    stages: int


def write_vendors(folder: Path) -> None:
    random, ids = np.random.default_rng(0), [f"film{number}" for number in range(FILMS)]
    labels = pd.DataFrame(random.random((FILMS, 2)) < 0.2, columns=FINDINGS).astype(int)
    site = labels.assign(image_id=ids, patient_id=[f"of_{film}" for film in ids])
    site.to_csv(folder / "data/raw/site/labels.csv", index=False)
    models = {}
    for number in range(VENDORS):
        (source := folder / f"data/raw/vendor{number}").mkdir()
        logits = random.normal(size=labels.shape) + (1.5 + number / 10) * (labels - 0.5)
        scores = pd.DataFrame(1 / (1 + np.exp(-logits)))
        scores.assign(image_id=ids).to_csv(source / "site.csv", index=False)
        models[source.name] = {
            "architecture": "scores",
            "source": f"data/raw/{source.name}",
            "trained_on": ["elsewhere"],
        }
    params = YAML(typ="safe").load(folder / "params.yaml")
    YAML().dump(params | {"models": models}, folder / "params.yaml")


@dataclass(frozen=True)
class Task:
    template: str
    command: str
    prepare: Callable[[Path], None] | None = None


TASKS = {
    "smoke": Task("demo", "cxrgate repro --jobs 4"),
    "vendors": Task("scores", "dvc repro", write_vendors),
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(task: Task, programs: Path) -> Timing:
    """Run a study with the `cxrgate` and `dvc` in the folder `programs`."""
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for shared in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "CXRGATE_OPTUNA_URL"):
        environment.pop(shared, None)
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "study")).mkdir()

        def run(command: str) -> None:
            words = command.split()
            subprocess.run(words, cwd=folder, env=environment, stdout=sys.stderr, check=True)

        run(f"cxrgate init . --for {task.template}")
        if task.prepare:
            task.prepare(folder)
        wall, cpu = time.perf_counter(), cpu_seconds()
        run(task.command)
        wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
        return Timing(wall, cpu, len(YAML(typ="safe").load(folder / "dvc.lock")["stages"]))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, help="Another checkout to time.")
    parser.add_argument("--only", choices=TASKS, help="Time just this study.")
    given = parser.parse_args()
    lines = ["| Study | Checkout | Stages | Wall, s | CPU, s |", "| --- " * 5 + "|"]
    for name in [given.only] if given.only else TASKS:
        timings = {"this": measure(TASKS[name], Path(sys.executable).parent)}
        if given.checkout:
            timings["other"] = measure(TASKS[name], given.checkout.absolute() / ".venv/bin")
        for checkout, own in timings.items():
            lines.append(f"| {name} | {checkout} | {own.stages} | {own.wall:.0f} | {own.cpu:.0f} |")
        if other := timings.get("other"):
            wall, cpu = timings["this"].wall / other.wall, timings["this"].cpu / other.cpu
            lines.append(f"| {name} | ratio | | {wall:.2f} | {cpu:.2f} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
