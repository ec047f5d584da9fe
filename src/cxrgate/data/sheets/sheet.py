"""A user's table as text cells that remember their row, so that any error can name it."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from cxrgate.data.findings import canonical_name
from cxrgate.data.sheets.formats import TableSource, read_grid
from cxrgate.data.sheets.grid import list_rows
from cxrgate.data.sheets.writing import FORMULA_START
from cxrgate.data.tables import CORNERS
from cxrgate.errors import InputError

log = logging.getLogger(__name__)

# Scientific notation, or more digits than a float holds.
ROUNDED = r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+|[0-9]{16,}[.,]0+"
PLACEHOLDER = (
    r"(?i)anon(ym(ous|i[sz]ed)?)?([ _^-]?(patient|id))?|de-?identified|redacted|removed"
    r"|unknown|missing|none|null|nan|<na>|#?n/?a|no[ _-]?id|x{3,}|[-?*._]+|#[a-z/0]+[!?]"
)
PLACEHOLDER_REMEDY = (
    "Give each patient an id of their own, such as a pseudonym. If nobody can tell them apart, "
    "repeat the film's id there: each film then counts as its own patient."
)


def without_decimals(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Undo a whole number's passage through a float.

    >>> without_decimals(pd.Series(["9001.0", "1.2.0", "10"])).tolist()
    ['9001', '1.2.0', '10']
    """
    is_float = ids.str.fullmatch(r"[0-9]+[.,]0+")
    # Beside 7.1 and 7.2, the id 7.0 is meant.
    if not is_float.any() or ids[~is_float].str.fullmatch(r"[0-9]+[.,][0-9]+").any():
        return ids
    return ids.mask(is_float, ids.str.replace(r"[.,]0+$", "", regex=True))


def one_spelling(patient_ids: "pd.Series[str]") -> "pd.Series[str]":
    """Give one spelling to patient ids that differ only in letter case."""
    return patient_ids.groupby(patient_ids.str.lower().to_numpy()).transform("first")


def as_numbers(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Spell numeric ids as they would be after a spreadsheet had taken them for numbers.

    >>> as_numbers(pd.Series(["00417", "417.0", "0a"])).tolist()
    ['417', '417', '0a']
    """
    return ids.str.replace(r"^0*([0-9]+)(?:[.,]0+)?$", r"\1", regex=True)


def mismatch_cause(unmatched: "pd.Series[str]", known: "pd.Series[str]") -> str:
    """Say why ids match none of the known ones, if it is that one side's became numbers."""
    if unmatched.empty:
        return ""
    twins = known[as_numbers(known).isin(as_numbers(unmatched))]
    if twins.empty:
        return ""
    theirs = twins.iloc[0]
    ours = unmatched[as_numbers(unmatched) == as_numbers(twins).iloc[0]].iloc[0]
    change = "lost their leading zeros" if (ours + theirs).isdigit() else "become decimals"
    return (
        f'"{ours}" is "{theirs}" on the other side, so one side\'s ids have {change}. '
        "Export that table again with that column as text."
    )


NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# Some locales put a space, or one that doesn't break, before the sign.
PERCENT_SIGN = "[ \u00a0\u202f]?%$"
THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
MISSING = ("na", "n/a", "#n/a", "nan", "<na>", "null")
"""How R, Excel, pandas and databases write a missing value, in lower case."""
LABELS: Mapping[str, int | None] = {
    **dict.fromkeys(["1", "yes", "y", "true", "positive", "pos"], 1),
    **dict.fromkeys(["0", "no", "n", "false", "negative", "neg"], 0),
    **dict.fromkeys(["", *MISSING]),
}
# What spreadsheets, pandas and R call a row that sums up the others.
SUMMARY = (
    r"(?i)((grand|sub)[ -]?)?(totals?|totale|totaal|total g[eé]n[eé]ral|sum|summe|somme|"
    r"gesamt(ergebnis|summe)?|all|overall|mean|average|count)( ?\(.*\))?[ :]*"
)
VALUES_QUOTED = 20
IDS = ("image_id", "patient_id")
# Few real patients have so many films, and none has most of a large cohort's.
FILMS_OF_A_BUSY_PATIENT = 100


@dataclass(frozen=True)
class Sheet:
    """Stripped text cells under canonical column names, indexed by row number in the file."""

    path: TableSource
    cells: pd.DataFrame
    headings: Mapping[str, str]
    separator: str | None
    worksheet: str | None = None
    unreadable: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """By column and row, why a workbook's cell has no value. It matters only if it is read."""

    def where(self, rows: "pd.Series[bool]") -> Self:
        return replace(self, cells=self.cells[rows])

    def refuse(self, wrong: "pd.Series[bool]", column: str, problem: str, remedy: str) -> None:
        """Raise if any cell is marked `wrong`, and list every such row."""
        if not wrong.any():
            return
        offenders = self.cells.loc[wrong, column]
        first = (
            f"{self._place(offenders.index[:1], column)}: {_quoted(offenders.iloc[0])} {problem}"
        )
        if len(offenders) == 1:
            raise InputError(f"{first}.\n{remedy}")
        quoted = offenders.unique()[:VALUES_QUOTED]
        groups = {_quoted(value): offenders == value for value in quoted}
        groups["other values"] = ~offenders.isin(quoted)
        listed = "".join(
            f"  {value}: {list_rows(offenders.index[rows])}\n"
            for value, rows in groups.items()
            if rows.any()
        )
        raise InputError(f"{first} ({len(offenders):,} rows in all).\n{listed}{remedy}")

    def each(self, columns: Iterable[str], read: Callable[[str], pd.Series]) -> pd.DataFrame:
        """Read several columns alike, and raise once for the faults of them all."""
        values, faults = {}, []
        for column in columns:
            try:
                values[column] = read(column)
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))
        return pd.DataFrame(values, self.cells.index)

    def text(self, column: str) -> "pd.Series[str]":
        """Read a column's cells as text."""
        faults: dict[str, list[int]] = {}
        for row, why in self.unreadable.get(column, {}).items():
            if row in self.cells.index:
                faults.setdefault(why, []).append(row)
        if faults:
            messages = (f"{self._place(rows, column)}: {why}" for why, rows in faults.items())
            raise InputError("\n".join(messages))
        return self.cells[column]

    def names(self, column: str) -> "pd.Series[str]":
        """Read a column that must be filled in on every row."""
        text = self.text(column)
        self.refuse(text == "", column, "is not allowed here", "Fill it in, or delete the row.")
        self.refuse(
            text.str.fullmatch(ROUNDED),
            column,
            "is a long id that a spreadsheet has rounded",
            "Export the table again with that column as text.",
        )
        # So that an id survives the apostrophe that `write_sheet` guards it with.
        is_guarded = text.str.startswith("'").any()
        return text.str.replace(f"^'({FORMULA_START})", r"\1", regex=True) if is_guarded else text

    def patients(self, column: str = "patient_id") -> "pd.Series[str]":
        """Read patients' ids. Refuse placeholders, and mend or warn of a spreadsheet's damage."""
        given = self.names(column)
        self.refuse(
            given.str.fullmatch(PLACEHOLDER),
            column,
            "is a placeholder, which would make strangers one patient",
            PLACEHOLDER_REMEDY,
        )
        patients = without_decimals(given)
        self.warn(
            patients != given,
            column,
            "whole numbers have become decimals, as in a column of floats. "
            'They are read without the ".0", but any leading zeros are lost.',
        )
        if patients.str.fullmatch("0[0-9]+").any():
            numbers = as_numbers(patients.drop_duplicates())
            self.warn(
                numbers.duplicated(keep=False),
                column,
                "ids differ only in leading zeros, and count as different patients. "
                "If a spreadsheet dropped the zeros, export the column again as text.",
            )
        # A sample is enough to find an id that is on most of the rows.
        for commonest in patients.iloc[:: 1 + len(patients) // 1000].mode()[:1]:
            if (own := patients == commonest).sum() > max(FILMS_OF_A_BUSY_PATIENT, len(own) / 2):
                message = "most rows have one id, and count as one patient. Is it a placeholder?"
                self.warn(own, column, message)
        return one_spelling(patients)

    def terms(self, column: str) -> "pd.Series[str]":
        """Read names whose letter case and spacing don't matter."""
        return _respelled(self.names(column), canonical_name)

    def numbers(self, column: str) -> "pd.Series[float]":
        """Read finite numbers. 29.44% is 0.2944."""
        text = self.text(column)
        if (is_percent := text.str.endswith("%")).any():
            # As an exponent, which gives the very float that 0.2944 does.
            text = text.str.replace(PERCENT_SIGN, "e-2", regex=True)
        # A comma is a decimal mark only where it isn't the separator; "1,234" is ambiguous there.
        if self.separator != "," and (has_comma := text.str.contains(",", regex=False)).any():
            grouped = text.str.fullmatch(THOUSANDS)
            self.refuse(
                grouped & ~has_comma if (has_comma & ~grouped).any() else grouped & has_comma,
                column,
                "could have a decimal mark or a thousands separator",
                "Write the column with decimal points, and no thousands separators.",
            )
            text = text.str.replace(",", ".")
        numeric = text.str.fullmatch(NUMBER)
        values = text.where(numeric).astype("float64[pyarrow]").astype("float64")
        self.refuse(
            ~values.abs().lt(np.inf), column, "is not a number", "Write a number such as 12.5."
        )
        if is_percent.any():
            self.refuse(
                ~is_percent & (values > 1),
                column,
                "has no % sign, in a column of percentages",
                "Write the whole column one way.",
            )
        return values

    def pixels(self, column: str) -> "pd.Series[float]":
        self.refuse(
            self.text(column).str.endswith("%"),
            column,
            "is a fraction of the film",
            "Give boxes in pixels of the image file.",
        )
        return self.numbers(column)

    def labels(
        self, column: str, *, values: Mapping[str, int | None] | None = None, remedy: str = ""
    ) -> "pd.Series[int]":
        """Read 1, 0 or unknown. `values` adds the user's own words."""
        meanings = {**LABELS, **{_plain(word): label for word, label in (values or {}).items()}}
        words = _respelled(self.text(column), _plain)
        self.refuse(
            ~words.isin(meanings), column, "is not a label", f"Use 1, 0 or an empty cell{remedy}."
        )
        return words.map(meanings).astype("Int8")

    def corners(self) -> pd.DataFrame:
        return self.each(CORNERS, self.pixels)

    def _place(self, rows: Iterable[int], column: str) -> str:
        worksheet = f', worksheet "{self.worksheet}"' if self.worksheet else ""
        return f'{self.path}{worksheet}, {list_rows(rows)}, column "{self.headings[column]}"'

    def warn(self, doubtful: "pd.Series[bool]", column: str, message: str) -> None:
        """Log a warning that names the first of the `doubtful` rows, if there is any."""
        if doubtful.any():
            rows = doubtful.index[doubtful]
            others = f" ({len(rows):,} rows in all)" if len(rows) > 1 else ""
            log.warning(f"{self._place(rows[:1], column)}{others}: {message}")


def _quoted(value: str) -> str:
    return f'"{value}"' if value else "an empty cell"


def _respelled(cells: "pd.Series[str]", respell: Callable[[str], str]) -> "pd.Series[str]":
    """Respell each distinct value once: a long column has only a few."""
    codes, spellings = cells.factorize()
    return pd.Series(pd.array(list(map(respell, spellings)), dtype="str").take(codes), cells.index)


def _plain(word: str) -> str:
    """Spell a label without capitals or trailing zeros, so that "1,00" is "1"."""
    return re.sub(r"^(-?\d)([.,]0+)?(e[+-]?0+)?$", r"\1", word.strip().lower())


def read_sheet(
    path: TableSource,
    *,
    required: Sequence[str],
    renamed: Mapping[str, Sequence[str]] | None = None,
    synonyms: Mapping[str, str] | None = None,
    may_be_empty: bool = False,
) -> Sheet:
    """Read the table that starts at the first row to hold every required column.

    `renamed` gives, for any of our names, headings that come before that name itself. `synonyms`
    maps canonical headings to our names, and those come after it.
    """
    renamed = renamed or {}
    wanted = {canonical_name(name): name for name in required}
    wanted |= {name: renamed[name][0] for name in wanted.keys() & renamed.keys()}

    def places_in(header: Sequence[str]) -> dict[str, int]:
        return _places_of_columns(header, renamed, synonyms or {})

    def find_header(rows: Sequence[Sequence[str]]) -> int:
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{path} is empty. It needs a header and a row for each film.")
        lacking = [[name for name in wanted if name not in found] for found in map(places_in, rows)]
        best = min(range(len(rows)), key=lambda row: len(lacking[row]))
        if lacking[best]:
            raise InputError(
                f'{path} has no column "{wanted[lacking[best][0]]}". '
                f"It needs a header row with {', '.join(wanted.values())}."
            )
        return best

    grid = read_grid(path, find_header)
    places, spelled = places_in(grid.header), list(map(canonical_name, grid.header))
    for place, heading in enumerate(grid.header):
        if spelled[place] and spelled[place] in spelled[:place]:
            raise InputError(f'{path} has two columns named "{heading}". Rename or delete one.')
    headings = {name: grid.header[place].strip() for name, place in places.items()}
    cells = pd.DataFrame(
        {
            name: grid.rows.iloc[:, place].astype("str").fillna("").str.strip()
            for name, place in places.items()
        }
    )
    unreadable = {
        name: {row: why for (row, column), why in grid.unreadable.items() if column == place}
        for name, place in places.items()
    }
    sheet = Sheet(path, cells, headings, grid.separator, grid.worksheet, unreadable)
    # Before empty rows go, since a row of formulas with no results looks like one.
    sheet.each(wanted, sheet.text)
    if not (filled := (cells != "").any(axis="columns")).all():
        sheet = sheet.where(filled)
    sheet = _without_summary_rows(sheet, ["image_id", "path", *wanted, *cells])
    if sheet.cells.empty and not may_be_empty:
        raise InputError(f"{path} has a header but no rows. Export the table again.")
    return sheet


def _without_summary_rows(sheet: Sheet, id_columns: Iterable[object]) -> Sheet:
    """Leave out a row such as "Total", whose sum of labels could pass for a positive film.

    The word is in the first of `id_columns` that the sheet has or, if that cell is empty, in the
    sheet's first column.
    """
    if (column := next((name for name in id_columns if name in sheet.cells), None)) is None:
        return sheet
    ids = sheet.cells[column]
    is_summary = ids.mask(ids == "", sheet.cells.iloc[:, 0]).str.fullmatch(SUMMARY)
    if not is_summary.any():
        return sheet
    sheet.warn(is_summary, str(column), "this row sums up the others, and is left out.")
    return sheet.where(~is_summary)


def _places_of_columns(
    header: Sequence[str], renamed: Mapping[str, Sequence[str]], synonyms: Mapping[str, str]
) -> dict[str, int]:
    """Find each column in a header, under the name that it is read by, in the header's order."""
    written = {canonical_name(heading): place for place, heading in enumerate(header)}
    places = {name: place for name, place in written.items() if name}
    for theirs, ours in synonyms.items():
        if theirs in places and ours not in places:
            places[ours] = places.pop(theirs)
    known = written | places
    for ours, headings in renamed.items():
        given = (known[name] for name in map(canonical_name, headings) if name in known)
        if (place := next(given, None)) is not None:
            # A column may name both the film and its patient. Any other has just one name.
            shares = {"image_id", "path", *renamed, *synonyms.values()} if ours in IDS else ()
            places = {name: at for name, at in places.items() if at != place or name in shares}
            places[ours] = place
    return dict(sorted(places.items(), key=lambda column: column[1]))
