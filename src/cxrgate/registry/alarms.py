"""Record monitoring: each alarm in the ledger and on the version, and a run with the page."""

import time
from pathlib import Path

from mlflow.entities import Metric

from cxrgate.data.files import hash_text
from cxrgate.monitoring.watch import MonitoringReport
from cxrgate.registry.connection import connect, explaining_failures
from cxrgate.registry.entries import Action, Event, ModelRef
from cxrgate.registry.ledger import Ledger, refuse_the_wrong_database
from cxrgate.report.monitoring import PAGE, WEEKS, headline

KEY_TAG = "sha256.monitor"
STATUS_TAG, ALARMS_TAG = "monitor", "alarms"
# MLflow limits the length of a tag.
MOST_ALARMS_IN_A_TAG = 20


def record_alarm(ledger: Ledger, ref: ModelRef, version: int | None, what: str) -> None:
    """Add an alarm to the ledger, once however often it is raised. It moves no alias."""
    bare = ref.model_copy(update={"context": None})
    event = Event(action=Action.ALARM, ref=bare, version=version, reason=what)
    ledger.append(lambda state: [] if what in state.alarms_on(ref) else [event])


def tag_monitoring(ledger: Ledger, ref: ModelRef, version: int, report: MonitoringReport) -> None:
    """Show the latest report's headline, and the ledger's newest alarms, on a version in MLflow."""
    tags = {STATUS_TAG: f"{headline(report)}, as of {report.period.until:%Y-%m-%d}"}
    if alarms := ledger.state.alarms_on(ref):
        tags[ALARMS_TAG] = "; ".join(alarms[::-1][:MOST_ALARMS_IN_A_TAG])
    connection = ledger.connection
    for key, value in tags.items():
        connection.client.set_model_version_tag(connection.name, str(version), key, value)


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
