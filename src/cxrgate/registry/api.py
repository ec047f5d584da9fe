"""`cxrgate.load_model`: open a bundle, from a folder or from the registry."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from cxrgate.data.settings import parse_as
from cxrgate.errors import InputError
from cxrgate.models.bundle import BundledModel, open_bundle
from cxrgate.models.manifest import MANIFEST_FILE

log = logging.getLogger(__name__)

type Device = Literal["auto", "cpu", "cuda"]
type Precision = Literal["auto", "fp32", "bf16"]


def load_model(
    reference: str | PathLike[str],
    *,
    study: str | PathLike[str] | None = None,
    device: Device = "auto",
    precision: Precision | None = None,
    trust_code: bool = False,
) -> BundledModel:
    """Open a model that a study has exported. Nothing is unpickled.

    Args:
        reference: A bundle's folder, or a registered version: `models:/NAME@champion` or
            `models:/NAME/3`.
        study: The folder whose mlflow.db has that version, unless MLFLOW_TRACKING_URI is set.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        precision: "fp32", "bf16", or "auto" for bfloat16 where it is native. By default, the one
            that the model was evaluated at. A ready-made model has only its own.
        trust_code: Whether to run the code in the folder of an `architecture: python` bundle.

    Returns:
        A `Model`. It also has its frozen `thresholds`, its `version`, any `notice` on its training,
        and `approved_findings`: those that it passed the gates for, or None for a bare bundle.

    Raises:
        InputError: There is no such model, its weights are not those that it was exported with,
            or it is known only by its scores.

    Examples:
        >>> model = cxrgate.load_model("models:/synthetic-stored@champion", study="study")
        >>> model.findings, model.size, model.approved_findings
        (['cardiomegaly', 'effusion'], 64, ['effusion'])
    """
    parse_as(Precision | None, precision, origin="`precision`")
    chosen = parse_as(Device, device, origin="`device`")
    folder = None if study is None else Path(study).expanduser()
    if str(reference).startswith("models:"):
        model = _registered(str(reference), folder, chosen)
    elif ((bundle := Path(reference).expanduser()) / MANIFEST_FILE).is_file():
        model = open_bundle(bundle, chosen, study=folder, trust_code=trust_code)
    else:
        raise InputError(
            f"{reference}: there is no {MANIFEST_FILE} there.\n"
            "Give a folder such as outputs/bundles/chexdet, or models:/NAME@champion."
        )
    return model.at_precision(precision) if precision else model


def _registered(reference: str, study: Path | None, device: str) -> BundledModel:
    # Here, so that opening a folder does not wait for MLflow to load.
    from cxrgate.registry.fetch import fetch_version
    from cxrgate.registry.versions import ROLLED_BACK

    with TemporaryDirectory() as scratch:
        version, bundle = fetch_version(reference, study, Path(scratch))
        model = open_bundle(bundle, device, study=study)
    approved = version.tags.get("approved_findings", "none")
    if ROLLED_BACK in version.tags:
        log.warning(f"Version {version.version} was rolled back, so it is approved for nothing.")
        approved = "none"
    return replace(
        model,
        version=f"models:/{version.name}/{version.version}",
        approved_findings=[] if approved == "none" else approved.split(", "),
    )
