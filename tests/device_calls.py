"""Count, on a CPU, the calls that code would make to a GPU and the times that it would wait for it.

Tensors are followed as they are made. One is on the device if it is a parameter, was asked for with
`device=` or moved with `to`, or was computed from one that is. A call is an operator on such a
tensor that is no mere view; it may launch several kernels.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# The host needs the result's value, or its size, before it can go on.
WAITING_OPERATORS = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select"),
    *("nms", "_unique2", "bincount", "repeat_interleave"),
}
DOWNLOADS = {"tolist", "numpy", "cpu"}
UPLOADS = {"tensor", "as_tensor", "new_tensor"}
ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}


class Counts:
    def __init__(self) -> None:
        self.calls, self.waits = Counter(), Counter()


def put_on_device(values: object) -> None:
    for tensor in tensors_in(values):
        tensor.untyped_storage().is_on_device = True


@contextmanager
def counting() -> Iterator[Counts]:
    counts = Counts()
    with _Functions(counts), _Operators(counts):
        yield counts


def tensors_in(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_on_device(values: object) -> bool:
    return any(
        isinstance(tensor, nn.Parameter) or hasattr(tensor.untyped_storage(), "is_on_device")
        for tensor in tensors_in(values)
    )


class _Functions(TorchFunctionMode):
    """Sees what no operator shows on a CPU: transfers, and where a new tensor is wanted."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self._counts = counts

    def __torch_function__(self, function, _, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        is_placed = kwargs.get("device") is not None or (
            name == "to" and any(isinstance(argument, torch.device) for argument in args)
        )
        is_placed |= name == "new_tensor" and _is_on_device(args)
        is_upload = name in UPLOADS and is_placed and not _is_on_device(args[-1])
        if is_upload or (name in DOWNLOADS and _is_on_device(args)):
            self._counts.waits[name] += 1
        result = function(*args, **kwargs)
        if is_placed and tensors_in(result) and not _is_on_device(result):
            self._counts.calls[name] += 1
            put_on_device(result)
        return result


class _Operators(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self._counts = counts

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        name, result = operator.overloadpacket.__name__, operator(*args, **kwargs or {})
        if _is_on_device((args, kwargs)):
            put_on_device(result)
            if not (operator.is_view or name in ALLOCATIONS):
                self._counts.calls[name] += 1
            if name in WAITING_OPERATORS or _indexes_by_mask(name, args):
                self._counts.waits[name] += 1
        return result


def _indexes_by_mask(name: str, args: tuple) -> bool:
    # One number is filled in without a list of the places.
    needs_places = name == "index" or ("index_put" in name and args[2].numel() != 1)
    return needs_places and any(index.dtype == torch.bool for index in tensors_in(args[1]))
