"""MLflow's `cxrgate:` artifact scheme, which keeps a moved or copied study's models its own.

MLflow stores absolute paths. After `mv` its models fail to load, and after `cp` they silently come
from the original. pyproject.toml registers `BesideTheDatabase`, which looks beside the database.
"""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from mlflow.entities import FileInfo
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.store.artifact.mlflow_artifacts_repo import MlflowArtifactsRepository
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.request_utils import augmented_raise_for_status
from mlflow.utils.rest_utils import http_request, verify_rest_response

# Where `mlflow ui` and `mlflow server` tell their workers which database they serve.
SERVED_DATABASE = "_MLFLOW_SERVER_FILE_STORE"
# A logged model's files are in models/ID/artifacts, and a run's in ID/artifacts.
LOGGED_MODELS = "models"


class BesideTheDatabase(LocalArtifactRepository):
    def __new__(
        cls, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> Any:
        if (uri := _database_uri(tracking_uri)).startswith(("http:", "https:")):
            return ThroughTheServer(_path_of(artifact_uri), uri)
        return super().__new__(cls)

    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        from sqlalchemy import make_url

        uri = _database_uri(tracking_uri)
        database = make_url(uri).database if uri.startswith("sqlite:") else None
        study = Path(database or "mlflow.db").absolute().parent
        super().__init__((study / _path_of(artifact_uri)).as_uri(), tracking_uri, registry_uri)


class ThroughTheServer(MlflowArtifactsRepository):
    """The same files, for a client of a server that has a study's database.

    Reads go by run or logged model, which the server finds beside its database from any folder.
    Uploads can only go to its --artifacts-destination, which must be the study's mlartifacts.
    """

    def __init__(self, path: PurePosixPath, server: str) -> None:
        if path.parts[1] == LOGGED_MODELS:
            _, _, model_id, _, *within = path.parts
            root = f"2.0/mlflow/logged-models/{model_id}/artifacts"
            self._listing = f"/api/{root}/directories", "artifact_directory_path"
            self._reading, self._owner = (f"/ajax-api/{root}/files", "artifact_file_path"), {}
        else:
            _, run_id, _, *within = path.parts
            self._listing = "/api/2.0/mlflow/artifacts/list", "path"
            self._reading, self._owner = ("/get-artifact", "path"), {"run_id": run_id}
        self._within, self._server = PurePosixPath(*within), get_default_host_creds(server)
        super().__init__(f"mlflow-artifacts:/{'/'.join(path.parts[1:])}", server)

    def list_artifacts(self, path: str | None = None) -> list[FileInfo]:
        endpoint, key = self._listing
        reply = http_request(self._server, endpoint, "GET", params=self._query(key, path))
        files = verify_rest_response(reply, endpoint).json().get("files", [])
        return [
            FileInfo(
                str(PurePosixPath(file["path"]).relative_to(self._within)),
                file.get("is_dir", False),
                int(file.get("file_size", 0)),
            )
            for file in files
        ]

    def _download_file(self, remote_file_path: str, local_path: str) -> None:
        endpoint, key = self._reading
        query = self._query(key, remote_file_path)
        with http_request(self._server, endpoint, "GET", params=query, stream=True) as reply:
            augmented_raise_for_status(reply)
            with Path(local_path).open("wb") as file:
                file.writelines(reply.iter_content(1 << 20))

    def _query(self, key: str, path: str | None) -> dict[str, str]:
        whole = self._within / (path or "")
        return self._owner | ({key: str(whole)} if whole.parts else {})


def _database_uri(tracking_uri: str | None) -> str:
    # MLflow loads this module while it is itself being imported.
    from mlflow import get_tracking_uri

    return os.environ.get(SERVED_DATABASE) or tracking_uri or get_tracking_uri()


def _path_of(artifact_uri: str) -> PurePosixPath:
    return PurePosixPath(artifact_uri.partition(":")[2].lstrip("/"))
