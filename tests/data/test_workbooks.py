from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
import xlwt

from cxrgate.data.sheets import file_of, hash_table, read_sheet
from cxrgate.errors import InputError

HEADER = ["id", "mass", "nodule"]


@pytest.fixture(params=["xlsx", "xlsm", "xls"])
def path(request, tmp_path):
    return tmp_path / f"labels.{request.param}"


def save(path, pages, *, hidden=(), merged=None):
    """`merged` is a range's first and last row and column, from 0. Numeric ids show as 000."""
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        for name, rows in pages.items():
            page = book.add_sheet(name)
            page.visibility = int(name in hidden)
            for row, cells in enumerate(rows):
                for column, value in enumerate(cells):
                    style = xlwt.easyxf(num_format_str="General" if column else "000")
                    if value == "#DIV/0!":
                        page.row(row).set_cell_error(column, value)
                    elif value is not None:
                        page.write(row, column, value, style)
            page.merged_ranges.extend([merged] if merged else [])
    else:
        book = openpyxl.Workbook()
        for name, rows in pages.items():
            page = book.create_sheet(name)
            page.sheet_state = "hidden" if name in hidden else "visible"
            for cells in rows:
                page.append(cells)
                page.cell(page.max_row, 1).number_format = "000"
            if merged:
                top, bottom, left, right = (edge + 1 for edge in merged)
                page.merge_cells(None, top, left, bottom, right)
    book.save(path)
    return path


def opened(path):
    return read_sheet(path, required=["id", "mass"])


def test_the_visible_worksheet_with_the_columns_is_read(path):
    pages = {
        "draft": [HEADER, [1, 0]],
        "about": [["Read me"]],
        "final": [["Export"], HEADER, [7, True], ["b", 0.0]],
    }
    sheet = opened(save(path, pages, hidden=["draft"]))
    assert sheet.names("id").to_dict() == {3: "007", 4: "b"}
    assert sheet.labels("mass").tolist() == [1, 0]


def test_two_worksheets_that_both_fit_are_refused_until_one_is_named(path):
    save(path, {"Q1": [HEADER, [1, 0]], "Q2 #2": [HEADER, [2, 1]]})
    with pytest.raises(InputError, match=rf'"Q1", "Q2 #2" could each.*\n.*"{path.name}#Q1"'):
        opened(path)
    first, second, third = (Path(f"{path}#{name}") for name in ("Q1", "q2 #2", "Q3"))
    assert [opened(named).names("id").tolist() for named in (first, second)] == [["001"], ["002"]]
    assert hash_table(first) != hash_table(second)
    assert file_of(second) == path
    with pytest.raises(
        InputError, match=r'no visible worksheet "Q3".\nName one of .*"Q1", "Q2 #2"'
    ):
        opened(third)


def test_columns_that_only_a_hidden_worksheet_has_are_not_found(path):
    save(path, {"about": [["id"]], "draft": [HEADER, [1, 0]]}, hidden=["draft"])
    with pytest.raises(InputError, match=r'no column "mass".* visible worksheets: .*"about"\.'):
        opened(path)


def test_a_cell_merged_down_a_column_is_each_rows(path):
    save(path, {"a": [HEADER, [1, 1], [2], [3]]}, merged=(1, 2, 1, 1))
    assert opened(path).labels("mass", values={"": 0}).tolist() == [1, 1, 0]


def test_a_cell_merged_across_columns_is_refused(path):
    save(path, {"a": [HEADER, [1, 1]]}, merged=(1, 1, 1, 2))
    with pytest.raises(InputError, match='row 2, column "mass": a cell is merged across'):
        opened(path)


def test_an_error_is_no_blank(path):
    with pytest.raises(InputError, match='"#DIV/0!" is not a label'):
        opened(save(path, {"a": [HEADER, [1, "#DIV/0!"]]})).labels("mass")


def test_a_damaged_workbook_is_refused(path):
    path.write_bytes(save(path, {"a": [HEADER, [1, 1]]}).read_bytes()[:900])
    with pytest.raises(InputError, match="cannot be read as a table"):
        opened(path)


@pytest.mark.parametrize(
    ("stored", "is_calculated", "label"),
    [
        (b"><f>B2</f><v/>", False, None),
        (b"><f>B2</f><v>0</v>", False, None),
        (b"><f>B2</f><v>0</v>", True, 0),
        (b' t="str"><f>B2</f><v></v>', True, -1),
    ],
)
def test_a_formula_is_read_only_by_a_calculated_result(tmp_path, stored, is_calculated, label):
    draft, path = save(tmp_path / "a.xlsx", {"a": [HEADER, [1, 0, 9]]}), tmp_path / "b.xlsx"
    with ZipFile(draft) as source, ZipFile(path, "w") as archive:
        for name in source.namelist():
            part = source.read(name).replace(b' t="n"><v>9</v>', stored)
            archive.writestr(
                name, part.replace(b'fullCalcOnLoad="1"', b"") if is_calculated else part
            )
    sheet = opened(path)
    assert sheet.labels("mass").tolist() == [0]
    if label is None:
        with pytest.raises(InputError, match='row 2, column "nodule": a formula has no stored'):
            sheet.labels("nodule", values={"": 0})
    else:
        assert sheet.labels("nodule").fillna(-1).tolist() == [label]


def test_a_number_with_more_digits_than_excel_keeps_is_no_id(path):
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        opened(save(path, {"a": [HEADER, [1234567890123450, 1]]})).names("id")


def test_a_row_of_nothing_but_uncalculated_formulas_is_not_an_empty_row(tmp_path):
    path = save(tmp_path / "a.xlsx", {"a": [HEADER, [1, 0], ["=A2+1", "=B2"]]})
    with pytest.raises(InputError, match='row 3, column "id": a formula has no stored'):
        opened(path)
