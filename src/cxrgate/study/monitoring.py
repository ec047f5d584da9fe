"""Watch a study's champion: its frozen reference, and its alarms in the ledger."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cxrgate.data.findings import can_supply
from cxrgate.data.predictions import highest_of_parts
from cxrgate.data.tables import KEY, load_table, save_table
from cxrgate.errors import InputError
from cxrgate.metrics.subgroups import AGE_BANDS
from cxrgate.monitoring.films import age_bands
from cxrgate.monitoring.watch import MonitoringReport
from cxrgate.registry.alarms import record_alarm, tag_monitoring
from cxrgate.registry.entries import ModelRef
from cxrgate.registry.ledger import Ledger
from cxrgate.registry.publication import version_of
from cxrgate.study.api import Study
from cxrgate.study.freshness import current_basis
from cxrgate.study.loading import load_held_out, load_manifest
from cxrgate.study.registry import open_ledger

# No site is kept, since an external cohort is from another by design.
TAGS = ["view", "manufacturer", "age"]


@dataclass(frozen=True)
class WatchedChampion:
    """A study's champion, as the monitor needs it."""

    study: Study
    ref: ModelRef
    version: int | None

    @property
    def names(self) -> list[str]:
        """What `predict` calls it, when it is loaded from the registry and from its folder."""
        return [f"models:/{self.study.name}/{self.version}", f"bundle {self.ref.bundle[:12]}"]

    def scored(self, versions: Collection[str]) -> bool:
        """Whether films that name these versions are all its own."""
        return bool(versions) and set(versions) <= set(self.names)

    def reference(self) -> pd.DataFrame:
        """Load the scores and labels that it passed on."""
        with open_ledger(self.study) as ledger:
            path = freeze_reference(self.study, ledger, self.ref)
        if not path.exists():
            raise InputError(
                "The champion has no frozen reference, and the study no longer holds the evidence "
                "that it passed on.\nRun it in silence at the site, and give that as `reference`."
            )
        return load_table(path)

    def record(self, report: MonitoringReport) -> None:
        """Add the report's new alarms to the ledger, and show them on the version in MLflow."""
        with open_ledger(self.study, "record") as ledger:
            for signal, since in zip(report.alarms["signal"], report.alarms["since"], strict=True):
                record_alarm(ledger, self.ref, self.version, f"{signal}, since {since:%Y-%m-%d}")
            if self.version:
                tag_monitoring(ledger, self.ref, self.version, report)


def champion_of(study: Study) -> WatchedChampion | None:
    with open_ledger(study) as ledger:
        ref = ledger.state.champion
        return WatchedChampion(study, ref, version_of(ledger, ref)) if ref else None


def freeze_reference(study: Study, ledger: Ledger, ref: ModelRef) -> Path:
    """Keep a model's external scores and labels as they were when it first passed."""
    path = ledger.folder / "references" / f"{ref.bundle}.parquet"
    if not path.exists() and _has_evidence(study, ref):
        table = pd.concat(
            _evidence(study, ref.model, name) for name in study.config.external_cohorts
        )
        # Numbers for ids, and each age's band, so that a backup of the ledger names nobody.
        for column in ("image_id", "patient_id"):
            table[column] = table.groupby(["cohort", column], sort=False).ngroup().astype("str")
        if "age" in table:
            table["age"] = age_bands(table["age"].astype("str")).map(AGE_BANDS).astype("Int8")
        save_table(table, path)
    return path


def _has_evidence(study: Study, ref: ModelRef) -> bool:
    """Whether the study still holds the model's evidence. It may have dropped or retrained it."""
    try:
        return current_basis(study, ref.model) == ref.basis
    except (FileNotFoundError, InputError):
        return False


def _evidence(study: Study, model: str, cohort: str) -> pd.DataFrame:
    films, thresholds = load_held_out(study, cohort), load_manifest(study, model).thresholds
    scores = study.predictions(model, cohort).scores
    offered = list(scores["finding"].unique())
    merged = [name for name in thresholds if name not in offered and can_supply(name, offered)]
    rows = highest_of_parts(scores, [*offered, *merged])
    details = films.images.filter(["image_id", "patient_id", *TAGS])
    rows = details.merge(rows, on="image_id").merge(films.truth, on=KEY, how="left")
    return rows.assign(cohort=cohort, threshold=rows["finding"].map(thresholds))
