"""Models side by side, and in different numbers of processes."""

import re
import subprocess
import threading
import time

import pytest
from ruamel.yaml import YAML

from cxrgate.cli.repro import BEFORE_TRAINING, MODEL_STAGES, side_by_side
from cxrgate.errors import InputError
from cxrgate.runtime.compute import Compute
from tests.servers import with_our_programs
from tests.support import read_params, write_params

FOUR = ["torchrun", "--nproc-per-node=4"]
PAPER = {"chexnet": 48, "chexdet": 3}


def test_each_model_gets_its_own_number_of_processes():
    compute = Compute(processes={"chexnet": 4, "chexdet": 3})
    compute.check_batches(PAPER)
    assert "--nproc-per-node=4" in compute.launcher_of("chexnet")
    assert "--nproc-per-node=3" in compute.launcher_of("chexdet")
    assert compute.launcher_of("another") == []

    on_slurm = Compute(processes={"chexdet": 3}, launcher=["srun", "-n{processes}"])
    assert list(map(on_slurm.launcher_of, PAPER)) == [["srun", "-n1"], ["srun", "-n3"]]


def test_a_launcher_with_its_own_number_serves_every_model_that_is_not_excused():
    compute = Compute(launcher=FOUR, processes={"chexdet": 1})
    compute.check_batches(PAPER, "chexnet", launched=4)
    assert list(map(compute.launcher_of, PAPER)) == [FOUR, []]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"launcher": FOUR}, r"models\.chexdet\.recipe\.batch_size: 3 films .+ 4 processes"),
        ({"processes": {"chexnet": 4, "chexdet": 2}}, "3 films cannot be shared evenly by 2"),
        ({"processes": {"chexdot": 3}}, 'no model "chexdot".+chexdet'),
        ({"launcher": FOUR, "processes": {"chexdet": 3}}, r"Write \{processes\} in it"),
    ],
)
def test_a_number_of_processes_that_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Compute.parse(settings, origin="compute").check_batches(PAPER, "chexnet", launched=4)


def test_models_fill_the_gpus_and_never_share_one():
    busy, given, together = [], {}, threading.Barrier(2, timeout=30)

    def run(model, gpus):
        assert not set(gpus) & set(busy)
        busy.extend(gpus)
        given[model] = gpus
        if model in ("three", "one"):
            together.wait()
        time.sleep(0.01)
        for gpu in gpus:
            busy.remove(gpu)
        return model != "three"

    processes = {"one": 1, "three": 3, "four": 4, "another": 1, "two": 2}
    assert side_by_side(run, processes, ["2", "3", "6", "7"], at_once=4) == ["three"]
    assert {model: len(gpus) for model, gpus in given.items()} == processes
    assert given["four"] == ["2", "3", "6", "7"]


def test_a_model_that_wants_more_gpus_than_there_are_is_refused_before_any_runs():
    with pytest.raises(InputError, match=r"processes\.b: 3 processes .+ shows 2"):
        side_by_side(pytest.fail, {"a": 1, "b": 3}, ["0", "1"], at_once=2)


@pytest.mark.processes
def test_dvc_runs_the_models_at_once_and_a_failure_loses_no_other_models_work(tmp_path):
    """Each model's first stage ends only once the other's has begun."""
    params = read_params()
    params["models"] = dict.fromkeys("ab", params["models"]["chexnet"])
    write_params(tmp_path, params | {"compute": {"device": "cpu"}})
    meet = "touch began_${key}; timeout 120 sh -c 'until ls began_a began_b; do sleep 0.1; done'"
    bundle = f"echo Detail; echo ${{key}} is at step 1 >&2; {meet}"
    predict = "echo Details of ${key}; test ${key} = a"
    commands = {"bundle": bundle, "predict": predict}
    stages = {name: {"cmd": f"echo > {name}", "outs": [name]} for name in BEFORE_TRAINING}
    for stage, command in commands.items():
        own = {"cmd": f"{command} && echo > {stage}_${{key}}", "outs": [f"{stage}_${{key}}"]}
        stages[stage] = {"foreach": "${models}", "do": own | {"deps": ["split"]}}
    YAML().dump({"stages": stages}, tmp_path / "dvc.yaml")
    (tmp_path / ".dvc").mkdir()
    (tmp_path / ".dvc/config").write_text("[core]\nno_scm = true\ncheck_update = false\n")

    command, environment = ["cxrgate", "repro", "--jobs", "2"], with_our_programs({})
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 1
    assert "Error: b failed" in ran.stderr, ran.stdout
    assert re.search(r"^ +\d:\d\d  predict@a$", ran.stdout, re.MULTILINE)
    assert "Running stage" not in ran.stdout
    said = [line.strip() for line in ran.stderr.splitlines()]
    assert {"a is at step 1", "Details of b"} < set(said)
    assert not {"Detail", "Details of a"} & {*said, *ran.stdout.splitlines()}
    assert "\nDetails of a\n" in (tmp_path / "outputs/repro.log").read_text()
    recorded = YAML().load(tmp_path / "dvc.lock")["stages"]
    everything = {f"{stage}@{model}" for stage in MODEL_STAGES for model in "ab"}
    assert set(recorded) == {*BEFORE_TRAINING, *everything} - {"predict@b"}
