"""`cxrgate upgrade`: bring a study of an earlier release to today's graph, with its trained models.

The lock file goes last, since it marks the study as an earlier one. So a run that was cut off can
be repeated.
"""

import logging
import shutil
import subprocess
import sys
from collections.abc import Mapping
from io import StringIO
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent

from cxrgate.data.files import replacing
from cxrgate.data.settings import read_settings
from cxrgate.errors import InputError
from cxrgate.migrations import study as earlier
from cxrgate.models.manifest import MANIFEST_FILE, bundle_hash
from cxrgate.study.fingerprints import (
    LABELLER_INPUTS,
    Provenance,
    provenance_of,
    training_folder,
    write_fingerprints,
)
from cxrgate.study.freshness import (
    is_current_calibration,
    is_current_development,
    is_exported_as_set,
)
from cxrgate.study.loading import LabellerFolder, StudyFolder, cohort_id, load_manifest
from cxrgate.study.paths import GRAPH, LOCK, PARAMS, PROVENANCE_FILE
from cxrgate.study.template import TEMPLATE
from cxrgate.training.records import RECORD_FILE, TrainingRecord

log = logging.getLogger(__name__)

BEFORE = "before-upgrade"


def upgrade(folder: Path) -> None:
    """Upgrade a study of films or of a report labeller. One that is up to date is left alone."""
    if not earlier.needs_upgrade(folder):
        log.info("The study is up to date.")
        return
    params = read_settings(folder / PARAMS)
    lock = YAML(typ="safe").load(folder / LOCK) if (folder / LOCK).is_file() else {}
    stages = (lock or {}).get("stages", {})
    ran = {name: _has_the_same_params(entry, params) for name, entry in stages.items()}
    if "encoder" in params:
        _upgrade_labeller(LabellerFolder(folder), ran)
    else:
        _upgrade_study(StudyFolder(folder), ran)
        log.info("The next run judges the champion by today's defaults, which are stricter.")
    log.info("Run `dvc repro`, and then commit the study to git.")


def _has_the_same_params(locked: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
    """Tell whether params.yaml still has the values with which DVC last ran a stage."""

    def value_of(key: str) -> Any:
        value: Any = params
        for part in key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return value

    return all(
        value_of(key) == old for key, old in locked.get("params", {}).get(PARAMS, {}).items()
    )


def _upgrade_study(study: StudyFolder, ran: Mapping[str, bool]) -> None:
    """`ran` has each stage in the lock file, and whether it ran with today's params."""
    folder, paths = study.folder, study.paths
    models = [
        name
        for name in study.config.models
        if f"train@{name}" in ran and Provenance.of(paths.bundles / name) is None
    ]
    for name in models:
        needed = [paths.development, *([paths.bundles / name] if f"seal@{name}" in ran else [])]
        # An upgrade that was cut off may have moved the trainings aside.
        if not (paths.outputs / BEFORE).exists():
            needed.append(folder / earlier.TRAINING / name)
        for path in needed:
            _refuse_unless_fetched(folder, path)
    if (paths.development / "images.parquet").is_file():
        _record_former_ids(study)
    for name in models:
        _keep_model(study, name, ran)

    _drop_retired_keys(paths.params)
    _replace_graph(folder, "graph")
    _retire_outputs(folder)
    if (folder / LOCK).is_file():
        _keep_a_copy(folder / LOCK)
        (folder / LOCK).unlink()
    for name, cohort in study.config.cohorts.items():
        if not cohort.private and name not in study.config.synthetic_cohorts:
            log.warning(
                f"Warning: cohorts.{name} has `private: false`, as the demonstration had, so its "
                "films are drawn in dossiers and MLflow. Remove that line unless they are public."
            )


def _refuse_unless_fetched(folder: Path, path: Path) -> None:
    if not path.exists():
        raise InputError(
            f"{LOCK} lists {path.relative_to(folder)}, which is not here, so the trained models "
            f"could not be kept.\nFetch it with `dvc pull`. To train afresh, delete {LOCK}."
        )


def _record_former_ids(study: StudyFolder) -> None:
    """Note the hashes that bundles cite, before the next run writes the same tables anew."""
    folders, calibration = [study.paths.development], study.folder / earlier.CALIBRATION
    if (calibration / "images.parquet").is_file():
        shutil.copytree(
            calibration, study.paths.calibration, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        folders.append(calibration)
    text = earlier.with_former_ids(study.folder, {own: cohort_id(own) for own in folders})
    _write(study.folder / earlier.FORMER_IDS, text)


def _keep_model(study: StudyFolder, name: str, ran: Mapping[str, bool]) -> None:
    """Record a bundle as today's code's own, as far as it follows from today's params and films."""
    bundle, trained = study.paths.bundles / name, study.folder / earlier.TRAINING / name
    is_trained = study.config.models[name].is_trained
    cited = None
    if is_trained and (trained / RECORD_FILE).is_file():
        cited = TrainingRecord.load(trained / RECORD_FILE).lineage.development_sha256
    elif not is_trained and (bundle / MANIFEST_FILE).is_file():
        cited = load_manifest(study, name).development_sha256
    if not (ran[f"train@{name}"] and cited and is_current_development(study, cited)):
        step = "trained" if is_trained else "exported"
        log.warning(f"Warning: {name} was out of date before the upgrade, so it is {step} again.")
        return
    if is_trained:
        kept = training_folder(study, name)
        shutil.copytree(trained, kept, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if _is_exported_from(study, name, trained) and ran.get(f"seal@{name}"):
        if is_trained:
            shutil.copyfile(trained / RECORD_FILE, bundle / RECORD_FILE)
        provenance = provenance_of(study, name).model_copy(update={"bundle": bundle_hash(bundle)})
        provenance.save(bundle / PROVENANCE_FILE)
        log.info(f"{name} keeps its bundle.")
    elif is_trained:
        log.info(f"{name} keeps its weights, and is exported again with today's settings.")


def _is_exported_from(study: StudyFolder, name: str, trained: Path) -> bool:
    if not (study.paths.bundles / name / MANIFEST_FILE).is_file():
        return False
    manifest = load_manifest(study, name)
    if manifest.is_trained and (
        manifest.weights_sha256 != TrainingRecord.load(trained / RECORD_FILE).weights_sha256
    ):
        return False
    is_calibrated = is_current_calibration(study, manifest.calibration_sha256)
    return is_calibrated and is_exported_as_set(study, name)


def _drop_retired_keys(path: Path) -> None:
    """Rewrite params.yaml only if it has such a key, with its comments and its indentation."""
    text = path.read_text(encoding="utf-8")
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, sys.maxsize
    _, indent, offset = load_yaml_guess_indent(text)
    yaml.indent(mapping=2, sequence=indent or 2, offset=offset or 0)
    params = yaml.load(text)
    if dropped := earlier.drop_retired_keys(params):
        yaml.dump(params, rewritten := StringIO())
        _keep_a_copy(path)
        _write(path, rewritten.getvalue())
        log.info(f"Removed from {PARAMS}, since they no longer exist: {', '.join(dropped)}.")


def _replace_graph(folder: Path, template: str) -> None:
    if not earlier.is_earlier_graph(path := folder / GRAPH):
        return
    stages = read_settings(path).get("stages", {})
    copy = _keep_a_copy(path)
    _write(path, (TEMPLATE / template).read_text(encoding="utf-8"))
    if own := [name for name, entry in stages.items() if "cxrgate stage" not in str(entry)]:
        log.warning(f"Warning: copy your own stages back from {copy.name}: {', '.join(own)}.")


def _retire_outputs(folder: Path) -> None:
    """Move aside what today's graph does not make. No run would bring it up to date."""
    placeholders = [path for pattern in earlier.PLACEHOLDERS for path in folder.glob(pattern)]
    for path in placeholders:
        path.unlink()
    for path in filter(Path.exists, map(folder.joinpath, earlier.RETIRED_OUTPUTS)):
        (aside := folder / "outputs" / BEFORE).mkdir(exist_ok=True)
        path.rename(_unused(aside / path.name))
    for path in folder.glob(f"outputs/{BEFORE}/**/none"):
        path.unlink()


def _upgrade_labeller(study: LabellerFolder, ran: Mapping[str, bool]) -> None:
    """Have DVC accept the trained labeller, with the very split that it was trained on."""
    folder, paths = study.folder, study.paths
    outputs = {"split": paths.test, "pretrain": paths.encoder, "train": paths.labeller}
    kept = list(takewhile(ran.get, outputs))
    for stage in kept:
        _refuse_unless_fetched(folder, outputs[stage])
    _replace_graph(folder, "labeller_graph")
    _retire_outputs(folder)
    if not (folder / LOCK).is_file():
        return
    write_fingerprints(study, LABELLER_INPUTS)
    _keep_a_copy(folder / LOCK)
    commit = [sys.executable, "-m", "dvc", "commit", "--force", *kept, "configure"]
    done = subprocess.run(commit, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            f"DVC could not record the labeller: {done.stderr.strip()}\n"
            "Mend that, and run `cxrgate upgrade` again."
        )
    if "train" in kept:
        log.info("The labeller keeps its weights.")
    else:
        log.warning("Warning: the labeller was out of date before the upgrade, so it is trained.")


def _keep_a_copy(path: Path) -> Path:
    copy = path.with_name(f"{path.name}.{BEFORE}")
    if not (copy.is_file() and copy.read_bytes() == path.read_bytes()):
        shutil.copyfile(path, copy := _unused(copy))
        log.info(f"The earlier {path.name} is kept as {copy.name}.")
    return copy


def _unused(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}-{number}") for number in count(2))
    return next(own for own in chain([path], numbered) if not own.exists())


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
