"""docs/team.md, run as it is written against servers on 127.0.0.1."""

from contextlib import ExitStack
from urllib.request import urlopen

import pytest
import requests

from tests.servers import blocks_of, serving, with_our_programs
from tests.support import free_port

SERVER, ACCOUNTS, REMOTE, RUN = blocks_of("team.md")
PASSWORDS = ("MLFLOW_AUTH_ADMIN_PASSWORD", "RUNNER_PASSWORD", "REVIEWER_PASSWORD")


@pytest.fixture
def team(postgres, tmp_path):
    """Start the servers, and give the variables that the page asks for."""
    mlflow_port, s3_port = free_port(), free_port()
    variables = {name: f"a test of {name}" for name in PASSWORDS} | {
        "DATABASE": postgres.rpartition("/")[0],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "a test",
        "S3_ENDPOINT": f"http://127.0.0.1:{s3_port}",
        "AWS_ACCESS_KEY_ID": "a-test-key",
        "AWS_SECRET_ACCESS_KEY": "a-test-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    minio = {"MINIO_ROOT_USER": "a-test-key", "MINIO_ROOT_PASSWORD": "a-test-secret"}
    minio |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    (tmp_path / "s3/studies").mkdir(parents=True)
    address = f"http://127.0.0.1:{mlflow_port}"
    servers = {
        SERVER.replace("5000", str(mlflow_port)): f"{address}/health",
        f"minio --certs-dir certs server s3 --address 127.0.0.1:{s3_port}": (
            f"{variables['S3_ENDPOINT']}/minio/health/ready"
        ),
    }
    options = {"shell": True, "cwd": tmp_path, "env": with_our_programs(variables | minio)}
    with ExitStack() as running:
        for command, health in servers.items():
            running.enter_context(serving(command, lambda url=health: urlopen(url), **options))
        yield variables | {"MLFLOW_TRACKING_URI": address}


def test_the_runner_promotes_and_shares_and_a_reviewer_only_reads(copy, team):
    runner = {
        "MLFLOW_TRACKING_USERNAME": "runner",
        "MLFLOW_TRACKING_PASSWORD": team["RUNNER_PASSWORD"],
    }
    assert "Champion:" in copy.run(f"set -e\n{ACCOUNTS}{REMOTE}{RUN}", **team, **runner)
    copy.run("rm -rf outputs .dvc/cache && dvc pull && test -s outputs/metrics.csv", **team)

    alias = f"{team['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/registered-models/alias"
    champion = {"name": "synthetic-demo", "alias": "champion"}
    reviewer = ("reviewer", team["REVIEWER_PASSWORD"])
    assert requests.get(alias, champion).status_code == 401
    assert requests.get(alias, champion, auth=reviewer).status_code == 200
    assert requests.post(alias, json=champion | {"version": "1"}, auth=reviewer).status_code == 403


@pytest.mark.processes
def test_the_runners_workflow_is_valid(fresh):
    (workflow,) = blocks_of("team.md", "yaml")
    (fresh.folder / "study.yml").write_text(workflow)
    assert fresh.run("actionlint -ignore 'label \"gpu\" is unknown' study.yml") == ""
