import gzip

import openpyxl
import pandas as pd
import pytest

from cxrgate.errors import InputError
from cxrgate.io.sheets import read_sheet, write_sheet

CLEAN = "image_id,score,label\n007,0.5,1\nNA,12.25,\n"


def parsed(path):
    sheet = read_sheet(path, required=["image_id", "score"])
    labels = sheet.labels("label").fillna(-1)
    return list(zip(sheet.names("image_id"), sheet.numbers("score"), labels, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        "Export of 3 May\n\n" + CLEAN,
        "Image ID,SCORE,Label\n\n007,5e-1,Yes\n,,\n  \nNA,12.25\n\n",
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    assert parsed(tmp_path / "sheet.csv") == [("007", 0.5, 1), ("NA", 12.25, -1)]


def test_a_gzipped_sheet_and_labels_with_decimals_read_like_clean_ones(tmp_path):
    (tmp_path / "sheet.csv.gz").write_bytes(
        gzip.compress(CLEAN.replace(",1\n", ",1.000e+00\n").encode())
    )
    assert parsed(tmp_path / "sheet.csv.gz") == [("007", 0.5, 1), ("NA", 12.25, -1)]


def test_a_workbooks_number_format_keeps_an_ids_leading_zeros(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["image_id", "score", "label"], [7, 0.5, True]):
        workbook.active.append(row)
    workbook.active["A2"].number_format = "000"
    workbook.save(tmp_path / "sheet.xlsx")
    assert parsed(tmp_path / "sheet.xlsx") == [("007", 0.5, 1)]


def test_workbooks_and_parquet_read_like_csv(tmp_path):
    table = pd.DataFrame({"image_id": ["007", "NA"], "score": [0.5, 12.25], "label": [1, None]})
    table.to_excel(tmp_path / "sheet.xlsx", index=False, startrow=2)
    table.to_parquet(tmp_path / "sheet.parquet")
    for name in ("sheet.xlsx", "sheet.parquet"):
        assert parsed(tmp_path / name) == [("007", 0.5, 1), ("NA", 12.25, -1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"image_id,score,label\n8.39E+35,1,1\n", "a spreadsheet has rounded"),
        (b"image_id,score,label\n", "a header but no rows"),
        (b"id,score,label\na,1,1\n", 'no column "image_id"'),
        (b"image_id,score,Score\na,1,1\n", 'two columns named "Score"'),
        (b"Title\nimage_id,score,Label\n\na,1\nb,1,maybe\n", 'row 5, column "Label": "maybe"'),
        (b"image_id,score,label\na,NaN,1\nb,,1\n", r'"NaN" is not a number \(2 rows in all\)'),
        (b"image_id,score,label\na,1e999,1\n", "is not a number"),
        (b'image_id,score,label\na,"1,234",1\n', '"1,234" is not a number'),
        (b"image_id,score,label\na,0,5,1\n", "row 2: 4 cells"),
        (b"image_id,score,label\n,1,1\n", "an empty cell"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        parsed(tmp_path / "sheet.csv")


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read as a table"):
        parsed(tmp_path / name)


def test_written_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    write_sheet(pd.DataFrame({"name": ["=1+1", "a-b"], "x": [-1.5, 2]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "name,x\n'=1+1,-1.5\na-b,2.0\n"


def test_an_id_that_looks_like_a_formula_survives_writing_and_reading(tmp_path):
    ids = ["-7", "=A1", "'quoted"]
    write_sheet(pd.DataFrame({"image_id": ids}), tmp_path / "ids.csv")
    assert read_sheet(tmp_path / "ids.csv", required=["image_id"]).names("image_id").tolist() == ids
