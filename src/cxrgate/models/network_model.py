"""Build, save and load a network, and run it as a `Model`. Nothing is pickled."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from cxrgate.errors import InputError
from cxrgate.imaging.guard import FilmGuard
from cxrgate.models.architecture import Architecture
from cxrgate.models.config import ModelConfig
from cxrgate.models.model import Images, ModelOutput
from cxrgate.models.network import Detections, MissingEngineError, Network
from cxrgate.models.predict import LARGEST_BATCH
from cxrgate.runtime.hardware import choose_precision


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


# On a CPU, larger batches of large films fall out of the cache and gain nothing.
BATCH_PIXELS = {"cpu": 16 * 256**2, "cuda": 16 * 768**2}


@dataclass(frozen=True)
class NetworkModel:
    """Scores films with a network, which must be in evaluation mode."""

    network: Network = field(repr=False)
    findings: Sequence[str]
    localise: bool = True
    thresholds: Mapping[str, float] = field(default_factory=dict)
    notice: str | None = None
    """What anyone who uses it must be told of its training."""
    version: str | None = None
    approved_findings: Sequence[str] | None = None
    """Those that it passed the gates for. Only the registry knows them."""
    guard: FilmGuard | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return self.network.config.size

    @property
    def batch_size(self) -> int:
        fitting = BATCH_PIXELS[self.network.device.type] // self.size**2
        return min(max(fitting, 1), LARGEST_BATCH)

    def for_scores_only(self) -> Self:
        """Give the same scores sooner, with boxes that are rough or absent."""
        return replace(self, localise=False)

    def at_precision(self, precision: str) -> Self:
        """Set the network to "fp32", "bf16", or "auto" for bfloat16 where it is native."""
        wanted = {"prediction_precision": choose_precision(precision, self.network.device)}
        self.network.config = self.network.config.model_copy(update=wanted)
        return self

    def predict(self, images: Images, /) -> ModelOutput:
        device, in_bf16 = self.network.device, self.network.config.prediction_precision == "bf16"
        # Networks are trained on 8-bit films.
        pixels = torch.from_numpy(np.rint(np.clip(images, 0, 1) * 255).astype(np.uint8))
        with (
            torch.no_grad(),
            torch.autocast(device.type, torch.bfloat16, in_bf16, cache_enabled=False),
            _exact_convolutions() if device.type == "cuda" else nullcontext(),
        ):
            films = self.network.clean(pixels[:, None].to(device))
            output = self.network.read(films, localise=self.localise)
        if not output.scores.isfinite().all():
            raise FloatingPointError("the network's scores are not finite")
        return ModelOutput(
            output.scores.double().cpu().numpy(),
            None if output.detections is None else list(map(_as_rows, output.detections)),
            None if output.heat_maps is None else output.heat_maps.half().cpu().numpy(),
        )


@contextmanager
def _exact_convolutions() -> Iterator[None]:
    """Turn off TF32, which cuDNN uses by default, and with which a GPU would score unlike a CPU."""
    # Not `cudnn.flags`, which raises once a program has set `fp32_precision`.
    settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "ieee"
    try:
        yield
    finally:
        settings.fp32_precision = before


def _as_rows(film: Detections) -> NDArray[np.float64]:
    columns = film.boxes, film.scores, film.findings
    return torch.column_stack([column.double() for column in columns]).cpu().numpy()
