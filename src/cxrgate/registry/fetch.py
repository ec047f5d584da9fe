"""Fetch the bundle behind `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""

import os
import re
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from cxrgate.errors import InputError
from cxrgate.models.manifest import MANIFEST_FILE
from cxrgate.registry.connection import DATABASE, FAILURES, describe, open_client
from cxrgate.registry.ledger import refuse_the_wrong_database
from cxrgate.registry.versions import download_bundle

REFERENCE = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[^/@]+)|/(?P<version>\d+))")


def fetch_version(reference: str, study: Path | None, scratch: Path) -> tuple[ModelVersion, Path]:
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f'"{reference}" names no version. Write models:/NAME@champion.')
    if study:
        refuse_the_wrong_database(parts["name"], study)
    if not (os.environ.get("MLFLOW_TRACKING_URI") or (study and (study / DATABASE).exists())):
        raise InputError(
            f"There is no {DATABASE} here to look up {reference} in.\n"
            "Run this in the study's folder, or set MLFLOW_TRACKING_URI."
            if study
            else f"Give `study`, the folder whose {DATABASE} has {reference}, "
            "or set MLFLOW_TRACKING_URI."
        )
    try:
        client = open_client(parts["name"], study or scratch)
        if parts["alias"]:
            version = client.get_model_version_by_alias(parts["name"], parts["alias"])
        else:
            version = client.get_model_version(parts["name"], parts["version"])
        bundle = download_bundle(client, version, scratch)
    except FAILURES as error:
        raise InputError(
            f"{reference} cannot be fetched: {describe(error)}\n"
            "`cxrgate registry status` shows what the registry holds."
        ) from error
    if bundle is None:
        raise InputError(
            f"{reference} does not hold the {MANIFEST_FILE} and weights that it was registered "
            "with.\nCheck that it is an image model, and that its artifacts are intact."
        )
    return version, bundle
