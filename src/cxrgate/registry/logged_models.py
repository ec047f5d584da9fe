"""A registered version as a logged model, which is how MLflow's pages compare models.

It has its own copy of the version's files, so that tidying it away cannot harm what is served.
"""

import json
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS

from cxrgate.registry.connection import Connection
from cxrgate.registry.runs import source_tags
from cxrgate.registry.versions import BUNDLE_TAG, MLMODEL


def ensure_logged_model(
    connection: Connection, run: Run, version: ModelVersion, commit: str | None
) -> LoggedModel:
    """Find or make a version's logged model, and give it whatever it lacks."""
    client = connection.client
    if (model := _find(connection, run, version)) is None:
        tags = {key: version.tags[key] for key in ("architecture", BUNDLE_TAG)}
        created = client.create_logged_model(
            run.info.experiment_id,
            version.tags["model"],
            run.info.run_id,
            tags | source_tags(commit),
            run.data.params,
        )
        # Another process may have logged the same bundle meanwhile.
        model = _find(connection, run, version) or created

    artifacts = get_artifact_repository(model.artifact_location, client.tracking_uri)
    is_ready = model.status == LoggedModelStatus.READY
    if not (is_ready and any(file.path == MLMODEL for file in artifacts.list_artifacts())):
        with TemporaryDirectory() as scratch:
            files = mlflow.artifacts.download_artifacts(
                version.source, dst_path=scratch, tracking_uri=client.tracking_uri
            )
            artifacts.log_artifacts(files)
        client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)
    registered = json.dumps([{"name": version.name, "version": str(version.version)}])
    if model.tags.get(MLFLOW_MODEL_VERSIONS) != registered:
        client.set_logged_model_tags(model.model_id, {MLFLOW_MODEL_VERSIONS: registered})
    outputs = run.outputs.model_outputs if run.outputs else []
    if all(output.model_id != model.model_id for output in outputs):
        client.log_outputs(run.info.run_id, [LoggedModelOutput(model.model_id, step=0)])
    return model


def _find(connection: Connection, run: Run, version: ModelVersion) -> LoggedModel | None:
    """Give the first of this bundle and run. Delete any double, and any whose run was lost."""
    found = connection.client.search_logged_models(
        [run.info.experiment_id],
        f"name = '{version.tags['model']}' AND tags.`{BUNDLE_TAG}` = '{version.tags[BUNDLE_TAG]}'",
    )
    own = (model for model in found if model.source_run_id == run.info.run_id)
    first = min(own, key=lambda model: (model.creation_timestamp, model.model_id), default=None)
    for model in found:
        if model is not first:
            connection.client.delete_logged_model(model.model_id)
    return first
