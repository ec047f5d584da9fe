import codecs
import gzip

import openpyxl
import pandas as pd
import pytest

from cxrgate.data.sheets import NamedFrame, growing_sheet, read_sheet, write_sheet
from cxrgate.errors import InputError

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
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("0.5,1", "50%,Positive").replace("12.25,", "1225 %,NA"),
        '"","image_id","score","label"\n"1","007",0.5,TRUE\n"2","NA",12.25,NA\n',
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
        (CLEAN.encode("utf-16-le"), "is not text in UTF-8"),
        (b"\xef\xbb\xbf", "is empty"),
        (b"image_id,score,label\n1e+05,1,1\n", "a spreadsheet has rounded"),
        (b"image_id,score,label\na,0,5,1\nb,1,1\nc,0,5,1\n", "Too long in all: rows 2, 4"),
        (b"image_id,score,label\na,1,x\nb,1,?\nc,1,x\nd,1,x\n", '"x": rows 2, 4-5\n  ".": row 3'),
        (b"image_id,score,label\na,45%,1\nb,45,1\n", '"45" has no % sign'),
        (b"image_id;score;label\na;1.024;1\nb;3,5;1\n", '"1.024" could have a decimal mark or'),
        (b"image_id;score;label\na;1,024;1\nb;512;1\n", '"1,024" could have a decimal mark or'),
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


def sheet_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
    return read_sheet(tmp_path / "sheet.csv", required=["id"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_survives_each_encoding_and_an_assumed_one_is_named(tmp_path, caplog, encoding):
    sheet = sheet_of(tmp_path, "id\tsite\r\n1\tHôpital “Nord” €\r\n", encoding)
    assert sheet.text("site").tolist() == ["Hôpital “Nord” €"]
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252")


def test_a_percentage_is_the_very_float_of_its_fraction_and_is_no_pixel(tmp_path):
    sheet = sheet_of(tmp_path, "id;p\n1;29.44%\n2;7,1\u00a0%\n")
    assert sheet.numbers("p").tolist() == [0.2944, 0.071]
    with pytest.raises(InputError, match="is a fraction of the film"):
        sheet.pixels("p")


def test_na_stays_unknown_where_a_blank_is_negative(tmp_path):
    sheet = sheet_of(tmp_path, "id,mass\n1,NA\n2,\n3,#N/A\n4,NEGATIVE\n")
    assert sheet.labels("mass", values={"": 0}).fillna(-1).tolist() == [-1, 0, -1, 0]


def test_the_faults_of_several_columns_come_in_one_message(tmp_path):
    sheet = sheet_of(tmp_path, "id,mass,nodule\n1,x,0\n2,0,z\n")
    with pytest.raises(InputError, match=r'(?s)row 2, column "mass".*row 3, column "nodule"'):
        sheet.each(["mass", "nodule"], sheet.labels)


@pytest.mark.parametrize(
    ("rows", "where"),
    [
        ('a1,clear\na2,"small\na3,clear\n', "row 3"),
        ('a1,"small\na2,clear\na3,"large\n', "rows 2, 4"),
        ('a1,"small\na2,clear\na3,a mass of 2"\n', "row 2"),
        ('a1,"two\nlines"\na2,"small\na3,"quoted, rightly"\n', "row 3"),
        ('a1,clear\na2,"cut sho', "row 3"),
    ],
)
def test_an_unclosed_quote_is_refused_at_its_row(tmp_path, rows, where):
    with pytest.raises(InputError, match=f"{where}: a cell starts with a quote"):
        sheet_of(tmp_path, "id,text\n" + rows)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('a mass of 2"', 'a mass of 2"'),
        ('"Small" effusion', "Small effusion"),
        ('"He said ""no"", twice"', 'He said "no", twice'),
        ('"Findings:\nClear, no mass.\n\n2, stable"', "Findings:\nClear, no mass.\n\n2, stable"),
        ('""', ""),
    ],
)
def test_other_quotes_are_read(tmp_path, cell, text):
    assert sheet_of(tmp_path, f"id,text\n1,{cell}\n2,x\n").text("text").tolist() == [text, "x"]


def patients_of(*ids):
    frame = NamedFrame("the table", pd.DataFrame({"patient_id": ids}))
    return read_sheet(frame, required=["patient_id"]).patients().tolist()


@pytest.mark.parametrize("placeholder", ["ANON", "Anonymized", "unknown", "NA", "-", "#REF!"])
def test_a_placeholder_is_no_patient(placeholder):
    with pytest.raises(InputError, match=r"row 1, .* is a placeholder"):
        patients_of("ANON17", placeholder)


@pytest.mark.parametrize(
    ("ids", "read", "warning"),
    [
        ((9001.0, 7.0), ["9001", "7"], "have become decimals"),
        (("9001.0", "9001"), ["9001", "9001"], "have become decimals"),
        (("7.0", "7.1"), ["7.0", "7.1"], ""),
        (("007", "7"), ["007", "7"], "differ only in leading zeros"),
        (("p",) * 101, ["p"] * 101, "Is it a placeholder?"),
    ],
)
def test_what_befell_patients_ids_is_named(caplog, ids, read, warning):
    assert patients_of(*ids) == read
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
@pytest.mark.parametrize(("name", "is_marked"), [("plain", False), ("Röntgen", True)])
def test_a_written_sheet_has_the_mark_that_excel_needs_for_accents(
    tmp_path, name, is_marked, dtype
):
    table = pd.DataFrame({"image_id": pd.Series(["a", None, name], dtype=dtype), "score": 0.5})
    write_sheet(table, whole := tmp_path / "whole.csv")
    with growing_sheet(grown := tmp_path / "grown.csv") as add:
        add(table[:2])
        add(table[2:])
    mark = codecs.BOM_UTF8 if is_marked else b""
    text = f"image_id,score\na,0.5\n,0.5\n{name},0.5\n"
    assert whole.read_bytes() == grown.read_bytes() == mark + text.encode()
    assert sorted(tmp_path.iterdir()) == [grown, whole]


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{CLEAN}{word},12.75,1\n"
            for word in ("Total", "TOTAL:", "Grand Total", "All", "Summe")
        ),
        f"{CLEAN}\nTotal (n = 2),12.75,1\nMean,6.4,0.5\n",
        "site,image_id,score,label\nAll,007,0.5,1\nAll,NA,12.25,\nTotal,,12.75,1\n",
    ],
)
def test_a_row_that_sums_up_the_others_is_left_out_with_a_warning(tmp_path, caplog, text):
    (tmp_path / "sheet.csv").write_text(text)
    assert parsed(tmp_path / "sheet.csv") == [("007", 0.5, 1), ("NA", 12.25, -1)]
    assert "sums up the others" in caplog.text


def test_a_film_whose_name_only_starts_like_a_total_is_kept(tmp_path):
    (tmp_path / "sheet.csv").write_text(CLEAN.replace("007", "total.png").replace("NA", "sum_2"))
    assert [image_id for image_id, *_ in parsed(tmp_path / "sheet.csv")] == ["total.png", "sum_2"]


def test_a_very_long_cell_near_the_header_is_read(tmp_path):
    (tmp_path / "sheet.csv").write_text(f"image_id,text\na,{'x' * 200_000}\n")
    assert len(read_sheet(tmp_path / "sheet.csv", required=["text"]).text("text")[2]) == 200_000
