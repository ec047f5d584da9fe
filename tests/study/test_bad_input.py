"""Each fault stops a study with one message, before any training."""

import re
import shutil

import pytest

from cxrgate.errors import InputError


def mistype(workspace, export):
    workspace.edit_params(lambda params: params["models"]["chexdet"]["recipe"].update(epoch=2))


def balance_by_no_column(workspace, export):
    repair = {"repair": {"balance": ["veiw"]}}
    workspace.edit_params(lambda params: params["models"]["chexdet"]["recipe"].update(repair))


def empty_the_labels(workspace, export):
    (export / "labels.csv").write_text("path,patient_id,effusion\n")


def lose_a_film(workspace, export):
    (export / "films/h-00007-0.dcm").unlink()
    workspace.edit_params(lambda params: params["cohorts"]["mine"].update(max_rejected_share=0))


def stretch_a_box(workspace, export):
    header, first, *_ = (export / "boxes.csv").read_text().splitlines()
    (export / "boxes.csv").write_text(f"{header}\n{first.rsplit(',', 1)[0]},9000\n")


def lose_the_folder(workspace, export):
    shutil.rmtree(export)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (mistype, 'models.chexdet.recipe: "epoch" is not a setting. Did you mean "epochs"?'),
        (balance_by_no_column, "chexdet.recipe.repair.balance: the training films have no column"),
        (empty_the_labels, "labels.csv has a header but no rows"),
        (lose_a_film, "h-00007-0.dcm: no such file"),
        (stretch_a_box, "lies outside its film of 240 x 256 pixels"),
        (lose_the_folder, "cohorts.mine.source: there is no folder data/raw/mine"),
    ],
)
def test_a_fault_gets_one_message_before_any_training(fresh, hospital, fault, message):
    export = shutil.copytree(hospital, fresh.folder / "data/raw/mine")
    entry = {"role": "internal", "reader": "table", "source": "data/raw/mine"}
    cohorts = {"mine": entry | {"boxes": {"sheet": "boxes.csv"}}}
    fresh.edit_params(lambda params: params.update(phantoms={}, cohorts=cohorts))
    fault(fresh, export)

    with pytest.raises(InputError, match=re.escape(message)):
        fresh.run_stages(last="audit_data")


@pytest.mark.processes
def test_dvc_shows_a_fault_once_and_goes_no_further(fresh):
    mistype(fresh, None)
    log = fresh.run("dvc repro", check=False)
    assert log.count('"epoch" is not a setting') == 1, log
    assert "Traceback" not in log
    assert "stage bundle" not in log


@pytest.mark.processes
@pytest.mark.parametrize("pipeline", ["nih", "openi"])
def test_a_pipeline_without_its_download_says_where_to_put_it(fresh, pipeline):
    log = fresh.run(f"cd pipelines/{pipeline} && dvc repro", check=False)
    assert f"../../data/raw/{pipeline}" in log
    assert "Traceback" not in log
