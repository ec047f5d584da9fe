"""Write an evaluation into a folder: its tables, a Markdown page of them, and its plots."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from cxrgate.evaluation.evidence import Evidence
from cxrgate.evaluation.subgroups import nameable
from cxrgate.io.sheets import write_sheet
from cxrgate.render.figures.plots import Plotter
from cxrgate.render.metric_tables import metric_tables
from cxrgate.render.text_tables import escaped, markdown_table, print_table

PRINTED_METRICS = ("auc", "sensitivity", "specificity", "wafroc", "sensitivity_at_1fp")


@dataclass(frozen=True)
class Results:
    evidence: Evidence
    curves: Mapping[str, pd.DataFrame]
    reference: str
    notes: Sequence[str] = ()
    notice: str | None = None
    readers: pd.DataFrame | None = None

    def save(self, folder: Path) -> None:
        write_sheet(self.evidence.metrics, folder / "metrics.csv")
        write_sheet(self.evidence.comparisons, folder / "comparisons.csv")
        write_sheet(self.evidence.subgroups, folder / "subgroups.csv")
        for name, table in self.curves.items():
            write_sheet(table, folder / "curves" / f"{name}.csv")
        (folder / "results.md").write_text(self._markdown(), encoding="utf-8")
        (folder / "plots").mkdir(exist_ok=True)
        for cohort in self.evidence.metrics["cohort"].unique():
            for name, figure in self._figures(cohort):
                figure.savefig(folder / "plots" / f"{cohort}_{name}.png", dpi=120)

    def print(self) -> None:
        for table in metric_tables(self.evidence, reference=self.reference):
            if table.metric in PRINTED_METRICS:
                print(table.title)
                print_table(table.headings, table.rows)
                print()
        for note in self.notes:
            print(note)

    def _markdown(self) -> str:
        parts = ["# Results", *map(escaped, filter(None, [self.notice, *self.notes]))]
        for table in metric_tables(self.evidence, reference=self.reference):
            parts += [f"## {escaped(table.title)}", markdown_table(table.headings, table.rows)]
        return "\n\n".join(parts) + "\n"

    def _figures(self, cohort: str) -> Iterator[tuple[str, Figure]]:
        metrics, subgroups = self.evidence.metrics, nameable(self.evidence.subgroups)
        caption = ". ".join(filter(None, [f"Cohort: {cohort}", self.notice]))
        plotter = Plotter(list(metrics["model"].unique()), caption)
        curves = {name: table[table["cohort"] == cohort] for name, table in self.curves.items()}
        if not curves["roc"].empty:
            yield "roc", plotter.roc(curves["roc"], self.readers)
            named = subgroups.assign(group=subgroups["variable"] + ": " + subgroups["group"])
            rows = pd.concat([metrics.assign(group="all films"), named])
            rows = rows[(rows["cohort"] == cohort) & (rows["metric"] == "auc")]
            yield "forest", plotter.forest(rows.dropna(subset="estimate"))
        if not curves["calibration"].empty:
            yield "calibration", plotter.calibration(curves["calibration"])
        if not curves["froc"].empty:
            yield "froc", plotter.froc(curves["froc"])
