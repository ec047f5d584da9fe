"""Find, on a CPU, the calls that a GPU would refuse because a tensor is in the wrong memory.

A tensor is on the pretended GPU once it is given a `torch.device`, or is computed from one that is.
It is back on the host after `cpu()` or `to("cpu")`. No CUDA kernel is tried.
"""

import traceback

import torch
from torch.overrides import TorchFunctionMode

from tests.device_calls import tensors_in

CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
# A packed sequence keeps its lengths on the host.
PACKED = {"_pack_padded_sequence", "lstm", "_pad_packed_sequence"}
INDEXING = {"__getitem__", "__setitem__"}
HOST_ONLY = {"numpy", "__array__"}


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.refused, self.accepted = set(), 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        result, given = function(*args, **kwargs), tensors_in((args, kwargs))
        named = [kwargs.get("device"), *(args[1:] if name == "to" else ())]
        place = next((value for value in named if isinstance(value, str | torch.device)), None)
        if (place or name == "cpu") and torch.is_tensor(result):
            return moved(result, to_gpu=isinstance(place, torch.device))
        if name in CROSSING or not any(map(is_on_gpu, given)):
            return result

        made = tensors_in(result)
        if name in PACKED:
            given, made = (list(filter(torch.is_floating_point, part)) for part in (given, made))
        if name in INDEXING and is_on_gpu(args[0]):
            given = []
        if name in HOST_ONLY or any(tensor.ndim and not is_on_gpu(tensor) for tensor in given):
            caller = next(
                frame for frame in traceback.extract_stack()[::-1] if is_ours(frame.filename)
            )
            self.refused.add(f"{name} at {caller.filename}:{caller.lineno}")
        else:
            self.accepted += 1
        for tensor in made:
            tensor.untyped_storage().is_on_gpu = True
        return result


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def is_ours(file):
    return "site-packages" not in file and file != __file__


def moved(tensor, *, to_gpu):
    if is_on_gpu(tensor) != to_gpu:
        tensor = tensor.clone()
        tensor.untyped_storage().is_on_gpu = to_gpu
    return tensor
