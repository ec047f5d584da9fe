"""What monitoring leaves in MLflow: a run with its page, and each alarm in the ledger."""

import time
from pathlib import Path

from mlflow.entities import Metric

from cxrgate.data.files import hash_text
from cxrgate.monitoring.watch import MonitoringReport
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.entries import Action, Event, ModelRef
from cxrgate.registry.home import refuse_the_wrong_database
from cxrgate.registry.ledger import Ledger
from cxrgate.report.monitoring import PAGE, WEEKS

KEY_TAG = "sha256.monitor"


def record_alarm(ledger: Ledger, ref: ModelRef, version: int | None, what: str) -> None:
    """It moves no alias, and is recorded once however often it is raised."""
    bare = ref.model_copy(update={"context": None})
    event = Event(action=Action.ALARM, contender=bare, version=version, reason=what)
    ledger.append(lambda state: None if what in state.alarms_on(ref) else event)


def log_monitoring(
    name: str, study: Path, report: MonitoringReport, out: Path, subject: str
) -> None:
    """Keep one run for each subject and folder. alarms.csv stays behind: it has films' times."""
    key, weeks = hash_text(f"{subject} {out.resolve()}"), report.weeks["week"].nunique()
    figures = {"weeks": weeks, "films": report.films, "alarms": len(report.alarms)}
    with explaining_failures():
        refuse_the_wrong_database(name, study)
        connection = connect(f"{name} monitoring", study)
        client, experiment = connection.client, connection.experiment_id
        found = client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{key}'")
        run = (
            found[0]
            if found
            else client.create_run(experiment, tags={KEY_TAG: key}, run_name=subject)
        )
        if run.data.metrics != figures:
            now = int(time.time() * 1000)
            metrics = [Metric(figure, value, now, weeks) for figure, value in figures.items()]
            client.log_batch(run.info.run_id, metrics=metrics, synchronous=True)
        for path in (out / PAGE, out / WEEKS):
            connection.artifacts_of(run).log_artifact(str(path))
        client.set_terminated(run.info.run_id)
