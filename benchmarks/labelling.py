"""Measure labelling: `python -m benchmarks.labelling speed|memory PIPELINE`.

PIPELINE is a folder in which `dvc repro` has trained a labeller, such as pipelines/openi.
"""

import subprocess
import sys
import time
from itertools import batched
from os import wait4
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cxrgate.labeller.corpus import Corpus
from cxrgate.labeller.synthetic import make_reports

TIMED_REPORTS = 300
FIXED_BATCH, FIXED_TOKENS = 30, 256


def speed(folder: Path, texts: list[str]) -> None:
    """The padded loop runs the encoder alone, which flatters it."""
    import torch

    from cxrgate.labeller.bundle import Labeller
    from cxrgate.labeller.labelling import label_batches

    labeller = Labeller.load(folder)
    encoder, tokeniser = labeller.network.encoder, labeller.network.windower.tokeniser
    padding = {"padding": "max_length", "max_length": FIXED_TOKENS, "truncation": True}
    list(label_batches(labeller, pd.Series(["A first call is slower."])))

    started = time.perf_counter()
    list(label_batches(labeller, pd.Series(texts)))
    ours, started = time.perf_counter() - started, time.perf_counter()
    with torch.no_grad():
        for batch in batched(texts, FIXED_BATCH):
            encoder(**tokeniser(list(batch), return_tensors="pt", **padding).to(encoder.device))
    padded = time.perf_counter() - started
    print(
        f"{len(texts)} reports: {len(texts) / ours:.1f} a second, against "
        f"{len(texts) / padded:.1f} in padded batches: {padded / ours:.1f} times as fast"
    )


def memory(folder: Path) -> None:
    with TemporaryDirectory() as scratch:
        for thousands in (10, 100):
            sheet = Path(scratch, "reports.csv")
            texts = (
                report.text for seed in range(thousands) for report in make_reports(1000, seed=seed)
            )
            pd.Series(texts, name="text").rename_axis("image_id").to_csv(sheet)
            command = [Path(sys.executable).with_name("cxrgate"), "label", sheet]
            options = ["--model", folder, "--out", Path(scratch, "truth.parquet")]
            process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
            _, status, usage = wait4(process.pid, 0)
            assert status == 0
            print(f"{thousands:,},000 synthetic reports: {usage.ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed", pipeline]:
            reports = Corpus.load(Path(pipeline, "data/splits/development.json")).reports
            sample = reports[:: len(reports) // TIMED_REPORTS][:TIMED_REPORTS]
            speed(Path(pipeline, "outputs/labeller"), [report.text for report in sample])
        case ["memory", pipeline]:
            memory(Path(pipeline, "outputs/labeller"))
        case _:
            sys.exit(__doc__)
