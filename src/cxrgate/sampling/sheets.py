"""The blind sheet that a reader fills in, and reading it back.

A row is known by a code, since a spreadsheet may spoil an id that looks like a number.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.files import hash_text, replacing
from cxrgate.data.inputs import Layout
from cxrgate.data.sheets import Sheet
from cxrgate.data.sheets.sheet import as_numbers
from cxrgate.errors import InputError
from cxrgate.sampling.sample import ACCESSION

CODE, UNREADABLE = "code", "unreadable"
SHOWN = [CODE, ACCESSION, "image_id"]
INSTRUCTIONS = (
    "Read from the top. Under each finding write 1 if it is present and 0 if it is absent. "
    "If you cannot read a film, write 1 under unreadable."
)
LAYOUT = Layout.of(words={"present": 1, "absent": 0})
TICKED = {"x": 1}


def with_codes(films: pd.DataFrame) -> pd.DataFrame:
    """Code each film by its place in the draw, and by a hash that no other sample's row shares."""
    ids = enumerate(films["image_id"], start=1)
    codes = [f"film{number}-{hash_text(image_id)[:4]}" for number, image_id in ids]
    return films.assign(**{CODE: pd.array(codes, dtype="str")})


def refuse_to_replace(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's work. Choose another `out`.")


def write_reader_sheet(films: pd.DataFrame, findings: Sequence[str], path: Path) -> None:
    """Write a workbook with no score, report or stratum, in an order of this reader's own."""
    # Only the commands that write sheets need it, and it is slow to load.
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.worksheet.datavalidation import DataValidation

    refuse_to_replace(path)
    random = np.random.default_rng(list(path.name.encode()))
    shown = films.filter(SHOWN).iloc[random.permutation(len(films))]
    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title = "Reads"
    sheet.append([INSTRUCTIONS])
    sheet.append([*shown.columns, *findings, UNREADABLE, "comment"])
    for row, values in enumerate(shown.itertuples(index=False), start=3):
        for column, value in enumerate(values, start=1):
            cell = sheet.cell(row, column, value)
            # As text, so that leading zeros stay, and nothing is taken for a formula.
            cell.data_type, cell.number_format = "s", "@"
    for heading in sheet[2]:
        heading.font = Font(bold=True)
        longest = shown[heading.value].str.len().max() if heading.value in shown else 0
        width = max(longest, len(heading.value)) + 4
        sheet.column_dimensions[heading.column_letter].width = width
    first = sheet.cell(3, len(shown.columns) + 1)
    last = sheet.cell(2 + len(shown), first.column + len(findings))
    answers = DataValidation("list", '"1,0"', showErrorMessage=True, error="Write 1 or 0.")
    answers.add(f"{first.coordinate}:{last.coordinate}")
    sheet.add_data_validation(answers)
    sheet.freeze_panes = first.coordinate
    with replacing(path) as partial:
        workbook.save(partial)


def read_reader_sheet(path: Path, films: pd.DataFrame, findings: Sequence[str]) -> pd.DataFrame:
    """Give, under each row's code, 1, 0 or NA for each finding, and whether it was unreadable."""
    sheet = LAYOUT.open(path, CODE, *findings)
    codes = coded_rows(sheet, pd.Index(films[CODE]))
    for column in sheet.cells.columns.intersection(films.columns).intersection(SHOWN[1:]):
        drawn = as_numbers(films.set_index(CODE)[column])
        given = as_numbers(sheet.text(column))
        sheet.refuse(
            given.isin(drawn) & (given != codes.map(drawn)),
            column,
            "was drawn with another code",
            "If some columns were sorted without the rest, undo that.",
        )
    answers = sheet.each(findings, lambda name: LAYOUT.labels(sheet, name))
    is_unreadable = pd.Series(False, answers.index)
    if UNREADABLE in sheet.cells:
        is_unreadable = sheet.labels(UNREADABLE, values=TICKED).fillna(0).astype(bool)
        sheet.refuse(
            is_unreadable & answers.notna().all(axis="columns"),
            UNREADABLE,
            "stands beside an answer for every finding",
            "Clear the one or the others.",
        )
    for finding, own in answers[~is_unreadable].items():
        # Blanks below the last answer are films still to be read. Those above it look like 0s.
        if (
            (own == 1).any()
            and not (own == 0).any()
            and own.loc[: own.last_valid_index()].isna().any()
        ):
            raise InputError(
                f"{path} has only 1s and empty cells under {finding}.\n"
                "Write 0 where it is absent, since an empty cell is a film that was not read."
            )
    return answers.assign(**{UNREADABLE: is_unreadable}).set_axis(pd.Index(codes, name=CODE))


def coded_rows(sheet: Sheet, drawn: pd.Index, column: str = CODE) -> "pd.Series[str]":
    """Read the column that names each row, all of which must have been drawn, and once."""
    names = sheet.names(column).str.lower() if column == CODE else sheet.names(column)
    sheet.refuse(names.duplicated(), column, "is listed twice", "Keep one row.")
    remedy = "Keep that column as it was drawn, and add no rows."
    sheet.refuse(~names.isin(drawn), column, "is not in the sample's key", remedy)
    return names
