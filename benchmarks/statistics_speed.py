"""Time the statistics: `python -m benchmarks.statistics_speed`. Needs R with pROC."""

import math
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.simulation import SimulatedStudy, simulate
from cxrgate import stats
from cxrgate.data.findings import DEFAULT_FINDINGS

REPEATS = 3
PROC = """
films <- read.csv(commandArgs(TRUE)[1])
curve <- function(score) pROC::roc(films$label, score, levels = 0:1, direction = "<")
compare <- function() pROC::roc.test(curve(films$a), curve(films$b), method = "delong")
seconds <- min(replicate(as.integer(commandArgs(TRUE)[2]), system.time(compare())[["elapsed"]]))
cat(seconds, format(compare()$statistic, digits = 15))
"""


def best_time(work: Callable[[], object]) -> float:
    return min(repeat(work, number=1, repeat=REPEATS))


def delong_beside_proc(scratch: Path) -> None:
    """Neither side's time includes starting up or reading the file."""
    study = simulate(np.random.default_rng(0), 250_000)
    path = scratch / "films.csv"
    table = {"label": study.labels.astype(int), "a": study.scores[0], "b": study.scores[1]}
    pd.DataFrame(table).to_csv(path, index=False)
    (scratch / "proc.R").write_text(PROC)
    printed = subprocess.check_output(["Rscript", scratch / "proc.R", path, str(REPEATS)])
    theirs, their_z = map(float, printed.split())

    compare = partial(stats.paired_delong, study.labels, *study.scores)
    ours, result = best_time(compare), compare()
    print(
        f"Paired DeLong, 250,000 films: {ours:.3f} s, pROC {theirs:.3f} s, "
        f"{theirs / ours:.1f} times as fast (z {result.value / result.se:.6f}, pROC {their_z:.6f})"
    )


def wafroc_with_dbm(study: SimulatedStudy) -> stats.Anova:
    return stats.dbm(np.array([[stats.afroc(marks).pseudovalues] for marks in study.marks]))


def wafroc_growth() -> None:
    unit = None
    for films in (3_000, 30_000, 300_000):
        seconds = best_time(partial(wafroc_with_dbm, simulate(np.random.default_rng(0), films)))
        unit = unit or seconds / (films * math.log(films))
        print(
            f"wAFROC with DBM, two models, {films:,} films: {1000 * seconds:.1f} ms, "
            f"{seconds / (unit * films * math.log(films)):.2f} of n log n growth"
        )


def write_large_study(folder: Path, films: int = 25_000, boxes_per_film: int = 100) -> None:
    random = np.random.default_rng(0)
    ids = pd.Series([f"{number:08}_000.png" for number in range(films)])

    def write(table: pd.DataFrame, name: str) -> None:
        csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), folder / name)

    def with_boxes(table: pd.DataFrame) -> pd.DataFrame:
        x, y = random.uniform(0, 300, (2, len(table))).round(2)
        return table.assign(x_min=x, y_min=y, x_max=(x + 200).round(2), y_max=(y + 200).round(2))

    pairs = pd.MultiIndex.from_product([ids, DEFAULT_FINDINGS], names=["image_id", "finding"])
    rows = pairs.to_frame(index=False)
    labels = random.random(len(rows)) < 0.08
    write(rows.assign(label=labels.astype(int)), "truth.csv")
    write(with_boxes(rows[labels]), "boxes.csv")
    details = {
        "patient_id": random.integers(films // 2, size=films),
        "sex": random.choice(["F", "M"], films),
        "age": random.integers(10, 90, films),
        "view": random.choice(["AP", "PA"], films),
    }
    write(pd.DataFrame({"image_id": ids, **details}), "images.csv")
    for model in "ab":
        write(rows.assign(score=random.beta(1 + 2 * labels, 4)), f"{model}_scores.csv")
        marks = pd.DataFrame({"image_id": ids.repeat(boxes_per_film)})
        marks["finding"] = random.choice(DEFAULT_FINDINGS, len(marks))
        write(with_boxes(marks).assign(score=random.random(len(marks))), f"{model}_boxes.csv")


def whole_command(scratch: Path) -> None:
    command = [str(Path(sys.executable).with_name("cxrgate")), "evaluate", "--out=out"]
    command += [f"--{table}={table}.csv" for table in ("truth", "boxes", "images")]
    for model in "ab":
        command += [
            f"--scores={model}={model}_scores.csv",
            f"--detections={model}={model}_boxes.csv",
        ]
    started = time.perf_counter()
    subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"cxrgate evaluate, 25,000 films and 5 million marks: {seconds:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        delong_beside_proc(Path(name))
        wafroc_growth()
        write_large_study(Path(name))
        whole_command(Path(name))
