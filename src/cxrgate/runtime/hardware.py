"""Pick the device and the precision from the hardware, unless the user has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cxrgate.errors import InputError


def choose_device(wanted: str = "auto", *, local_rank: int | None = None) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError('The device is set to "cuda", and torch sees none. Set it to "auto".')
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if local_rank is not None:
        if local_rank >= torch.cuda.device_count():
            raise InputError(
                f"Process {local_rank} of this node sees {torch.cuda.device_count()} GPUs.\n"
                "In compute.launcher, start one process per GPU, and let each see all of them."
            )
        torch.cuda.set_device(local_rank)
    return torch.device("cuda", torch.cuda.current_device())


def visible_gpus() -> list[str]:
    """Name them as CUDA_VISIBLE_DEVICES does, so that another process can be given some."""
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [name.strip() for name in named.split(",")][:count]


def choose_precision(wanted: str, device: torch.device) -> str:
    """Choose bfloat16 only where it is native: emulated, it is slower than float32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from this seed, in libraries that take no generator, and leave other draws alone."""
    on_gpu = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(on_gpu):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield
