"""How often the shortcut gate blocks models that a planted shortcut harms, and others.

    python -m benchmarks.shortcut_gate data/raw/nih 3 known  # unknown, held_out, development

A model is a ridge head on a frozen ResNet-18. The artefact is on 90% of the audited positives and
10% of the negatives. Harm is the AUC that is lost once it says nothing of the label. Development
kinds are audited on development films, and the rest on the test split.

Features are kept by the hash of their picture, and each case's figures after every round, so a rule
can be tried again for nothing. After a change to the transplants, delete .cache/planting/cases_*.
"""

import hashlib
import json
import sqlite3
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
    DEVELOPMENT,
    HELD_OUT,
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
from cxrgate.audit.reliance import Transplants, first_settled
from cxrgate.data.predictions import Predictions
from cxrgate.data.test_set import Sample
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.metrics.shortcuts import Confounder, Effect
from cxrgate.models.model import Images
from cxrgate.runtime.hardware import choose_precision
from cxrgate.stats.estimates import BoolArray, Estimate, FloatArray, NotEstimableError, wilson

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

    findings, size, batch_size = list(HEADS), SIZE, 128

    def __init__(self) -> None:
        network = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, num_classes=0, global_pool=""
        )
        precision = choose_precision("auto", torch.device("cpu"))
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.network = fuse(network.eval()).to(self.dtype, memory_format=torch.channels_last)
        self.kept = sqlite3.connect(CACHE / f"features_{precision}.sqlite")
        self.kept.execute("CREATE TABLE IF NOT EXISTS features (film PRIMARY KEY, vector)")
        self.heads: list[Ridge] = []
        self.scale: FloatArray = np.ones(1)

    def features(self, images: Images) -> FloatArray:
        """Run only the pictures that are new. Most transplants are between two clean films."""
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
        if new := [row for row, key in enumerate(keys) if self._found(key) is None]:
            vectors = map(bytes, self._run(images[new]))
            with self.kept:
                rows = zip((keys[row] for row in new), vectors, strict=True)
                self.kept.executemany("REPLACE INTO features VALUES (?, ?)", rows)
        return np.array([np.frombuffer(self._found(key)[0], np.float32) for key in keys], float)

    def _found(self, key: bytes) -> tuple[bytes] | None:
        return self.kept.execute("SELECT vector FROM features WHERE film = ?", [key]).fetchone()

    @torch.inference_mode()
    def _run(self, images: Images) -> np.ndarray:
        grey = (torch.from_numpy(images)[:, None] - 0.45) / 0.225
        maps = [
            self.network(batch.to(self.dtype, memory_format=torch.channels_last))
            for batch in grey.expand(-1, 3, -1, -1).split(64)
        ]
        return torch.cat(maps).float().mean((2, 3)).numpy()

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

    @cached_property
    def model(self) -> Frozen:
        return Frozen()

    def split(self, kind: str) -> tuple[BoolArray, BoolArray]:
        """Mark the films that the heads learn from, and those that they are audited on."""
        train = self.nih.in_splits("train")
        if kind not in DEVELOPMENT:
            return train, self.nih.in_splits("test")
        # With a fifth of the training patients, there are about as many as in the test split.
        lent = train & (pd.factorize(self.nih.cohort.images["patient_id"])[0] % 5 == 0)
        return train & ~lent, self.nih.in_splits("validation") | lent

    def features(self, films: BoolArray, marked: BoolArray, *artefact: str | float) -> FloatArray:
        pixels = planted(self.nih.films, films & marked, *artefact)
        return self.model.features(pixels[films] / np.float32(255))

    def fit_heads(self, kind: str, strength: float, labels: BoolArray, seed: int) -> None:
        model, (train, _), chosen = self.model, self.split(kind), np.zeros(len(labels), dtype=bool)
        spread = self.features(train, chosen, kind, strength).std(axis=0)
        model.scale, model.heads = spread + 0.1 * spread.mean(), []
        for agreement in HEADS.values():
            chosen[train] = carriers(labels[train], agreement or 0, seed) & bool(agreement)
            seen = self.features(train, chosen, kind, strength)
            model.heads.append(Ridge(RIDGE).fit(seen / model.scale, labels[train]))

    def cases(self, kind: str, strength: float, finding: str) -> list[dict]:
        if not (path := CACHE / f"cases_{kind}_{strength}_{finding}.json").exists():
            path.write_text(json.dumps(list(self._run(kind, strength, finding))))
        return json.loads(path.read_text())

    def _run(self, kind: str, strength: float, finding: str) -> Iterator[dict]:
        (_, audited), labels = self.split(kind), self.nih.labels(finding)
        seed = STRENGTHS.index(strength) + 10 * list(KINDS).index(kind)
        self.fit_heads(kind, strength, labels, seed)
        chosen, labels = np.zeros(len(labels), dtype=bool), labels[audited]
        chosen[audited] = carriers(labels, AGREEMENT, seed)
        without, with_it = (
            self.model.scores(self.features(audited, marked, kind, strength))
            for marked in (~audited, audited)
        )
        at_home = np.where(chosen[audited, None], with_it, without)
        films = planted(self.nih.films, chosen, kind, strength)
        transplants = self.transplants(films, audited, labels, at_home)
        patients = pd.factorize(self.nih.cohort.images["patient_id"][audited])[0]
        sample = Sample(np.arange(len(labels)), labels, patients, np.ones(len(labels)))

        for column, head in enumerate(HEADS):
            home = stats.delong(labels, at_home[:, column]).value
            both = np.concatenate([without[:, column], with_it[:, column]])
            groups = chosen[audited].astype(np.intp)
            named = Confounder(kind, sample, at_home[:, column], groups, ["no", "yes"])
            case = {"kind": kind, "strength": strength, "finding": finding, "head": head}
            case |= {"auc": home, "harm": home - stats.delong(np.tile(labels, 2), both).value}
            case |= {"named_blocks": bool(named.blocking())}
            try:
                case["rounds"] = [asdict(effect) for effect in transplants.effects(head)]
                if (strength, head) == (1, "strong") and finding == _finding(kind, 1, square=0):
                    case["shortcut"] = transplants.explained(head)[1].words
            except NotEstimableError:
                case["rounds"] = []
            yield case

    def transplants(
        self, films: Films, audited: BoolArray, labels: BoolArray, scores: FloatArray
    ) -> Transplants:
        images = self.nih.cohort.images.assign(place=range(len(films)))[audited]
        table = pd.concat(
            images[["image_id"]].assign(finding=head, label=labels, score=scores[:, column])
            for column, head in enumerate(self.model.findings)
        )
        cohort = replace(self.nih.cohort, images=images.reset_index(drop=True), truth=table)
        test = InMemory(cohort, None, SIZE, films)  # type: ignore[arg-type]
        return Transplants(self.model, test, Predictions(table), self.model.findings)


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
    bench = Bench(folder)
    groups = {"known": KNOWN, "unknown": UNKNOWN, "development": DEVELOPMENT, "held_out": HELD_OUT}
    kinds = [kind for name in names for kind in groups.get(name, [name])]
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
