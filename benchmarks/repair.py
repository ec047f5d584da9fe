"""What repair mends, and what it costs: `python -m benchmarks.repair data/raw/nih frozen`.

`frozen` fits a linear head to a fixed ResNet-18, and `fine-tuned` trains all of it as a study does.
The shortcuts are synthetic, and come from generators that the repair shares no code with.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks.planted_runs import FINDING, NOTHING, SIZE, Planted, cached, shown
from benchmarks.planting import KINDS, KNOWN, Films
from cxrgate import stats
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network
from cxrgate.models.network_model import build_network
from cxrgate.models.recipe import Repair
from cxrgate.runtime.hardware import choose_precision
from cxrgate.stats.estimates import FloatArray
from cxrgate.training.repair import DONORS, Nuisances, inconsistency

REPAIR = Repair(nuisances=True)
# How many times the frozen head sees each film with new nuisances, and its weight decay.
DRAWS, RIDGE = 6, 0.1
# Fixed features cannot collapse, so the head bears more than a recipe's default.
HEADS_CONSISTENCY = 0.25
BATCH = 32


def classifier(*, repaired: bool) -> ModelConfig:
    recipe = {"epochs": 3, "validations": 1, "class_balance": 0.5, "weight_averaging": 0.95}
    recipe |= {
        "learning_rate": 0.0005,
        "head_learning_rate": 0.002,
        "repair": REPAIR if repaired else Repair(),
    }
    return ModelConfig(
        architecture="chexnet", backbone="resnet18.a1_in1k", size=SIZE, recipe=recipe
    )


def fine_tuned(sample: Planted, *, repaired: bool) -> FloatArray:
    return sample.scores("repaired" if repaired else "plain", classifier(repaired=repaired), 0)


@cache
def backbone() -> Network:
    return build_network(classifier(repaired=False).network, 1, pretrained=True).eval()


@torch.no_grad()
def features(films: Films) -> NDArray[np.float32]:
    in_bf16 = choose_precision("auto", torch.device("cpu")) == "bf16"
    with torch.autocast("cpu", torch.bfloat16, in_bf16):
        batches = torch.from_numpy(films)[:, None].split(BATCH)
        return torch.cat([backbone()(batch)[1].mean(dim=(2, 3)) for batch in batches]).numpy()


def with_new_nuisances(films: Films, draw: int) -> Films:
    random, pixels = np.random.default_rng(draw), torch.from_numpy(films)[:, None]
    nuisances = Nuisances(pixels[random.permutation(len(films))[:DONORS]], REPAIR.kinds)
    changed = [
        nuisances(batch, random.integers(2**32, size=len(batch)).tolist())
        for batch in pixels.split(BATCH)
    ]
    return torch.cat(changed)[:, 0].numpy()


def frozen(sample: Planted, *, repaired: bool) -> FloatArray:
    nih, kind, training = sample.nih, sample.kind, sample.nih.in_splits("train")
    films, carrying = sample.films(sample.at_home & training)[training], sample.at_home[training]
    clean = cached("frozen clean", lambda: features(nih.films))
    own, judged = clean[training], [clean[sample.judged]] * 2
    if kind != NOTHING:
        own[carrying] = cached(f"frozen {kind} train", lambda: features(films[carrying]))
        judged[1] = cached(
            f"frozen {kind} {sample.split}",
            lambda: features(sample.films(sample.judged)[sample.judged]),
        )
    taught = [
        cached(f"frozen {kind} draw {n}", lambda n=n: features(with_new_nuisances(films, n)))
        for n in range(DRAWS if repaired else 0)
    ]
    labels = nih.labels(FINDING)[training]
    return np.array(judged) @ fit_head(own, np.array(taught or [own]), labels, HEADS_CONSISTENCY)


def fit_head(own: FloatArray, taught: FloatArray, labels: FloatArray, weight: float) -> FloatArray:
    """Lower the loss that a repaired network has. `taught` is (draws, films, features)."""
    centre, scale = own.mean(axis=0), own.std(axis=0).mean()
    own_rows, taught_rows = (
        torch.from_numpy((features - centre) / scale) for features in (own, taught)
    )
    truth = torch.from_numpy(labels).float().expand(len(taught), -1)
    weights, bias = (torch.zeros(count, requires_grad=True) for count in (own.shape[1], 1))
    optimiser = torch.optim.LBFGS([weights, bias], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = taught_rows @ weights
        total = functional.binary_cross_entropy_with_logits(logits + bias, truth)
        total += weight * inconsistency(own_rows @ weights - logits) + RIDGE * weights @ weights
        total.backward()
        return total

    optimiser.step(loss)
    return weights.detach().numpy() / scale


def report(folder: Path, scorer: Callable[..., FloatArray], kinds: list[str], split: str) -> None:
    print("Shortcut | Reversed, as trained | Reversed, repaired | Clean, repaired | Its cost")
    never_exposed = scorer(Planted.load(folder, NOTHING, split), repaired=False)[0]
    for kind in [NOTHING, *kinds]:
        sample = Planted.load(folder, kind, split)
        labels, patients = sample.labels, sample.patients
        before, after = (
            sample.settings(scorer(sample, repaired=repaired)) for repaired in (False, True)
        )
        aucs = [
            stats.delong(labels, scores, patients=patients)
            for scores in (before["reversed"], after["reversed"], after["clean"])
        ]
        cost = stats.paired_delong(labels, never_exposed, after["clean"], patients=patients)
        print(" | ".join([kind, *map(shown, [*aucs, cost])]), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("network", choices=["frozen", "fine-tuned"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KNOWN))
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    given = parser.parse_args()
    report(
        given.folder, frozen if given.network == "frozen" else fine_tuned, given.kinds, given.split
    )
