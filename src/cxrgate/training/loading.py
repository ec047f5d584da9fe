"""Bring batches to the trainer. Beside a GPU, another process reads ahead."""

import gc
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import DataLoader, Dataset

from cxrgate.errors import InputError

# On a CPU, a loader would only take a core from the network.
READS_AHEAD = {"cpu": False, "cuda": True}
BATCHES_AHEAD = 2
# Longer than the pixel store waits for another process to finish writing.
TIMEOUT_SECONDS = 660
ALIGNMENT = 64


def load_batches(batches: Dataset[Any], steps: range, device: torch.device) -> DataLoader[Any]:
    if not READS_AHEAD[device.type]:
        return DataLoader(batches, batch_size=None, sampler=steps)
    # A fork that collected an earlier run's garbage would call CUDA to free it, and abort.
    gc.collect()
    return DataLoader(
        batches,
        batch_size=None,
        sampler=steps,
        # Pixels are only read there, not changed, so one process is enough.
        num_workers=1,
        multiprocessing_context="fork",
        prefetch_factor=BATCHES_AHEAD,
        collate_fn=_SharedBlocks(),
        timeout=TIMEOUT_SECONDS,
        pin_memory=device.type == "cuda",
    )


@contextmanager
def explaining_a_timeout() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "DataLoader timed out" not in str(error):
            raise
        raise InputError(
            f"No batch came from the loader in {TIMEOUT_SECONDS} seconds.\nCheck that the "
            "study's disk answers and that /dev/shm has room, and run `dvc repro` again."
        ) from error


class _SharedBlocks:
    """Move each batch into one block of shared memory, so that it crosses as a single file.

    New pages cost more than the copy, so blocks are used in turn: those that are read ahead, and
    the one that the trainer holds. A batch is good only until the next is taken, or it is pinned.
    """

    def __init__(self) -> None:
        self._blocks = deque(torch.empty(0, dtype=torch.uint8) for _ in range(BATCHES_AHEAD + 1))

    def __call__(self, batch: Any) -> Any:
        sizes = (one.nbytes for one in tree_leaves(batch) if isinstance(one, Tensor))
        *starts, needed = accumulate((size + -size % ALIGNMENT for size in sizes), initial=0)
        block, places = self._blocks.popleft(), iter(starts)
        if len(block) < needed:
            # With room to spare, since a batch's number of boxes varies.
            block = torch.empty(needed + needed // 16, dtype=torch.uint8).share_memory_()
        self._blocks.append(block)

        def moved(tensor: Tensor) -> Tensor:
            own = block.narrow(0, next(places), tensor.nbytes)
            return own.view(tensor.dtype).view(tensor.shape).copy_(tensor)

        return tree_map_only(Tensor, moved, batch)
