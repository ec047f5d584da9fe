"""What training would ask of a GPU, and the program that checks one, as far as a CPU shows them."""

import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
import torch

from benchmarks import device_calls, gpu
from cxrgate.models.build import build_network
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from tests.support import CPU, DETECTORS, FINDINGS, ROOT, tiny_model

HEAVY = "detectron2 dvc gdcm git great_expectations mlflow optuna sklearn sqlalchemy"


def counted_steps(kind, films, batch_size):
    """Count the real trainer's fourth to sixth steps, and the one reading of their losses."""
    config = tiny_model(
        kind, epochs=None, steps=120, batch_size=batch_size, augmentation=gpu.AUGMENTATION
    )
    counted = []

    def count_until_the_next(point):
        if counted:
            stack.close()
            raise InterruptedError
        counted.append(stack.enter_context(device_calls.counting()))

    with suppress(InterruptedError), ExitStack() as stack:
        fit(config, films, FINDINGS, 0, Run("m", CPU, count_until_the_next))
    return counted[0]


def test_the_counter_sees_each_way_to_wait_for_a_device_and_nothing_on_the_host():
    on_host, on_device = torch.arange(4.0), torch.arange(4.0)
    device_calls.put_on_device(on_device)
    with device_calls.counting() as counts:
        for values in (on_host, on_device):
            values[values > 1], values.sum().item(), values[:2].tolist(), values.new_tensor(1)
    assert counts.waits == {"index": 1, "_local_scalar_dense": 1, "tolist": 1, "new_tensor": 1}
    assert set(counts.calls) == {"gt", "index", "sum", "_local_scalar_dense", "new_tensor"}


def test_a_classifiers_steps_never_wait_and_make_no_more_calls_for_more_films(films):
    few, many = (counted_steps("chexnet", films, size) for size in (2, 8))
    assert few.waits == {"tolist": 1}
    assert few.calls == many.calls
    assert few.calls["grid_sampler_2d"] == 3


@pytest.mark.parametrize("kind", DETECTORS)
def test_a_detectors_step_waits_only_to_suppress_each_films_proposals_and_to_pool(films, kind):
    waits = counted_steps(kind, films, 2).waits
    # detectron2's pooler numbers each region's film with a list that it sends to the device.
    numbering = {"as_tensor": 3, "repeat_interleave": 3} if "detectron2" in kind else {}
    assert waits == {"nms": 3 * 2, "nonzero": 3 * 4, "tolist": 1} | numbering


def test_a_batch_crosses_from_the_loader_in_as_many_tensors_whatever_its_size(films):
    def tensors(batch_size):
        recipe = tiny_model("chexdet", batch_size=batch_size).recipe
        pixels, changes, targets = TrainingBatches(films, FINDINGS, recipe, 0, boxes=True)[0]
        return sum(
            map(torch.is_tensor, torch.utils._pytree.tree_leaves([pixels, changes, targets]))
        )

    assert tensors(512) == tensors(2) == 7


@pytest.mark.processes
def test_the_gpu_check_runs_without_the_heavy_packages():
    code = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({HEAVY.split()}))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""
    options = ["--device=cpu", "--tiny", "--steps=32", "--batch-size=10"]
    ran = subprocess.run([sys.executable, "-c", code, *options], cwd=ROOT, capture_output=True)
    said = ran.stdout.decode()
    assert (ran.returncode, said.count(": pass: ")) == (0, 6), said + ran.stderr.decode()
    assert said.count("times the plain loop's") == 4
    assert "says nothing of a GPU" in said


def test_the_gpu_check_fails_a_network_that_reads_unlike_the_cpus(films):
    torch.manual_seed(0)
    one, other = (build_network(tiny_model("chexnet").network, 4).eval() for _ in range(2))
    checks = gpu.agreement(one, other, films.pixels(range(2)))
    assert [check.passed for check in checks] == [False, False]
