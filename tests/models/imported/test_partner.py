import json
import shutil
from pathlib import Path

import pandas as pd
import pydicom
import pytest

import cxrgate
from cxrgate.data.files import hash_file
from cxrgate.deployment.partner import _details
from cxrgate.errors import InputError
from cxrgate.study.config import StudyConfig
from tests import support
from tests.models.imported.conftest import change_model
from tests.study.conftest import Workspace

PLANTED = "Zq7731"
STORED = Path(__file__).parents[2] / "stored/partner_1.json"


def planted(hospital, folder):
    """Put an identifier in every place that an export has for one."""
    shutil.copytree(hospital, folder)
    labels, boxes = (pd.read_csv(folder / f"{name}.csv") for name in ("labels", "boxes"))
    for row, path in enumerate(labels["path"]):
        film = pydicom.dcmread(folder / path)
        film.PatientName = film.PatientID = film.AccessionNumber = f"{PLANTED}{row}"
        film.Manufacturer = "Acme" if row else PLANTED
        film.save_as(folder / path.replace(".dcm", f"{PLANTED}.dcm"))
        (folder / path).unlink()
    labels["path"] = labels["path"].str.replace(".dcm", f"{PLANTED}.dcm")
    boxes["image_id"] = boxes["image_id"].str.replace(".dcm", f"{PLANTED}.dcm")
    labels["patient_id"] += PLANTED
    labels["comment"] = PLANTED
    labels["ward"] = ["north"] * (len(labels) - 1) + [PLANTED]
    lost = labels[:1].assign(path=f"lost{PLANTED}.dcm")
    copied = labels[5:6].assign(path=f"copy{PLANTED}.dcm")
    shutil.copy(folder / labels["path"][5], folder / f"copy{PLANTED}.dcm")
    pd.concat([labels, lost, copied]).to_csv(folder / "labels.csv", index=False)
    boxes.to_csv(folder / "boxes.csv", index=False)
    return folder


def send(export, out, *bundles, options=()):
    models = [word for bundle in bundles for word in ("--model", bundle)]
    return support.cxrgate("partner", export / "labels.csv", *models, "--out", out, *options)


def add_cohorts(workspace, **cohorts):
    entries = {
        name: {"role": "external", "source": f"data/raw/{name}", "hospital": name} | settings
        for name, settings in cohorts.items()
    }
    workspace.edit_params(lambda params: params["cohorts"].update(entries))


def test_a_partners_file_gives_the_films_figures_and_holds_no_identifier(upgraded, hospital):
    workspace, raw = Workspace(upgraded), upgraded / "data/raw"
    # The first release's bundle needs its backbone's folder, which a partner does not have.
    (upgraded / "outputs/bundles/chexnet/bundle.json").unlink()
    workspace.run_stages("bundle", "bundle")
    export, out = planted(hospital, raw / "direct"), raw / "north/result.json"
    bundles = [workspace.folder / "outputs/bundles" / name for name in ("chexnet", "chexdet")]
    said = send(export, out, *bundles, options=["--boxes", export / "boxes.csv", "--keep", "ward"])
    assert "ward: north, small group" in said
    text = out.read_text()
    assert PLANTED.lower() not in text.lower()
    assert "h-000" not in text
    assert not any(hash_file(film)[:12] in text for film in export.rglob("*.dcm"))

    direct = {"reader": "table", "boxes": {"sheet": "boxes.csv"}}
    add_cohorts(workspace, direct=direct, north={"reader": "partner"})
    workspace.run_stages(last="split")
    workspace.run_stages("predict")
    study = cxrgate.Study(workspace.folder)
    subgroups = pd.read_csv(study.paths.subgroups).query("variable != 'manufacturer'")
    for table in (study.metrics(), study.comparisons(), subgroups):
        by_films, by_file = (
            table[table["cohort"] == name].drop(columns="cohort").reset_index(drop=True)
            for name in ("direct", "north")
        )
        assert len(by_films)
        pd.testing.assert_frame_equal(by_file, by_films, rtol=1e-6)

    dossier = (study.paths.dossiers / "chexdet.html").read_text()
    assert "The partner reports that it ran these checks" in dossier
    caveats = " ".join(study.verdict("chexdet").caveats)
    assert "listed for north, these were left out: 2 that" in caveats

    file = json.loads(text)
    out.write_text(json.dumps(file | {"runs": file["runs"][1:]}))
    workspace.edit_params(lambda params: params["models"].pop("chexnet"))
    with pytest.raises(InputError, match="has changed since it was ingested"):
        workspace.run_stages("predict", "predict")
    workspace.run_stages(last="split")
    workspace.run_stages("predict", "evaluate")
    with pytest.raises(InputError, match=r"other weights .* than those of the champion"):
        workspace.run_stages("promote")


def test_a_file_for_other_weights_is_refused(exported, hospital):
    exported.run_stages(last="bundle")
    folder = exported.folder
    send(hospital, folder / "data/raw/north/result.json", folder / "outputs/bundles/candidate")
    add_cohorts(exported, north={"reader": "partner"})
    change_model(exported, outputs=["effusion", None, "cardiomegaly"])
    with pytest.raises(InputError, match=r"north was made with other weights \(\w{12}\) than"):
        exported.run_stages(last="predict")


def test_an_identifier_cannot_be_kept(stored, hospital, tmp_path):
    bundle = stored / "study/outputs/bundles/chexdet"
    with pytest.raises(InputError, match='--keep: "patient_id" is an identifier'):
        send(hospital, tmp_path / "r.json", bundle, options=["--keep", "Patient ID"])
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize(
    "day", ["2024-03", "1/3/24", "20240301", "1.3.2024", "March 1, 2024", "01-Mar-24"]
)
def test_a_date_cannot_be_kept(day):
    with pytest.raises(InputError, match='"seen" holds dates'):
        _details(pd.DataFrame({"patient_id": ["a"], "seen": [day]}), ["seen"])


@pytest.mark.parametrize("word", ["3.1.10", "Ward 4 Bay 12"])
def test_other_numbers_can_be_kept(word):
    films = pd.DataFrame({"patient_id": list("abcdefghij"), "seen": word})
    assert set(_details(films, ["seen"])["seen"]) == {word}


def test_the_first_version_of_the_file_opens(tmp_path):
    shutil.copy(STORED, tmp_path)
    cohort = cxrgate.ingest(tmp_path, reader="partner", findings=["effusion"])
    assert (len(cohort.images), cohort.has_films) == (6, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["films"].pop(), "films and scores do not match"),
        (lambda file: file["films"][0].update(patient=99), "not of the same films and labels"),
        (lambda file: file.update(format_version=3), "(?s)newer cxrgate.*`cxrgate partner` wrote"),
    ],
)
def test_an_edited_file_is_refused(tmp_path, change, message):
    shutil.copy(STORED, tmp_path)
    change(file := json.loads(STORED.read_text()))
    (tmp_path / "second.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=message):
        cxrgate.ingest(tmp_path, reader="partner", findings=["effusion"])


@pytest.mark.parametrize(
    ("cohort", "model", "message"),
    [
        ({"reader": "partner"}, {}, "the partner at new cannot run it"),
        ({"reader": "table", "films": False}, {}, "cohorts.new has no films, and chexnet needs"),
        ({"reader": "table"}, {"thresholds": {"efusion": 0.5}}, 'Did you mean "effusion"'),
    ],
)
def test_a_model_and_a_cohort_that_cannot_meet_are_refused(cohort, model, message):
    params = support.read_params()
    params["cohorts"]["new"] = {"role": "external", "source": "x"} | cohort
    params["models"]["vendor"] = {"architecture": "scores", "source": "y"} | model
    with pytest.raises(InputError, match=message):
        StudyConfig.parse(params, origin="params.yaml")
