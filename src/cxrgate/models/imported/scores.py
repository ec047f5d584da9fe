"""`architecture: scores`: a folder with a vendor's table, or DICOM reports, for each cohort."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pydantic import Field

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import is_dicom_file
from cxrgate.data.inputs import Columns, Layout, film_ids, read_predictions
from cxrgate.data.predictions import Predictions
from cxrgate.data.settings import Finding
from cxrgate.data.sheets import Sheet, read_sheet
from cxrgate.data.structured_reports import IDENTIFIERS, identifier_for, read_reports, report_files
from cxrgate.datasets.readers.chexpert import OWN_PATH, OWN_STUDY
from cxrgate.errors import InputError
from cxrgate.imaging.orientation import turned_upright
from cxrgate.models.ready_made import Prescored

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet")
BOXES_OF = "{}.boxes"
CHEXPERT_HEADINGS = ("image_id", "path", "study")


class ScoresArchitecture(Prescored):
    description = "a model that is known only by the scores that its maker returned"

    columns: dict[Finding, str | list[str]] = Field(default_factory=dict)
    """The vendor's headings or DICOM codes, as in `{image_id: Study, effusion: Pleural fluid}`."""
    join: Finding = "image_id"
    """The cohort's column that the vendor's ids are from. The default also matches paths and file
    names."""

    def files(self, source: Path) -> dict[str, Path]:
        paths = sorted(source.glob("[!.~]*"))
        tables = [path for path in paths if path.name.lower().endswith(SUFFIXES)]
        reports = [file for path in paths if path.is_dir() for file in report_files(path)]
        return {path.relative_to(source).as_posix(): path for path in (*tables, *reports)}

    @property
    def input_description(self) -> str:
        return "Not known: cxrgate has never run this model."

    def check_for(self, source: Path, cohort: str) -> None:
        self._scores_for(source, cohort)

    def read(self, source: Path, name: str, cohort: Cohort, findings: Sequence[str]) -> Predictions:
        if (path := self._scores_for(source, name)).is_dir():
            return self._read_reports(path, cohort, findings)
        join = self.join
        columns = ({} if join == "image_id" else {"image_id": join}) | self.columns
        is_chexpert = join == "image_id" and cohort.images["image_id"].str.fullmatch(OWN_PATH).all()
        if is_chexpert:
            held = read_sheet(path, required=[]).cells
            columns = {"image_id": [name for name in CHEXPERT_HEADINGS if name in held]} | columns
        layout = _layout({ours: theirs for ours, theirs in columns.items() if theirs})
        scores = layout.open(path, "image_id")
        if is_chexpert:
            scores, cohort, join = _under_chexperts_ids(scores, cohort)
        boxes = self._table(source, BOXES_OF.format(name))
        predictions = read_predictions(scores, boxes, cohort, findings, layout, join=join)
        layout.refuse_unused()
        return predictions

    def _read_reports(self, folder: Path, cohort: Cohort, findings: Sequence[str]) -> Predictions:
        layout = _layout(self.columns)
        identifier = identifier_for([*layout.columns.get("image_id", ()), self.join])
        reports = read_reports(folder, layout, identifier)
        headers, films, join = _headers(cohort), cohort.images, self.join
        # A cohort keeps no UIDs unless its sheet lists them, so they are read from its films.
        films = films.assign(
            **{name: headers[name] for name in IDENTIFIERS if name in headers and name not in films}
        )
        if join == "image_id" and identifier in films:
            join = identifier
        scores, cohort = layout.open(reports.scores, "image_id"), replace(cohort, images=films)
        given = read_predictions(scores, reports.detections, cohort, findings, layout, join=join)
        layout.refuse_unused()
        if given.detections is None or "orientation" not in headers:
            return given
        turned = films.assign(orientation=headers["orientation"]).dropna(subset="orientation")
        return replace(given, detections=turned_upright(given.detections, turned))

    def _scores_for(self, source: Path, cohort: str) -> Path:
        table, folder = self._table(source, cohort), source / cohort
        has_reports = folder.is_dir() and bool(report_files(folder))
        if table and has_reports:
            raise InputError(f"{source} has both {table.name} and reports in {cohort}/. Keep one.")
        if table or has_reports:
            return table or folder
        held = ", ".join(dict.fromkeys(name.partition("/")[0] for name in self.files(source)))
        raise InputError(
            f"{source} has no {cohort}.csv. It holds: {held or 'no table'}.\n"
            "Give the model's scores on each cohort in a table, or a folder of DICOM reports, "
            "that is named after that cohort."
        )

    def _table(self, source: Path, stem: str) -> Path | None:
        names = [stem.lower() + suffix for suffix in SUFFIXES]
        found = [path for path in sorted(source.glob("*")) if path.name.lower() in names]
        if len(found) > 1:
            raise InputError(f"{source} has both {found[0].name} and {found[1].name}. Keep one.")
        return found[0] if found else None


def _layout(columns: Columns) -> Layout:
    return Layout.of(columns).set_under("the model's")


def _under_chexperts_ids(scores: Sheet, cohort: Cohort) -> tuple[Sheet, Cohort, str]:
    """Drop the folders before each patient's. Give also the cohort's column to join by.

    CheXpert's own prediction files name studies, whose score then stands for each frontal film.
    """
    given = film_ids(scores)
    films, studies = (given.str.extract(pattern)[0] for pattern in (OWN_PATH, OWN_STUDY))
    by_study = bool(studies.notna().all())
    ids = studies if by_study else films.fillna(given)
    scores = replace(scores, cells=scores.cells.assign(image_id=ids))
    if not by_study:
        return scores, cohort, "image_id"
    images = cohort.images.assign(study=cohort.images["image_id"].str.rpartition("/")[0])
    return scores, replace(cohort, images=images), "study"


def _headers(cohort: Cohort) -> pd.DataFrame:
    """Read the identifiers and the orientation of each DICOM film, under its row's index."""
    # Here, so that a study of tables loads no codec.
    from cxrgate.imaging.radiograph import orientation_of, reading_header
    from cxrgate.imaging.tags import identifiers_of

    rows = {}
    paths = cohort.film_paths() if cohort.has_films else []
    for row, path in zip(cohort.images.index, paths, strict=False):
        if is_dicom_file(path):
            with reading_header(path) as header:
                rows[row] = identifiers_of(header) | {"orientation": orientation_of(header).code}
    return pd.DataFrame.from_dict(rows, orient="index")
