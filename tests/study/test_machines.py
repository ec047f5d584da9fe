"""The real stages under torchrun, and after `kill -9`."""

import os
import shutil
import signal
import time
from contextlib import chdir

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from tests.support import cxrgate, free_port

MODELS = ["chexnet", "chexdet"]


def weights(workspace, model):
    return load_file(workspace.folder / "outputs/bundles" / model / "weights.safetensors")


def forget_the_training(workspace, model):
    for folder in (".cache/trainings", f"outputs/bundles/{model}"):
        shutil.rmtree(workspace.folder / folder)


def runs_of(workspace, model):
    client = workspace.mlflow
    experiment = client.get_experiment_by_name("synthetic-demo").experiment_id
    return client.search_runs([experiment], f"tags.model = '{model}'")


def on_two_nodes(workspace, stage):
    """The first node takes its launcher from params, and the second is started by hand."""
    torchrun = (
        f"torchrun --nnodes=2 --master-addr=127.0.0.1 --master-port={free_port()} --no-python"
    )
    launcher = [*torchrun.split(), "--node-rank=0"]
    workspace.edit_params(lambda params: params.update(compute={"launcher": launcher}))
    second = f"{torchrun} --node-rank=1 cxrgate stage {stage} --launched"
    both = f"{second} & cxrgate stage {stage} && wait $!"
    workspace.run(both, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


@pytest.mark.parametrize("model", MODELS)
def test_two_ranks_take_the_same_steps_as_one_and_only_one_publishes(copy, model):
    recipe = {"steps": 2, "batch_size": 8, "validations": 1, "precision": "fp32"}
    # Adam would blow the rounding of a near-zero gradient up into a whole step.
    recipe |= {"optimiser": "sgd", "schedule": "constant", "learning_rate": 0.05}
    recipe |= {"freeze_norms": True, "augmentation": {"shift": 0.1}}
    recipe |= {"repair": {"nuisances": True, "balance": ["sex"]}}
    copy.edit_params(lambda params: params["models"][model].update(recipe=recipe, tuning=None))
    with chdir(copy.folder):
        cxrgate("stage", "bundle", model)
    alone, earlier_runs = weights(copy, model), len(runs_of(copy, model))

    forget_the_training(copy, model)
    on_two_nodes(copy, f"bundle {model}")
    torch.testing.assert_close(weights(copy, model), alone, rtol=1e-4, atol=1e-6)
    newest, *others = runs_of(copy, model)
    assert newest.data.tags["hardware"].startswith("2 x cpu, fp32")
    assert len(others) == earlier_runs


def test_sharded_prediction_loses_and_repeats_no_film(finished, copy):
    for path in copy.folder.glob("outputs/predictions/chexdet/*/*"):
        path.unlink()
    on_two_nodes(copy, "predict chexdet")
    tables = list(finished.folder.glob("outputs/predictions/chexdet/*/*.parquet"))
    assert len(tables) == 9
    for alone in tables:
        shared = copy.folder / alone.relative_to(finished.folder)
        pd.testing.assert_frame_equal(pd.read_parquet(shared), pd.read_parquet(alone), atol=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_after_kill_9_repro_resumes_and_ends_with_the_same_weights(finished, copy, model):
    copy.edit_params(lambda params: params.update(compute={"checkpoint_minutes": 0}))
    forget_the_training(copy, model)
    command = f"dvc repro --single-item bundle@{model}"
    checkpoint = copy.folder / f".cache/checkpoints/{model}.pt"
    # As our own child it is reaped at once. DVC takes a zombie for the holder of its lock.
    with copy.start(f"exec {command}") as process:
        while not checkpoint.exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)

    assert f"{model}: resuming after step" in copy.run(command)
    torch.testing.assert_close(weights(copy, model), weights(finished, model), rtol=0, atol=0)
    assert not checkpoint.exists()
    assert [run.info.status for run in runs_of(copy, model)] == ["FINISHED", "KILLED", "FINISHED"]
