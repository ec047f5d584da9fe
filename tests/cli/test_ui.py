import json
import os
import sys
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from cxrgate.errors import InputError
from tests.servers import serving
from tests.support import cxrgate, free_port


@pytest.mark.processes
def test_the_ui_serves_the_studys_runs_locally_without_telemetry(stored_2):
    port = free_port()
    address = f"http://127.0.0.1:{port}"

    def get(path):
        with urlopen(f"{address}/{path}") as reply:
            return json.load(reply)

    with serving(
        [Path(sys.executable).with_name("cxrgate"), "ui", "--port", str(port)],
        lambda: urlopen(f"{address}/health"),
        cwd=stored_2 / "study/outputs",
        env=os.environ | {"MLFLOW_DISABLE_TELEMETRY": "false"},
    ):
        (model,) = get("api/2.0/mlflow/registered-models/search")["registered_models"]
        assert {"alias": "champion", "version": "2"} in model["aliases"]
        assert get("ajax-api/3.0/mlflow/ui-telemetry")["disable_ui_telemetry"]
        listening = [
            (connection.laddr.ip, process.environ()["MLFLOW_DISABLE_TELEMETRY"])
            for process in psutil.Process().children(recursive=True)
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
        ]
        # MLflow also switches its telemetry off under pytest, so ask the server's own process.
        assert set(listening) == {("127.0.0.1", "true")}


def test_the_ui_says_why_a_study_has_nothing_to_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").touch()
    with pytest.raises(InputError, match="has no runs yet"):
        cxrgate("ui")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///elsewhere.db")
    with pytest.raises(InputError, match="the study's runs go there"):
        cxrgate("ui")
