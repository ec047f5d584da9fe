"""docs/team.md, run as it is written against servers on 127.0.0.1."""

import re
from urllib.request import urlopen

import pytest
import requests

from tests.servers import blocks_of, running_minio, serving, with_our_programs
from tests.support import free_port

SERVER, ACCOUNTS, REMOTE, RUN = blocks_of("team.md")
(WORKFLOW,) = blocks_of("team.md", "yaml")
PASSWORDS = ("MLFLOW_AUTH_ADMIN_PASSWORD", "RUNNER_PASSWORD", "REVIEWER_PASSWORD")


@pytest.fixture
def team(postgres, tmp_path):
    """Start the servers, and give the variables that the page asks for."""
    port = free_port()
    variables = {name: f"a test of {name}" for name in PASSWORDS} | {
        "DATABASE": postgres.rpartition("/")[0],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "a test",
    }
    address = f"http://127.0.0.1:{port}"
    with (
        running_minio(tmp_path) as s3,
        serving(
            SERVER.replace("5000", str(port)),
            lambda: urlopen(f"{address}/health"),
            shell=True,
            cwd=tmp_path,
            env=with_our_programs(variables),
        ),
    ):
        yield variables | s3 | {"MLFLOW_TRACKING_URI": address}


def test_the_runner_promotes_and_shares_and_a_reviewer_only_reads(copy, team):
    runner = {
        "MLFLOW_TRACKING_USERNAME": "runner",
        "MLFLOW_TRACKING_PASSWORD": team["RUNNER_PASSWORD"],
    }
    assert "Champion:" in copy.run(f"set -e\n{ACCOUNTS}{REMOTE}{RUN}", **team, **runner)
    copy.run("rm -rf outputs .dvc/cache && dvc pull && test -s outputs/metrics.csv", **team)
    half_written = copy.folder / "outputs/bundles/chexnet/half.partial"
    half_written.write_text("left by an interrupted stage")
    copy.run(re.search(r"dvc pull [^&]+", WORKFLOW)[0], **team)
    assert not half_written.exists()

    alias = f"{team['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/registered-models/alias"
    champion = {"name": "synthetic-demo", "alias": "champion"}
    reviewer = ("reviewer", team["REVIEWER_PASSWORD"])
    assert requests.get(alias, champion).status_code == 401
    assert requests.get(alias, champion, auth=reviewer).status_code == 200
    assert requests.post(alias, json=champion | {"version": "1"}, auth=reviewer).status_code == 403


@pytest.mark.processes
def test_the_runners_workflow_is_valid(fresh):
    (fresh.folder / "study.yml").write_text(WORKFLOW)
    assert fresh.run("actionlint -ignore 'label \"gpu\" is unknown' study.yml") == ""
