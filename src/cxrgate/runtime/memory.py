"""Let each batch on a CPU reuse the memory of the last, on Linux with glibc."""

import ctypes
import platform

import psutil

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
        for region in psutil.Process().memory_maps(grouped=False):
            if region.path == "[heap]":
                start = ctypes.c_void_p(int(region.addr.partition("-")[0], 16))
                libc.madvise(start, ctypes.c_size_t(region.size), MADV_COLLAPSE)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
