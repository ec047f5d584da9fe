"""The processes that share one stage under torchrun or SLURM. Alone, a process is rank 0 of 1.

torch is imported only by a process that joins others, since most stages need none.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cxrgate.errors import InputError

if TYPE_CHECKING:
    import torch
    from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
    from torch import Tensor, nn


def cluster() -> "ClusterEnvironment":
    """Detect whether torchrun or srun started this process."""
    from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
    from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    if "SLURM_NTASKS" in os.environ:
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError("srun must be given --ntasks-per-node. Add it to compute.launcher.")
        return SLURMEnvironment(auto_requeue=False)
    raise InputError("This process was not started by torchrun or srun. Check compute.launcher.")


@contextmanager
def joined(device: "torch.device") -> Iterator[None]:
    """Join the stage's other processes for the length of the block."""
    from torch import distributed

    environment = cluster()
    os.environ["MASTER_ADDR"] = environment.main_address
    os.environ["MASTER_PORT"] = str(environment.main_port)
    distributed.init_process_group(
        # With gloo beside NCCL, tables and checkpoints travel without taking GPU memory.
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        rank=environment.global_rank(),
        world_size=environment.world_size(),
    )
    yield
    distributed.barrier()
    distributed.destroy_process_group()


def _distributed() -> Any:
    """Return `torch.distributed` if this process has joined others, and None if not."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_initialized() else None


def rank() -> int:
    return group.get_rank() if (group := _distributed()) else 0


def count() -> int:
    return group.get_world_size() if (group := _distributed()) else 1


def is_first() -> bool:
    """Whether this is rank 0, which alone prints, writes and publishes."""
    return rank() == 0


def gathered[T](own: T) -> list[T]:
    """Give every rank every rank's value, in order of rank."""
    values: list[Any] = [own] * count()
    if count() > 1:
        _distributed().all_gather_object(values, own)
    return values


def from_first[T](own: T) -> T:
    """Give every rank the value of rank 0."""
    values = [own]
    if count() > 1:
        _distributed().broadcast_object_list(values, 0)
    return values[0]


def share_of_total(own: "Tensor") -> "Tensor":
    """Sum a count of things to average over, and split it evenly. It is never 0.

    DDP averages gradients, so a loss that is divided by this is the whole batch's mean.
    """
    total = own.float()
    if count() > 1:
        _distributed().all_reduce(total)
    return total.clamp(min=1) / count()


def agree_on_buffers(network: "nn.Module") -> None:
    """Take the first rank's batch statistics, since its weights are the ones that are kept."""
    for buffer in network.buffers() if count() > 1 else ():
        _distributed().broadcast(buffer, 0)
