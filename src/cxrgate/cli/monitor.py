"""`cxrgate monitor`."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

import cxrgate
from cxrgate.cli.options import (
    Headings,
    LabelWords,
    headings,
    label_words,
    named_numbers,
    naming_options,
)
from cxrgate.cli.process import show, show_all
from cxrgate.errors import InputError, explaining_missing_libraries
from cxrgate.study.paths import find_study

if TYPE_CHECKING:
    from cxrgate.monitoring.watch import MonitoringReport
    from cxrgate.study.api import Study
    from cxrgate.study.monitoring import WatchedChampion

ALARM, NOT_JUDGED = 3, 4


def monitor(
    context: Context,
    recent: Annotated[list[Path], Argument(help="Tables of scores, or folders from `predict`.")],
    out: Annotated[Path, Option(help="The folder for the page, and for the films so far.")],
    reference: Annotated[
        list[Path] | None,
        Option(
            help="A silent run's table or folder. Repeatable.",
            show_default="the champion's evidence",
        ),
    ] = None,
    finding: Annotated[list[str] | None, Option(help="Only this finding. Repeatable.")] = None,
    threshold: Annotated[
        list[str] | None, Option(metavar="FINDING=SCORE", help="Where a finding is called.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(
            help="Watch this column's mix. Repeatable.",
            show_default="view, manufacturer, site, age",
        ),
    ] = None,
    labels: Annotated[Path | None, Option(help="The truth so far about recent films.")] = None,
    reference_labels: Annotated[Path | None, Option(help="The truth about the reference.")] = None,
    column: Headings = None,
    label: LabelWords = None,
    model_version: Annotated[
        list[str] | None,
        Option(help="The version to watch. Repeat it for each name that the tables give it."),
    ] = None,
    budget: Annotated[float, Option(help="The chance of a false alarm in a year.")] = 0.05,
    since: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="Judge only whole weeks from this day.")
    ] = None,
    until: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="Judge up to the end of this day.", show_default="now"),
    ] = None,
) -> None:
    """Compare recent predictions with a reference. Exits 3 on an alarm, 4 if it cannot judge."""
    from cxrgate.report.monitoring import save_report

    study = _study_here()
    champion = _champion_of(study, is_needed=not reference)
    renamed = {"findings": "--finding", "thresholds": "--threshold", "tags": "--tag"}
    renamed |= {"columns": "--column", "versions": "--model-version"}
    with naming_options(context, label_words="--label", **renamed):
        arguments: dict[str, Any] = {
            "reference": reference,
            "reference_labels": reference_labels,
            "findings": finding,
            "thresholds": named_numbers("--threshold", threshold),
            "label_words": label_words("--label", label),
            "columns": headings("--column", column),
            "versions": model_version,
            "until": until or datetime.now(),
            "history": out / "films.parquet",
        }
        if champion and not reference:
            evidence = champion.reference()
            arguments |= {"reference": evidence, "reference_labels": reference_labels or evidence}
            arguments |= {"findings": finding or champion.ref.findings}
            arguments |= {"versions": [*champion.names, *(model_version or ())]}
        report = cxrgate.monitor(
            recent=recent, tags=tag, labels=labels, budget=budget, since=since, **arguments
        )
    if reference and champion and not champion.scored(report.versions):
        show("The films' model_version is not the champion's, so the ledger is told nothing.")
        champion = None
    subject = champion.names[0] if champion else ", ".join(sorted(report.versions)) or "A model"
    show_all(save_report(report, out, subject))
    try:
        if champion:
            champion.record(report)
        with explaining_missing_libraries():
            _log_to_mlflow(report, study, out, subject)
    except InputError as error:
        # A registry that is down must not hide an alarm.
        if report.all_clear:
            raise
        show(f"Error: {error}", aside=True)
    raise Exit(0 if report.all_clear else NOT_JUDGED if report.alarms.empty else ALARM)


def _study_here() -> "Study | None":
    try:
        folder = find_study(Path.cwd())
    except InputError:
        return None
    return cxrgate.Study(folder)


def _champion_of(study: "Study | None", *, is_needed: bool) -> "WatchedChampion | None":
    champion = None
    if study:
        from cxrgate.study.monitoring import champion_of

        try:
            champion = champion_of(study)
        except InputError as error:
            if is_needed:
                raise
            show(f"The ledger is told nothing. {error}", aside=True)
    if is_needed and not champion:
        raise InputError(
            "There is no champion here, and so no reference.\n"
            "Give --reference, or run this in the folder of a study that has a champion."
        )
    return champion


def _log_to_mlflow(
    report: "MonitoringReport", study: "Study | None", out: Path, subject: str
) -> None:
    if not (study or os.environ.get("MLFLOW_TRACKING_URI")):
        show("Nothing is logged to MLflow. For that, run it in a study or set MLFLOW_TRACKING_URI.")
        return
    from cxrgate.registry.alarms import log_monitoring

    name, folder = (study.name, study.folder) if study else ("cxrgate", out)
    log_monitoring(name, folder, report, out, subject)
