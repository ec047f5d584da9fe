"""Put a model's figures on development films on its run, where trials can be compared."""

import time
from collections.abc import Mapping

from mlflow.entities import Metric, RunTag

from cxrgate.registry.connection import Connection
from cxrgate.registry.publication import ExportedModel, run_of

TRIAL_TAG, REFUSAL_TAG = "dvc.experiment", "refused"


def log_development(
    connection: Connection,
    model: ExportedModel,
    figures: Mapping[str, float],
    *,
    trial: str | None,
    has_no_skill: bool,
) -> None:
    """Log what the run lacks. Nothing is registered, and the ledger is not opened.

    A run is tagged with the trial that first gave it figures, and not with each that kept it.
    """
    run = run_of(connection, model)
    is_new = not figures.keys() & run.data.metrics.keys()
    tags = {
        TRIAL_TAG: trial if is_new else None,
        REFUSAL_TAG: "no skill on validation films" if has_no_skill else None,
    }
    now = int(time.time() * 1000)
    metrics = [Metric(*new, now, 0) for new in figures.items() - run.data.metrics.items()]
    listed = [RunTag(key, value) for key, value in tags.items() if value]
    if metrics or listed:
        connection.client.log_batch(run.info.run_id, metrics, tags=listed, synchronous=True)
