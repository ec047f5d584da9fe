"""What training would ask of a GPU, and the program that checks one, as far as a CPU shows them."""

import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest
import torch

from benchmarks import gpu
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.models.predict import predict_dataset
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from tests import device_calls
from tests.pretend_gpu import PretendGpu
from tests.support import CPU, DETECTORS, FINDINGS, KINDS, ROOT, tiny_model

NOTING_IMPORTS = """
import atexit, builtins, runpy, sys
heavy = "detectron2 dvc gdcm git great_expectations mlflow optuna sklearn sqlalchemy"
sys.modules.update(dict.fromkeys(heavy.split()))
imported, usual = set(), builtins.__import__

def noting(name, scope=None, *rest, **named):
    if str((scope or {}).get("__package__")).startswith(("cxrgate", "benchmarks")):
        imported.add(name.partition(".")[0])
    return usual(name, scope, *rest, **named)

builtins.__import__ = noting
atexit.register(lambda: print(*imported - {*sys.stdlib_module_names, "cxrgate", "benchmarks"}))
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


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


def test_the_pretended_gpu_refuses_what_a_real_one_would():
    with PretendGpu() as device:
        on_host = torch.arange(4)
        on_gpu = on_host.to(CPU)
        (on_gpu + 1).cpu().numpy(), on_gpu[on_host], on_gpu * on_host.sum(), on_host.numpy()
        assert not device.refused
        (on_gpu + 1).numpy(), on_host[on_gpu], torch.cat([on_gpu[:2], on_host])
    assert {call.split()[0] for call in device.refused} == {"numpy", "__getitem__", "cat"}


@pytest.mark.parametrize("kind", KINDS)
def test_training_resuming_and_predicting_keep_each_tensor_in_its_memory(films, kind, tmp_path):
    features = {"weight_averaging": 0.9, "class_balance": 0.3, "repair": {"nuisances": True}}
    if kind in DETECTORS:
        features |= {"freeze_stem": True, "image_label_weight": 1}
    config = tiny_model(kind, batch_size=2, augmentation=gpu.AUGMENTATION, **features)
    few = replace(films, cohort=films.cohort.subset(films.cohort.images["image_id"][:24]))
    with PretendGpu() as device:
        assert gpu.resumes(config, few, CPU, tmp_path / "checkpoint.pt").passed
        network = build_network(config.network, len(FINDINGS)).to(CPU).eval()
        predict_dataset(NetworkModel(network, FINDINGS), few.in_splits("validation"))
    assert not device.refused
    assert device.accepted > 1000


@pytest.mark.processes
def test_the_gpu_check_passes_and_imports_just_what_it_lists():
    options = ["--device=cpu", "--tiny", "--steps=32", "--batch-size=10"]
    command = [sys.executable, "-c", NOTING_IMPORTS, *options]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True)
    said = ran.stdout.decode()
    assert (ran.returncode, said.count(": pass: ")) == (0, 6), said + ran.stderr.decode()
    assert said.count("times the plain loop's") == 4
    assert "says nothing of a GPU" in said

    listed = (ROOT / "benchmarks/gpu_requirements.txt").read_text()
    modules = {"beautifulsoup4": "bs4", "pillow": "PIL"}
    expected = {modules.get(name, name) for name in re.findall(r"^\w+", listed, re.MULTILINE)}
    assert set(said.splitlines()[-1].split()) == expected


def test_the_gpu_check_fails_a_network_that_reads_unlike_the_cpus(films):
    torch.manual_seed(0)
    one, other = (build_network(tiny_model("chexnet").network, 4).eval() for _ in range(2))
    checks = gpu.agreement(one, other, films.pixels(range(2)))
    assert [check.passed for check in checks] == [False, False]
