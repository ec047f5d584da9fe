"""Save and load weights. Nothing is pickled."""

from pathlib import Path

import safetensors.torch
from torch import nn

from cxrgate.errors import InputError
from cxrgate.io.files import hash_file
from cxrgate.models.architecture import Architecture
from cxrgate.models.build import build_network
from cxrgate.models.manifest import WEIGHTS_FILE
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


def load_network(config: Architecture, findings: int, weights: Path) -> Network:
    network = build_network(config, findings)
    network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()
