"""The process that reads ahead beside a GPU, here beside a CPU."""

import gc
import os
import resource
import time

import psutil
import pytest
import torch

from cxrgate.errors import InputError
from cxrgate.training import loop as loading
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from tests.device_calls import tensors_in
from tests.support import CPU, FINDINGS, tiny_model


@pytest.fixture(autouse=True)
def _reading_ahead(monkeypatch):
    monkeypatch.setitem(loading.READS_AHEAD, "cpu", True)


def batches_of(films, batch_size):
    recipe = tiny_model("chexdet", epochs=None, steps=12, batch_size=batch_size).recipe
    return TrainingBatches(films, FINDINGS, recipe, 0, boxes=True)


def test_a_batch_is_not_overwritten_while_the_trainer_holds_it(films):
    batches, steps = batches_of(films, 2), range(3, 12)
    for step, batch in zip(steps, loading.load_batches(batches, steps, CPU), strict=True):
        # The loader gets as far ahead as it may.
        time.sleep(0.05)
        torch.testing.assert_close(batch, batches[step], rtol=0, atol=0, equal_nan=True)


def test_batches_may_grow_and_hold_empty_tensors():
    batches = [{"boxes": torch.rand(count, 4), "kept": torch.ones(3).bool()} for count in (0, 9)]
    batches += [{"boxes": torch.rand(4, 1000 * step).T} for step in range(5)]
    loaded = loading.load_batches(batches, range(len(batches)), CPU)
    for batch, expected in zip(loaded, batches, strict=True):
        torch.testing.assert_close(batch, expected)


def test_a_batch_of_512_crosses_in_one_block_with_few_files_allowed(films):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, limits[1]))
    try:
        (batch,) = loading.load_batches(batches_of(films, 512), range(1), CPU)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    blocks = {tensor.untyped_storage().data_ptr() for tensor in tensors_in(batch)}
    assert (len(batch[0]), len(blocks)) == (512, 1)


def test_reading_ahead_changes_no_weight(films, monkeypatch):
    def weights():
        return fit(tiny_model("chexdet"), films, FINDINGS, 0, Run("m", CPU)).network.state_dict()

    ahead = weights()
    monkeypatch.setitem(loading.READS_AHEAD, "cpu", False)
    torch.testing.assert_close(ahead, weights(), rtol=0, atol=0)


def test_the_loader_inherits_no_garbage_to_free(tmp_path):
    class OnAGpu:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    class Collecting:
        def __getitem__(self, _):
            return gc.collect()

    cycle = OnAGpu()
    cycle.itself = cycle
    gc.collect()
    del cycle
    list(loading.load_batches(Collecting(), range(1), CPU))
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]


def test_a_loader_that_hangs_is_given_up_on(films, monkeypatch):
    monkeypatch.setattr(loading, "TIMEOUT_SECONDS", 0.2)

    class OnASlowDisk(type(films)):
        def pixels(self, rows):
            time.sleep(0.5)
            return super().pixels(rows)

    slow = OnASlowDisk(films.cohort, films.store, films.size)
    with pytest.raises(InputError, match=r"No batch came from the loader in 0\.2 seconds"):
        fit(tiny_model("chexnet"), slow, FINDINGS, 0, Run("m", CPU))
