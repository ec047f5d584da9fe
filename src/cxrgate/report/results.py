"""Write an evaluation into a folder: its tables, a Markdown page of them, and its plots."""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from cxrgate.data.sheets import write_sheet
from cxrgate.metrics.results import Results
from cxrgate.metrics.thresholds import PerThousand
from cxrgate.report.tables import metric_tables, seed_tables
from cxrgate.report.text import Printout, TextTable, escaped, markdown_table

log = logging.getLogger(__name__)

PRINTED_METRICS = ("auc", "sensitivity", "specificity", "wafroc", "sensitivity_at_1fp")
OPTIONAL_TABLES = (
    "frozen_thresholds",
    "validation_minus_test",
    "reader_comparisons",
    "readers_mean",
    "case_mix",
    "per_thousand",
)
PLOTS = ("roc", "froc", "forest", "calibration")


@dataclass(frozen=True)
class ResultsReport:
    """An evaluation's results, as files and as a printout."""

    results: Results
    reference: str
    """The model that p-values are against."""
    notice: str | None = None

    def files(self, folder: Path) -> list[Path]:
        """List every file that `save` writes or removes."""
        return [folder / name for name in (*self._tables(), "results.md", *self._optional_files())]

    def save(self, folder: Path) -> None:
        """Write the tables and the page, and the plots unless the install lacks Matplotlib."""
        # Otherwise the folder could mix two evaluations.
        for name in self._optional_files():
            (folder / name).unlink(missing_ok=True)
        for name, table in self._tables().items():
            write_sheet(table, folder / name)
        (folder / "results.md").write_text(self._markdown(), encoding="utf-8")
        if not find_spec("matplotlib"):
            log.warning("No plots were drawn. To get them, run `pip install matplotlib`.")
            return
        from cxrgate.report.plots import result_plots

        (folder / "plots").mkdir(exist_ok=True)
        for cohort in self.results.metrics["cohort"].unique():
            for name, figure in result_plots(self.results, cohort, self.notice):
                figure.savefig(folder / "plots" / f"{cohort}_{name}.png", dpi=120)

    def printout(self) -> Printout:
        parts: list[str | TextTable] = []
        for table in metric_tables(self.results, reference=self.reference):
            if table.metric in PRINTED_METRICS:
                parts += [table.title, TextTable(table.headings, table.rows), ""]
        if (calls := self.results.extra_tables.get("per_thousand")) is not None:
            parts += ["Per 1,000 films (95% interval)", _per_thousand(calls), ""]
        return [*parts, *self.results.notes]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {
            "metrics.csv": self.results.metrics,
            "comparisons.csv": self.results.comparisons,
            "subgroups.csv": self.results.subgroups,
            **{f"curves/{name}.csv": table for name, table in self.results.curves.items()},
            **{f"{name}.csv": table for name, table in self.results.extra_tables.items()},
        }

    def _optional_files(self) -> list[str]:
        cohorts = self.results.metrics["cohort"].unique()
        plots = [f"plots/{cohort}_{plot}.png" for cohort in cohorts for plot in PLOTS]
        return [*(f"{table}.csv" for table in OPTIONAL_TABLES), *plots]

    def _markdown(self) -> str:
        parts = ["# Results", *map(escaped, filter(None, [self.notice, *self.results.notes]))]
        repeated = self.results.extra_tables.get("over_seeds")
        for table in (
            *(() if repeated is None else seed_tables(repeated)),
            *metric_tables(self.results, reference=self.reference),
        ):
            parts += [f"## {escaped(table.title)}", markdown_table(table.headings, table.rows)]
        return "\n\n".join(parts) + "\n"


def _per_thousand(calls: pd.DataFrame) -> TextTable:
    rows = [
        [row["model"], row["finding"], f"{100 * row['prevalence']:g}%"]
        + [
            f"{row[name]:.1f} ({row[f'{name}_low']:.1f}, {row[f'{name}_high']:.1f})"
            for name in PerThousand._fields
        ]
        for row in calls.to_dict("records")
    ]
    return TextTable(["Model", "Finding", "Prevalence", "Found", "Missed", "False alarms"], rows)
