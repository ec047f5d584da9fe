"""MLflow's `cxrgate:` artifact scheme, which keeps a moved or copied study's models its own.

MLflow stores absolute paths. After `mv` its models fail to load, and after `cp` they silently come
from the original. pyproject.toml registers this class, which looks beside the open database.
"""

import os
from pathlib import Path

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

# Where `mlflow ui` and `mlflow server` tell their workers which database they serve.
SERVED_DATABASE = "_MLFLOW_SERVER_FILE_STORE"


class BesideTheDatabase(LocalArtifactRepository):
    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        # MLflow loads this module while it is itself being imported.
        from mlflow import get_tracking_uri
        from sqlalchemy import make_url

        uri = os.environ.get(SERVED_DATABASE) or tracking_uri or get_tracking_uri()
        database = make_url(uri).database if uri.startswith("sqlite:") else None
        study = Path(database or "mlflow.db").absolute().parent
        folder = study / artifact_uri.partition(":")[2].lstrip("/")
        super().__init__(folder.as_uri(), tracking_uri, registry_uri)
