"""How often the shortcut gate blocks models that a planted shortcut harms, and others.

    python -m benchmarks.shortcut_gate data/raw/nih 3 known   # or unknown, or the names of kinds

A model is a ridge head on a frozen ResNet-18. The artefact is on 90% of the test split's positives
and 10% of its negatives. Harm is the AUC that is lost once it says nothing of the label.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from sklearn.linear_model import Ridge
from torch.fx.experimental.optimization import fuse

from benchmarks.planting import (
    CACHE,
    KINDS,
    KNOWN,
    STRENGTHS,
    UNKNOWN,
    Films,
    carriers,
    load_nih,
    planted,
)
from cxrgate import stats
from cxrgate.audit.reliance import Transplants, first_settled, likeliest_part
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import Sample
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.metrics.shortcuts import Confounder, Effect
from cxrgate.models.model import Images
from cxrgate.stats.estimates import Estimate, FloatArray, NotEstimableError, wilson

SIZE, FINDINGS = 96, ("effusion", "cardiomegaly", "pneumothorax")
AGREEMENT = 0.9
# How far the artefact went with the label in each head's training. The last never saw it.
HEADS = {"strong": 0.9, "mild": 0.7, "decorrelated": 0.5, "unexposed": None}
# Chosen on the validation split, with nothing planted.
RIDGE = 1000
# The standard policy tolerates a drop of 0.10.
BANDS = {"harmless": -1, "0.02 to 0.05": 0.02, "0.05 to 0.10": 0.05, "harmful": 0.10}


class Frozen:
    """The network's features, and heads on them as one `Model` with a finding for each."""

    findings, size, batch_size = list(HEADS), SIZE, 64

    def __init__(self) -> None:
        network = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, num_classes=0, global_pool=""
        )
        self.network = fuse(network.eval()).to(torch.bfloat16, memory_format=torch.channels_last)
        self.heads: list[Ridge] = []
        self.scale: FloatArray = np.ones(1)

    @torch.inference_mode()
    def features(self, images: Images) -> FloatArray:
        grey = (torch.from_numpy(images)[:, None] - 0.45) / 0.225
        batches = grey.expand(-1, 3, -1, -1).split(self.batch_size)
        maps = [
            self.network(batch.to(torch.bfloat16, memory_format=torch.channels_last))
            for batch in batches
        ]
        return torch.cat(maps).double().mean((2, 3)).numpy()

    def scores(self, features: FloatArray) -> FloatArray:
        # Below 0, so that they are not taken for probabilities.
        return np.column_stack([(features / self.scale) @ head.coef_ for head in self.heads]) - 10

    def predict(self, images: Images, /) -> FloatArray:
        return self.scores(self.features(images))


@dataclass(frozen=True)
class InMemory(ImageDataset):
    """Finds its films by the column `place` of the images table."""

    films: Films

    def pixels(self, rows: Iterable[int]) -> Films:
        return self.films[self.cohort.images["place"].to_numpy()[list(rows)]]


class Bench:
    def __init__(self, folder: Path) -> None:
        self.nih = load_nih(folder, SIZE)
        self.train, self.test = self.nih.in_splits("train"), self.nih.in_splits("test")

    @cached_property
    def model(self) -> Frozen:
        return Frozen()

    def features(self, kind: str = "none", strength: float = 0) -> FloatArray:
        """Of every film, with the artefact."""
        if not (path := CACHE / f"features_{kind}_{strength}.npy").exists():
            used, features = self.train | self.test, np.zeros((len(self.train), 512))
            films = planted(self.nih.films, used & bool(strength), kind, strength)
            features[used] = self.model.features(films[used] / np.float32(255))
            np.save(path, features)
        return np.load(path)

    def cases(self, kind: str, strength: float, finding: str) -> list[dict]:
        if not (path := CACHE / f"cases_{kind}_{strength}_{finding}.json").exists():
            path.write_text(json.dumps(list(self._run(kind, strength, finding))))
        return json.loads(path.read_text())

    def _run(self, kind: str, strength: float, finding: str) -> Iterator[dict]:
        model, labels = self.model, self.nih.labels(finding)
        clean, marked = self.features(), self.features(kind, strength)
        spread = clean[self.train].std(axis=0)
        model.scale, model.heads = spread + 0.1 * spread.mean(), []
        seed = STRENGTHS.index(strength) + 10 * list(KINDS).index(kind)
        for agreement in HEADS.values():
            chosen = carriers(labels[self.train], agreement or 0, seed) & bool(agreement)
            seen = np.where(chosen[:, None], marked[self.train], clean[self.train])
            model.heads.append(Ridge(RIDGE).fit(seen / model.scale, labels[self.train]))

        chosen = np.zeros(len(labels), dtype=bool)
        chosen[self.test] = carriers(labels[self.test], AGREEMENT, seed)
        without, with_it = (model.scores(features[self.test]) for features in (clean, marked))
        at_home = np.where(chosen[self.test, None], with_it, without)
        films = planted(self.nih.films, chosen, kind, strength)
        transplants, labels = (
            self._transplants(films, labels[self.test], at_home, seed),
            labels[self.test],
        )
        patients = pd.factorize(self.nih.cohort.images["patient_id"][self.test])[0]
        sample = Sample(np.arange(len(labels)), labels, patients)

        for column, head in enumerate(HEADS):
            home = stats.delong(labels, at_home[:, column]).value
            both = np.concatenate([without[:, column], with_it[:, column]])
            groups = chosen[self.test].astype(np.intp)
            named = Confounder(kind, sample, at_home[:, column], groups, ["no", "yes"])
            case = {"kind": kind, "strength": strength, "finding": finding, "head": head}
            case |= {"auc": home, "harm": home - stats.delong(np.tile(labels, 2), both).value}
            case |= {"named_blocks": bool(named.blocking())}
            try:
                case["rounds"] = [asdict(effect) for effect in transplants.effects(head)]
                if (strength, head) == (1, "strong") and finding == _finding(kind, 1, square=0):
                    part = likeliest_part(transplants.shares_of_parts(head))
                    case["shortcut"] = transplants.in_words(head, part)
            except NotEstimableError:
                case["rounds"] = []
            yield case

    def _transplants(
        self, films: Films, labels: np.ndarray, scores: FloatArray, seed: int
    ) -> Transplants:
        images = self.nih.cohort.images.assign(place=range(len(films)))[self.test]
        # The hashes set who is whose donor, and the cases should not share one draw.
        images["sha256"] = np.random.default_rng(seed).permutation(images["sha256"].to_numpy())
        table = pd.concat(
            images[["image_id"]].assign(finding=head, label=labels, score=scores[:, column])
            for column, head in enumerate(HEADS)
        )
        cohort = replace(self.nih.cohort, images=images.reset_index(drop=True), truth=table)
        test = InMemory(cohort, None, SIZE, films)  # type: ignore[arg-type]
        return Transplants(self.model, test, Predictions(table), list(HEADS))


def _finding(kind: str, strength: float, square: int) -> str:
    """A Latin square gives a kind each strength and each finding once. Three give every pair."""
    return FINDINGS[(square + STRENGTHS.index(strength) + list(KINDS).index(kind)) % len(FINDINGS)]


def blocks(rounds: list[dict]) -> bool:
    effects = [Effect(Estimate(**row["share"]), Estimate(**row["shift"])) for row in rounds]
    return bool(effects) and first_settled(effects).blocks


def rate(blocked: "pd.Series[bool]") -> str:
    share = wilson(blocked.mean(), len(blocked))
    return f"{blocked.sum()}/{len(blocked)}, {share.value:.0%} [{share.low:.0%}, {share.high:.0%}]"


def main(folder: Path, squares: int, names: list[str]) -> None:
    bench, halves = Bench(folder), {"known": KNOWN, "unknown": UNKNOWN}
    kinds = [kind for name in names for kind in halves.get(name, [name])]
    cases = pd.DataFrame(
        case
        for square, kind, strength in product(range(squares), kinds, STRENGTHS)
        for case in bench.cases(kind, strength, _finding(kind, strength, square))
    )
    cases["blocks"] = cases["rounds"].map(blocks)
    cases["band"] = pd.cut(cases["harm"], [*BANDS.values(), 1], labels=list(BANDS), right=False)
    print(cases.groupby("band")[["blocks", "named_blocks"]].agg(rate).to_string())
    for column in ("kind", "finding", "head"):
        print(cases.groupby([column, "band"])["blocks"].agg(rate).unstack().to_string())
    print("Too weak to audit:", (cases["rounds"].str.len() == 0).sum())
    print(*cases.dropna(subset="shortcut")[["kind", "shortcut"]].agg(": ".join, axis=1), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
