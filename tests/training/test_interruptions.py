"""A training that is stopped, and what it leaves. tests/study kills a real one."""

import errno
import resource
import signal
from dataclasses import replace

import pytest
import torch

from cxrgate.errors import InputError
from cxrgate.training.fit import fit
from cxrgate.training.loop import Run
from cxrgate.training.module import Checkpoint
from tests.support import CPU, FINDINGS, KINDS, tiny_model


@pytest.fixture
def run(tmp_path):
    return Run("m", CPU, checkpoint=Checkpoint(tmp_path / "m.pt", "key", seconds_between=0))


def at_step(step, act):
    return lambda point: act() if point.step == step else None


def interrupt():
    raise KeyboardInterrupt


def stop_at_step(step, config, films, run):
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        fit(config, films, FINDINGS, 0, replace(run, report=at_step(step, interrupt)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_training_ends_with_the_same_weights_and_curves(films, run, kind, caplog):
    caplog.set_level("INFO", "cxrgate")
    drawn = {"augmentation": {"zoom": 0.1}, "repair": {"nuisances": True, "balance": ["sex"]}}
    config = tiny_model(kind, epochs=2, weight_averaging=0.9, **drawn)
    whole = fit(config, films, FINDINGS, 0, Run("m", CPU))
    stop_at_step(4, config, films, run)
    resumed = fit(config, films, FINDINGS, 0, run)
    assert "resuming after step 3" in caplog.text
    assert resumed.curves == whole.curves
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )


def test_a_training_that_a_scheduler_ends_does_not_exit_as_a_success(films, run):
    terminate = at_step(2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as ended:
        fit(tiny_model("chexnet"), films, FINDINGS, 0, replace(run, report=terminate))
    assert ended.value.code == 143
    assert run.checkpoint.load()["progress"]["step"] == 2


def test_a_checkpoint_under_another_key_is_not_resumed(run):
    run.checkpoint.save({"step": 3})
    assert run.checkpoint.load() == {"step": 3}
    assert replace(run.checkpoint, key="another").load() is None


def test_a_failed_write_says_why_and_leaves_the_last_checkpoint(films, run):
    config, limits = tiny_model("chexnet"), resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))

    try:
        with pytest.raises(InputError, match=r"m\.pt cannot be written.+\nFree some") as failure:
            fit(config, films, FINDINGS, 0, replace(run, report=at_step(3, fill_the_disk)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.__cause__.errno == errno.EFBIG
    assert run.checkpoint.load()["progress"]["step"] == 2
    assert list(run.checkpoint.path.parent.iterdir()) == [run.checkpoint.path]


def test_divergence_leaves_a_checkpoint_of_finite_weights(films, run):
    with pytest.raises(FloatingPointError, match=r"is (nan|inf) at step"):
        fit(tiny_model("chexnet", learning_rate=1e30), films, FINDINGS, 0, run)
    weights = run.checkpoint.load()["network"].values()
    assert all(tensor.isfinite().all() for tensor in weights)


def test_a_damaged_checkpoint_is_named(run):
    run.checkpoint.save({"step": 3})
    run.checkpoint.path.write_bytes(run.checkpoint.path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"m\.pt is damaged"):
        run.checkpoint.load()
