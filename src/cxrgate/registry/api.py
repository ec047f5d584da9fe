"""`cxrgate.load_model`: open a bundle, from a folder or from the registry."""

from os import PathLike
from pathlib import Path
from typing import Literal

from cxrgate.data.settings import parse_as
from cxrgate.deployment.calls import RegisteredModel
from cxrgate.errors import InputError
from cxrgate.models.bundle import BundledModel, open_bundle
from cxrgate.models.manifest import MANIFEST_FILE

type Device = Literal["auto", "cpu", "cuda"]
type Precision = Literal["auto", "fp32", "bf16"]


def load_model(
    reference: str | PathLike[str],
    *,
    study: str | PathLike[str] | None = None,
    device: Device = "auto",
    precision: Precision | None = None,
    trust_code: bool = False,
) -> BundledModel | RegisteredModel:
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
        and `approved_findings`: those that it may call now, or None for a bare bundle, which makes
        no calls. A registered version goes on asking the registry, so it learns of a rollback.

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
    is_registered = str(reference).startswith("models:")

    def open_folder(bundle: Path) -> BundledModel:
        is_trusted = trust_code and not is_registered
        model = open_bundle(bundle, chosen, study=folder, trust_code=is_trusted)
        return model.at_precision(precision) if precision else model

    if is_registered:
        # Here, so that opening a folder does not wait for MLflow to load.
        from cxrgate.registry.fetch import open_version

        return open_version(str(reference), folder, open_folder)
    if not ((bundle := Path(reference).expanduser()) / MANIFEST_FILE).is_file():
        raise InputError(
            f"{reference}: there is no {MANIFEST_FILE} there.\n"
            "Give a folder such as outputs/bundles/chexdet, or models:/NAME@champion."
        )
    return open_folder(bundle)
