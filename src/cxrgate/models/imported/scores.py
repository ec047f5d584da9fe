"""`architecture: scores`: a folder with a vendor's table for each cohort."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from cxrgate.data.cohort import Cohort
from cxrgate.data.inputs import Layout, read_predictions
from cxrgate.data.predictions import Predictions
from cxrgate.data.settings import Finding
from cxrgate.errors import InputError
from cxrgate.models.ready_made import Prescored

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
BOXES_OF = "{}.boxes"


class ScoresArchitecture(Prescored):
    description = "a model that is known only by the scores that its maker returned"

    columns: dict[Finding, str] = Field(default_factory=dict)
    join: Finding = "image_id"

    def files(self, source: Path) -> dict[str, Path]:
        return {
            path.name: path
            for path in sorted(source.glob("[!.~]*"))
            if path.name.lower().endswith(SUFFIXES)
        }

    @property
    def input_description(self) -> str:
        return "Not known: cxrgate has never run this model."

    def check_for(self, source: Path, cohort: str) -> None:
        self._scores_file(source, cohort)

    def read(self, source: Path, name: str, cohort: Cohort, findings: Sequence[str]) -> Predictions:
        by_join = {} if self.join == "image_id" else {"image_id": self.join}
        layout = Layout.of(by_join | self.columns).set_under("the model's")
        scores = layout.open(self._scores_file(source, name), "image_id")
        boxes = self._table(source, BOXES_OF.format(name))
        predictions = read_predictions(scores, boxes, cohort, findings, layout, join=self.join)
        layout.refuse_unused()
        return predictions

    def _scores_file(self, source: Path, cohort: str) -> Path:
        if path := self._table(source, cohort):
            return path
        held = ", ".join(self.files(source)) or "no table"
        raise InputError(
            f"{source} has no {cohort}.csv. It holds: {held}.\n"
            "Give the model's scores on each cohort in a table that is named after that cohort."
        )

    def _table(self, source: Path, stem: str) -> Path | None:
        names = [stem.lower() + suffix for suffix in SUFFIXES]
        found = [path for name, path in self.files(source).items() if name.lower() in names]
        if len(found) > 1:
            raise InputError(f"{source} has both {found[0].name} and {found[1].name}. Keep one.")
        return found[0] if found else None
