"""Let each batch on a CPU reuse the memory of the last, on Linux with glibc."""

import ctypes
import platform
from pathlib import Path

# From malloc.h and mman.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, MADV_COLLAPSE = -1, -4, 25
NEVER = -1

_keeps_freed_memory = False


def keep_freed_memory() -> None:
    """glibc returns large tensors to the kernel, so every batch would fault their pages in anew.

    This cannot be undone, and the process never shrinks again. So only the command line calls it.
    """
    global _keeps_freed_memory
    if libc := _glibc():
        _keeps_freed_memory = True
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)


def use_huge_pages() -> None:
    """Call it once a batch has grown the heap. Kernels before 6.1 decline, which does no harm."""
    if _keeps_freed_memory and (libc := _glibc()):
        # Not psutil, which would take a third of a second to add up every library's pages.
        for region in Path("/proc/self/maps").read_bytes().splitlines():
            if region.endswith(b"[heap]"):
                start, end = (int(address, 16) for address in region.split()[0].split(b"-"))
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
