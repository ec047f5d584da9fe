"""A trained labeller, in memory and as a folder of safetensors and JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Self

import safetensors.torch
from transformers import AutoConfig, AutoModel

from cxrgate.io.files import hash_file
from cxrgate.labeller.corpus import REPORTS_PER_BATCH, Report, SegmentScores
from cxrgate.labeller.model.encoder import load_tokeniser
from cxrgate.labeller.model.manifest import MANIFEST_FILE, LabellerManifest, refuse_unless_labeller
from cxrgate.labeller.model.network import JointNetwork
from cxrgate.models.manifest import WEIGHTS_FILE
from cxrgate.models.weights import save_weights, sealed_weights
from cxrgate.runtime.hardware import choose_device


@dataclass(frozen=True)
class Labeller:
    manifest: LabellerManifest
    network: JointNetwork

    @classmethod
    def load(cls, folder: Path) -> Self:
        refuse_unless_labeller(folder)
        manifest = LabellerManifest.load(folder / MANIFEST_FILE)
        weights = sealed_weights(folder, manifest.weights_sha256)
        encoder = AutoModel.from_config(AutoConfig.from_pretrained(folder))
        outputs = len(manifest.thresholds)
        network = JointNetwork(encoder, load_tokeniser(folder), manifest.network, outputs)
        network.load_state_dict(safetensors.torch.load_file(weights))
        return cls(manifest, network.eval().to(choose_device()))


def save_network(network: JointNetwork, folder: Path) -> str:
    """Write all of a bundle but its manifest, and give the weights' hash."""
    save_weights(network, folder / WEIGHTS_FILE)
    network.encoder.config.save_pretrained(folder)
    network.windower.tokeniser.save_pretrained(folder)
    return hash_file(folder / WEIGHTS_FILE)


def read_annotated(network: JointNetwork, reports: Iterable[Report]) -> Iterator[SegmentScores]:
    """A network that cuts no segments is judged on the true ones, where there are any."""
    for batch in batched(reports, REPORTS_PER_BATCH):
        true = [
            [one.words for one in report.segments] or report.words.clauses() for report in batch
        ]
        yield from network.read([report.words for report in batch], None if network.cuts else true)
