"""Choose the device and the precision, and let batches on a CPU reuse their memory."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from cxrgate.errors import InputError

# From malloc.h and mman.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, MADV_COLLAPSE = -1, -4, 25
NEVER = -1

_keeps_freed_memory = False


def keep_freed_memory() -> None:
    """Stop glibc returning freed memory to the kernel, so that batches reuse their pages.

    This cannot be undone, and the process never shrinks again. So only the command line calls it.
    """
    global _keeps_freed_memory
    if libc := _glibc():
        _keeps_freed_memory = True
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)


def use_huge_pages() -> None:
    """Back the heap with huge pages, once a batch has grown it. Kernels before 6.1 decline."""
    if _keeps_freed_memory and (libc := _glibc()):
        # Not psutil, which would take a third of a second to add up every library's pages.
        for region in Path("/proc/self/maps").read_bytes().splitlines():
            if region.endswith(b"[heap]"):
                start, end = (int(address, 16) for address in region.split()[0].split(b"-"))
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def choose_device(wanted: str = "auto", *, local_rank: int | None = None) -> torch.device:
    """Resolve "auto", "cpu" or "cuda" to a device. A `local_rank` claims that GPU of the node."""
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
    """List the GPUs by their names in CUDA_VISIBLE_DEVICES, so that they can be shared out."""
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [name.strip() for name in named.split(",")][:count]


def choose_precision(wanted: str, device: torch.device) -> str:
    """Resolve "auto" to bfloat16 only where it is native: emulated, it is slower than float32."""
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
