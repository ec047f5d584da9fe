"""A command replaces only what it wrote itself."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cxrgate.data.receipts import RECEIPTS_FILE, writing_outputs
from cxrgate.errors import InputError
from tests.support import ROOT, cxrgate, write_picture

TABLES = "--truth truth.csv --scores candidate=scores.csv"
# Each command, and one of the files that it writes.
COMMANDS = {
    f"check --policy policy.yaml {TABLES} --out out": "out/dossier.html",
    f"evaluate {TABLES} --out out": "out/curves/roc.csv",
    "ingest films.csv --format table --finding mass --out out": "out/truth.parquet",
    "label reports.csv --out out/labels.csv": "out/labels.csv",
    "label reports.csv --out out/labels.parquet": "out/labels_evidence.csv",
    "leakage cohort --out out/pairs.csv": "out/pairs.csv",
}
LABEL = ("label", "reports.csv", "--out", "labels.csv")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    truth = pd.DataFrame({"image_id": range(200), "patient_id": range(200), "mass": [0, 1] * 100})
    truth.to_csv(folder / "truth.csv", index=False)
    scores = truth.assign(mass=truth["mass"] * 0.45 + truth.index / 400)
    scores.to_csv(folder / "scores.csv", index=False)
    films = truth.head(2).assign(path=["a.png", "b.png"])
    films.to_csv(folder / "films.csv", index=False)
    for name in films["path"]:
        write_picture(folder / name)
    (folder / "policy.yaml").write_text("findings: [mass]\nauc_floor: 0.75\n")
    (folder / "reports.csv").write_text("image_id,text\na,Small left effusion.\n")
    options = ["--format=table", "--finding=mass", "--out", folder / "cohort"]
    cxrgate("ingest", folder / "films.csv", *options)
    return folder


@pytest.fixture(autouse=True)
def _beside_the_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(arguments, message):
    before = contents(".")
    with pytest.raises(InputError, match=message):
        cxrgate(*arguments)
    assert contents(".") == before


@pytest.mark.parametrize(("command", "output"), COMMANDS.items())
def test_a_command_replaces_its_own_output_and_nobody_elses(command, output):
    path, arguments = Path(output), command.split()
    path.parent.mkdir(parents=True)
    path.write_text("A week of work")
    assert_refused(arguments, f"{output} is not known to come from `cxrgate {arguments[0]}`")
    path.unlink()
    cxrgate(*arguments)
    cxrgate(*arguments)
    path.write_bytes(path.read_bytes() + b"A correction")
    assert_refused(arguments, f"{output} has changed since")


def test_a_command_leaves_another_commands_output():
    cxrgate(*LABEL)
    assert_refused(["leakage", "cohort", "--out", "labels.csv"], "not known to come from")


def test_a_failed_run_does_not_block_the_next():
    def write_half():
        with writing_outputs("evaluate", [Path("metrics.csv")]):
            Path("metrics.csv").write_text("half")
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            write_half()


def test_a_damaged_receipt_vouches_for_nothing():
    Path("labels.csv").write_text("A week of work")
    Path(RECEIPTS_FILE).write_bytes(b'["label", "labels.csv"\n3\n\xff\n')
    assert_refused(LABEL, "not known to come from")


@pytest.mark.parametrize("command", COMMANDS)
def test_what_0_2_0_wrote_is_replaced(command):
    name = "label_parquet" if command.endswith(".parquet") else command.split()[0]
    shutil.unpack_archive(ROOT / "tests/stored/outputs_2/outputs.tar.xz", "old", filter="data")
    Path("old", name).rename("out")
    cxrgate(*command.split())
    assert Path("out", RECEIPTS_FILE).exists()


def test_a_partners_earlier_file_is_replaced_and_other_json_is_not():
    sent = Path(shutil.copy(ROOT / "tests/stored/partner_1.json", "sent.json"))
    with writing_outputs("partner", [sent]):
        sent.write_text("{}")
    Path("other.json").write_text(json.dumps({"format_version": 1}, indent=2))
    assert_refused(["partner", "films.csv", "--model=bundle", "--out=other.json"], "not known")


@pytest.mark.parametrize(("old", "new", "later"), [(",1,", ",0,", 60), (",model", ",reader", 0)])
def test_corrected_labels_are_kept_even_without_a_receipt(old, new, later):
    cxrgate(*LABEL)
    Path(RECEIPTS_FILE).unlink()
    labels, written = Path("labels.csv"), Path("labels.csv").stat().st_mtime
    labels.write_text(labels.read_text().replace(old, new))
    os.utime(labels, (written + later, written + later))
    assert_refused(LABEL, "may hold someone's work")
