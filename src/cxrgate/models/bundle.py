"""Save and load weights, and open a sealed bundle. Nothing is pickled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
from torch import nn

from cxrgate.config.models import NetworkConfig
from cxrgate.errors import InputError
from cxrgate.io.files import hash_file
from cxrgate.models.build import build_network
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, BundleManifest
from cxrgate.models.network import Network


def save_weights(network: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    path.write_bytes(safetensors.torch.save(tensors))


def sealed_weights(folder: Path, sha256: str) -> Path:
    if hash_file(weights := folder / WEIGHTS_FILE) != sha256:
        raise InputError(
            f"{weights} is not the file that this bundle was sealed with.\n"
            "Restore it with `dvc checkout`."
        )
    return weights


def load_network(config: NetworkConfig, findings: int, weights: Path) -> Network:
    network = build_network(config, findings)
    network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()


@dataclass(frozen=True)
class Bundle:
    manifest: BundleManifest
    network: Network

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = BundleManifest.load(folder / MANIFEST_FILE)
        weights = sealed_weights(folder, manifest.weights_sha256)
        return cls(manifest, load_network(manifest.network, len(manifest.findings), weights))
