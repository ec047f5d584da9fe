"""A cohort as an MLflow data set: its name, content id and counts, and no row or path of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from mlflow.data.code_dataset_source import CodeDatasetSource
from mlflow.entities import Dataset, DatasetInput, InputTag, Run
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT

from cxrgate.data.counts import CohortCounts
from cxrgate.registry.connection import Connection
from cxrgate.registry.runs import source_tags

# MLflow prints a digest whole, beside the name. The profile has the rest.
DIGEST_DIGITS = 12


@dataclass(frozen=True)
class CohortInput:
    """A cohort as it was ingested, and what it was to one model."""

    name: str
    id: str
    is_external: bool
    counts: CohortCounts
    is_trained_on: bool

    @property
    def digest(self) -> str:
        return self.id[:DIGEST_DIGITS]


def log_cohorts(
    connection: Connection, run: Run, cohorts: Sequence[CohortInput], commit: str | None
) -> None:
    """Add those that the run lacks. One that has changed since stays, under its earlier digest."""
    inputs = run.inputs.dataset_inputs if run.inputs else []
    logged = {(own.dataset.name, own.dataset.digest) for own in inputs}
    if new := [_as_input(own, commit) for own in cohorts if (own.name, own.digest) not in logged]:
        connection.client.log_inputs(run.info.run_id, new)


def _as_input(cohort: CohortInput, commit: str | None) -> DatasetInput:
    counts = cohort.counts
    source = CodeDatasetSource(source_tags(commit)).to_json()
    profile = json.dumps({"id": cohort.id, "num_rows": counts.films} | counts.model_dump())
    context = "training" if cohort.is_trained_on else "evaluation"
    return DatasetInput(
        Dataset(cohort.name, cohort.digest, "code", source, profile=profile),
        [InputTag(MLFLOW_DATASET_CONTEXT, context)],
    )
