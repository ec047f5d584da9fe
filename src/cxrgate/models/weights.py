"""Build a network, and save and load its weights. Nothing is pickled."""

from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from cxrgate.errors import InputError
from cxrgate.models.architecture import Architecture
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import MissingEngineError, Network


def build_network(config: Architecture, findings: int, *, pretrained: bool = False) -> Network:
    network = config.build(findings, pretrained=pretrained)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def try_network(model: ModelConfig, findings: int, *, origin: str) -> int:
    """Build a network and read a blank film with it. Return its number of parameters."""
    config = model.network
    blank = torch.zeros(1, 1, config.size, config.size, dtype=torch.uint8)
    try:
        network = build_network(config, findings, pretrained=model.pretrained).eval()
        with torch.no_grad():
            network.read(blank, localise=True)
    except MissingEngineError as error:
        raise InputError(f"{origin}.engine: {error}") from error
    except InputError as error:
        raise InputError(f"{origin}.backbone: {error}") from error
    # Transformers fail in these ways: they want one input size, or give tokens and not maps.
    except (AssertionError, IndexError, RuntimeError) as error:
        raise InputError(
            f'{origin}.backbone: "{config.backbone}" does not run as a {config.architecture} '
            f"at {config.size} px ({error}).\nChoose a convolutional timm model."
        ) from error
    return sum(parameter.numel() for parameter in network.parameters())


def save_weights(network: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    path.write_bytes(safetensors.torch.save(tensors))


def load_network(config: Architecture, findings: int, weights: Path) -> Network:
    network = build_network(config, findings)
    network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()
