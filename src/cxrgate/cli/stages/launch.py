"""Hand a stage to torchrun or srun, and give each process that they start its device."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cxrgate import layout
from cxrgate.errors import InputError

if TYPE_CHECKING:
    import torch

    from cxrgate.config.compute import Compute

Launched = Annotated[bool, Option("--launched", help="This is one of a launcher's processes.")]


def take_device(compute: "Compute", *, launched: bool) -> "torch.device":
    """With a launcher in params, become it: it runs this command again, with --launched."""
    if compute.launcher and not launched:
        if (program := shutil.which(compute.launcher[0])) is None:
            raise InputError(
                f'{layout.PARAMS}, compute.launcher: there is no program "{compute.launcher[0]}".\n'
                "Give one word to an item, as in [torchrun, --nproc-per-node=2, --no-python]."
            )
        os.execv(program, [*compute.launcher, *sys.argv, "--launched"])

    from cxrgate.runtime import ranks
    from cxrgate.runtime.hardware import choose_device

    local_rank = ranks.cluster().local_rank() if launched else None
    return choose_device(compute.device, local_rank=local_rank)


@contextmanager
def among_ranks(compute: "Compute", *, launched: bool) -> Iterator["torch.device"]:
    device = take_device(compute, launched=launched)

    from cxrgate.runtime import ranks

    with ranks.joined(device) if launched else nullcontext():
        yield device
