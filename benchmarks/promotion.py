"""Time the last stage of a study as champions pile up: `python -m benchmarks.promotion`.

A synthetic vendor sends a new release in each round, which passes and replaces the champion. The
stages run in this process, so the times leave out Python's start, which is the same in every round.
"""

import argparse
import contextlib
import json
import logging
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from scipy.special import expit

from cxrgate.cli import app
from cxrgate.study.stages import STAGES

FILMS, SAMPLE = 1000, 5


def write_study(vendors: int) -> dict:
    ids = [f"film{number:05}" for number in range(FILMS)]
    Path("data/raw/site").mkdir(parents=True, exist_ok=True)
    labels = pd.DataFrame({"image_id": ids, "patient_id": ids, "effusion": np.arange(FILMS) % 2})
    labels.to_csv("data/raw/site/labels.csv", index=False)
    cohort = {"role": "external", "reader": "table", "source": "data/raw/site", "hospital": "site"}
    vendor = {"architecture": "scores", "trained_on": ["elsewhere"]}
    names = [f"vendor{number}" for number in range(vendors)]
    params = {
        "name": "synthetic-rounds",
        "seed": 0,
        "findings": ["effusion"],
        "phantoms": {},
        "split": {},
        "cohorts": {"site": cohort},
        "models": {name: vendor | {"source": f"data/raw/{name}"} for name in names},
        "gates": {"findings": ["effusion"], "auc_floor": 0.75, "localisation_waiver": "no boxes"},
    }
    Path("params.yaml").write_text(json.dumps(params))
    return params


def send_releases(params: dict, random: np.random.Generator) -> None:
    films = pd.read_csv("data/raw/site/labels.csv")
    for model in params["models"].values():
        Path(model["source"]).mkdir(exist_ok=True)
        scores = expit(random.normal(size=FILMS) + 3.5 * (films["effusion"] - 0.5))
        films[["image_id"]].assign(effusion=scores).to_csv(
            f"{model['source']}/site.csv", index=False
        )


def run_stages(params: dict) -> float:
    """Run every stage, and give the processor time of `promote`."""
    for stage in STAGES:
        for entry in params[stage.each] if stage.each else [None]:
            start = time.process_time()
            app(["stage", stage.name, *filter(None, [entry])], standalone_mode=False)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--vendors", type=int, default=1)
    options, random = parser.parse_args(), np.random.default_rng(0)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        app(["init", ".", "--for", "scores"], standalone_mode=False)
        params, seconds = write_study(options.vendors), []
        # The first round makes the database, and has no champion to compare with.
        for _ in range(1 + options.rounds + SAMPLE):
            send_releases(params, random)
            seconds.append(run_stages(params))
        entries = Path("ledger", params["name"], "entries.jsonl").read_text()
    early, late = median(seconds[1 : 1 + SAMPLE]), median(seconds[-SAMPLE:])
    print(f"{entries.count('"action":"promote"')} champions in {len(seconds)} rounds.")
    print(f"promote, at first: {early:.2f} s. After {options.rounds} rounds: {late:.2f} s.")
    print(f"Ratio: {late / early:.2f}")


if __name__ == "__main__":
    main()
