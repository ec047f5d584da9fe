"""The manifests that each release wrote. Never regenerate these."""

import json
from pathlib import Path

import pytest

from cxrgate.data.files import hash_file
from cxrgate.errors import InputError
from cxrgate.migrations.bundle import drop_retired_model_keys, migrate_manifest
from cxrgate.models.config import ModelConfig
from cxrgate.models.manifest import Manifest
from cxrgate.training.records import TrainingRecord
from tests.support import tiny_model

STORED = Path(__file__).parent
TRAINED = ["version_1/chexnet", "version_1/chexdet", "version_2/bundle", "bundle_3/trained"]
IMPORTED = ["ready_made_1/bundle", "bundle_3/imported"]


@pytest.mark.parametrize("name", TRAINED + IMPORTED)
def test_a_manifest_keeps_its_bytes_until_it_is_changed(name, tmp_path):
    path, again = STORED / f"{name}.json", tmp_path / "bundle.json"
    manifest = Manifest.load(path)
    manifest.save(again)
    assert manifest.sha256 == hash_file(path) == hash_file(again)

    manifest.model_copy(update={"notice": "Changed"}).save(again)
    assert json.loads(again.read_text())["format_version"] == 3
    assert Manifest.load(again).model_dump() == manifest.model_dump() | {"notice": "Changed"}


@pytest.mark.parametrize("name", TRAINED + IMPORTED)
def test_migration_leaves_its_input_alone_and_can_be_repeated(name):
    text = (STORED / f"{name}.json").read_text()
    migrated = migrate_manifest(given := json.loads(text))
    assert given == json.loads(text)
    assert migrate_manifest(migrated) == migrated


@pytest.mark.parametrize(
    ("name", "is_trained", "size", "trained_on"),
    [
        ("version_1/chexnet", True, 64, ["a"]),
        ("version_2/bundle", True, 96, ["hospital_a"]),
        ("bundle_3/trained", True, 64, ["home"]),
        ("ready_made_1/bundle", False, None, ["mimic"]),
    ],
)
def test_a_manifest_says_what_its_model_is(name, is_trained, size, trained_on):
    manifest = Manifest.load(STORED / f"{name}.json")
    assert manifest.is_trained == manifest.can_run == manifest.can_be_served == is_trained
    assert (manifest.size, manifest.trained_on) == (size, trained_on)


@pytest.mark.parametrize(
    ("damage", "field"),
    [
        (lambda manifest: manifest.pop("seed"), "training.seed"),
        (lambda manifest: manifest.pop("network"), "settings"),
        (lambda manifest: manifest.update(format_version=4), "format_version"),
    ],
)
def test_a_damaged_or_newer_manifest_is_refused(damage, field, tmp_path):
    damage(manifest := json.loads((STORED / "version_2/bundle.json").read_text()))
    (tmp_path / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged or comes from a newer cxrgate") as raised:
        Manifest.load(tmp_path / "bundle.json")
    assert field in str(raised.value)


def test_a_classifiers_training_record_opens_without_the_detectors_keys(tmp_path):
    record = json.loads((STORED / "version_1/training.json").read_text())
    record["lineage"]["config"]["architecture"] = "chexnet"
    (tmp_path / "training.json").write_text(json.dumps(record))
    settings = TrainingRecord.load(tmp_path / "training.json").lineage.config.model_dump()
    assert (settings["size"], "proposals" in settings) == (64, False)


def test_a_classifiers_entry_loses_the_detectors_keys_and_a_detectors_keeps_them():
    entry = tiny_model("chexnet").model_dump() | {"proposals": 9, "engine": "torchvision"}
    entry["recipe"]["freeze_stem"] = False
    assert drop_retired_model_keys(entry) == ["engine", "proposals", "recipe.freeze_stem"]
    assert ModelConfig.parse(entry, origin="m") == tiny_model("chexnet")
    assert drop_retired_model_keys(tiny_model("chexdet").model_dump()) == []


def test_an_earlier_repair_loses_its_consistency_and_its_model_reads_films_as_they_are():
    stored = json.loads((Path(__file__).parent / "version_2/bundle.json").read_text())
    stored["recipe"]["repair"] |= {"nuisances": True, "consistency": 0.1}
    manifest = Manifest.model_validate(stored)
    assert (manifest.training.recipe.repair.nuisances, manifest.settings.cleaned_of) == (True, [])
    assert drop_retired_model_keys(stored) == ["recipe.repair.consistency"]
