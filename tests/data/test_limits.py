"""Small files that would fill the memory are refused first, in words that state the limit."""

import gzip
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from cxrgate import evaluate
from cxrgate.data.settings import read_settings
from cxrgate.data.sheets import read_sheet
from cxrgate.errors import InputError
from cxrgate.gates.policy import Policy


def refusal(read, path):
    """Give the message, having checked that Python held under 50 MB on the way to it."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=path.name) as raised:
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 50 * 10**6
    finally:
        tracemalloc.stop()
    return str(raised.value)


def opened(path):
    return read_sheet(path, required=["id"])


def workbook(path, rows, after_rows=b"", *, times=1, merged=b""):
    """Save a worksheet, with more XML after its rows."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(draft := path.with_name("draft.xlsx"))
    with ZipFile(draft) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in source.namelist():
            head, end, tail = source.read(name).partition(b"</sheetData>")
            with archive.open(name, "w") as part:
                part.writelines([head, *[after_rows] * times, end, merged, tail] if end else [head])
    return path


def test_a_gzipped_sheet_that_inflates_too_far(tmp_path):
    path = tmp_path / "sheet.csv.gz"
    path.write_bytes(gzip.compress(b"id\n") + gzip.compress(b"a" * 10**6) * 401)
    assert "limit of 400,000,000 bytes once inflated" in refusal(opened, path)


@pytest.mark.parametrize(
    ("columns", "rows", "limit"), [(16_385, 1, "16,384 columns"), (10_000, 10_000, "0 cells")]
)
def test_a_wide_header_over_short_rows(tmp_path, columns, rows, limit):
    (path := tmp_path / "sheet.csv").write_text("id" + "," * (columns - 1) + "\n" + "a\n" * rows)
    assert limit in refusal(opened, path)


def test_a_parquet_file_that_repeats_one_long_text(tmp_path):
    ids = pa.DictionaryArray.from_arrays(np.zeros(30_000, np.int32), ["a" * 100_000])
    parquet.write_table(pa.table({"id": ids}), path := tmp_path / "a.parquet", store_schema=False)
    assert "limit of 2,000,000,000 bytes once inflated" in refusal(opened, path)


def test_a_workbook_that_declares_too_many_bytes(tmp_path):
    path = workbook(tmp_path / "book.xlsx", [["id"], ["a"]])
    with ZipFile(path, "a") as archive:
        archive.writestr("xl/media/image1.png", b"")
        archive.getinfo("xl/media/image1.png").file_size = 400_000_001
    assert "limit of 400,000,000 bytes once inflated" in refusal(opened, path)


def test_a_worksheet_of_too_many_cells(tmp_path):
    row = b"<row>" + b"<c/>" * 10_000 + b"</row>"
    path = workbook(tmp_path / "book.xlsx", [["id"], ["a"]], row, times=1010)
    assert "limit of 10,000,000 cells in a worksheet" in refusal(opened, path)


def test_a_worksheet_whose_few_cells_span_too_many(tmp_path):
    header = ["id", *(f"h{number}" for number in range(3200))]
    path = workbook(tmp_path / "book.xlsx", [header], b"<row><c><v>1</v></c></row>", times=3200)
    assert "limit of 10,000,000 cells in a worksheet" in refusal(opened, path)


@pytest.mark.parametrize(("reach", "notes"), [(b"D2:XFD1048576", ""), (b"B2:B1048576", "seen")])
def test_a_range_merged_to_the_last_row_adds_no_row(tmp_path, reach, notes):
    rows = [["id", "note"], ["a", "seen", None, "Beside the table"], ["b"]]
    merged = b'<mergeCells><mergeCell ref="%s"/></mergeCells>' % reach
    sheet = opened(workbook(tmp_path / "book.xlsx", rows, merged=merged))
    assert sheet.cells.to_numpy().tolist() == [["a", "seen"], ["b", notes]]


def chain_of_aliases(count, uses):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * uses)}]" for n in range(1, count)]
    return "\n".join(["a0: &a0 [effusion_or_mass]", *lines])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: " + "[" * 32 + "]" * 32, "limit of 32 levels"),
        ("a: " + "{a: " * 600 + "}" * 600, "limit of 32 levels"),
        ("a: &a [*a]", "limit of 32 levels"),
        (chain_of_aliases(40, 1), "limit of 32 levels"),
        (chain_of_aliases(10, 10), "limit of 1,000,000 characters"),
        ("#" * 10**6 + "\na: 1", "limit of 1,000,000 characters"),
        ("until: 2026-13-45", "not valid YAML"),
        ("a: 1\na: 2", "not valid YAML"),
        ("", "holds no settings"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_goes_too_far(tmp_path, text, problem):
    (path := tmp_path / "policy.yaml").write_text(text)
    assert problem in refusal(read_settings, path)


def test_aliases_and_merge_keys_within_the_limits_are_read(tmp_path):
    (path := tmp_path / "params.yaml").write_text("a: &a {rate: 1e-3, on: no}\nb: {<<: *a, on: 1}")
    assert read_settings(path) == {"a": {"rate": 0.001, "on": "no"}, "b": {"rate": 0.001, "on": 1}}


def test_too_many_findings_are_refused_wherever_they_are_given():
    names = [f"f{number}" for number in range(1001)]
    long = pd.DataFrame({"image_id": names, "finding": names, "label": 1, "score": 0.5})
    wide = pd.DataFrame({"image_id": ["a"], **dict.fromkeys(names, 1)})
    for truth, findings in ((long, ["f1"]), (wide, None), (long.head(1), names)):
        with pytest.raises(InputError, match="1,001 findings, which is past the limit of 1,000"):
            evaluate(truth, {"model": long}, findings=findings)
    with pytest.raises(InputError, match="findings: this is past the limit of 1,000 entries"):
        Policy.parse({"findings": names, "auc_floor": 0.7}, origin="policy.yaml")
