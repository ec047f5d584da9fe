"""`cxrgate ui`, which becomes MLflow's server on a study's own database."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from cxrgate.errors import InputError
from cxrgate.study.paths import find_study

DATABASE = "mlflow.db"
HOST = "127.0.0.1"


def ui(port: Annotated[int, Option(min=1, max=65535, help="The port to serve on.")] = 5000) -> None:
    """Open MLflow on this study's runs, for this machine only and with its telemetry off."""
    folder = find_study(Path.cwd())
    if os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError(
            "MLFLOW_TRACKING_URI is set, so the study's runs go there.\n"
            f"Open that server's address, or unset the variable to see the study's own {DATABASE}."
        )
    if not (folder / DATABASE).is_file():
        raise InputError(f"{folder} has no runs yet. Run `dvc repro` there first.")
    print(f"The study's runs will be at http://{HOST}:{port}. Press Ctrl+C to stop.", flush=True)
    # The server inherits the switches for telemetry, which importing cxrgate has set. Its job
    # runners serve only language models, and each would be another Python process.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.chdir(folder)
    options = f"--backend-store-uri sqlite:///{DATABASE} --host {HOST} --port {port} --workers 1"
    os.execv(sys.executable, [sys.executable, "-P", "-m", "mlflow", "ui", *options.split()])
