"""`cxrgate predict`."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.models.bundle import Bundle

TABLES = [f"{name}.{kind}" for name in ("scores", "detections") for kind in ("parquet", "csv")]
REJECTED, OVERLAYS = "rejected.csv", "overlays"


@dataclass(frozen=True)
class _Model:
    bundle: "Bundle"
    version: str
    standing: str


def predict(
    paths: Annotated[list[Path], Argument(help="Films, or folders of them.")],
    model: Annotated[str, Option(help="A bundle's folder, or models:/NAME@champion.")],
    out: Annotated[Path, Option(help="The folder for the tables.")],
    overlays: Annotated[bool, Option("--overlays", help="Draw each film with its marks.")] = False,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to run.")] = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "bf16"] | None,
        Option(help="auto is bf16 where it is native.", show_default="as it was evaluated"),
    ] = None,
) -> None:
    """Score new films. One that cannot be scored is listed with its reason, and the rest go on."""
    import pandas as pd

    from cxrgate.inference.new_films import Scorer, find_films, with_decisions
    from cxrgate.inference.predict import Output
    from cxrgate.io.sheets import write_sheet
    from cxrgate.io.tables import save_table
    from cxrgate.runtime.hardware import choose_device, choose_precision

    files, opened = find_films(paths, apart_from=out / OVERLAYS), _open(model)
    network, manifest = opened.bundle.network.to(choose_device(device)), opened.bundle.manifest
    if precision:
        chosen = {"prediction_precision": choose_precision(precision, network.device)}
        network.config = network.config.model_copy(update=chosen)
    # A folder never mixes two runs' results.
    for stale in (*map(out.joinpath, TABLES), *out.glob(f"{OVERLAYS}/{'[0-9]' * 6}_*.png")):
        stale.unlink(missing_ok=True)

    scorer, outputs, scored = Scorer(opened.bundle), [], 0
    for images, output in scorer.score(files):
        if overlays:
            from cxrgate.render.figures.overlays import draw_overlays

            draw_overlays(images, files, output, manifest, out / OVERLAYS, first=scored + 1)
        outputs.append(replace(output, heat_maps=None))
        scored += len(images)

    rejected = [(name, fault.reason, fault.detail) for name, fault in scorer.faults.items()]
    write_sheet(
        pd.DataFrame(rejected, None, ["image_id", "reason", "detail"], "str"), out / REJECTED
    )
    reasons = Counter(fault.reason for fault in scorer.faults.values())
    refused = f"{', '.join(f'{n:,} {why}' for why, n in reasons.items())}; see {out / REJECTED}"
    if not outputs:
        raise InputError(f"No film could be scored ({refused}).\nGive frontal chest films.")

    whole = Output.joined(outputs).predictions
    tables = {
        "scores": with_decisions(whole.scores, manifest.thresholds),
        "detections": whole.detections,
    }
    for name, table in tables.items():
        if table is not None:
            stamped = table.assign(model_version=opened.version)
            save_table(stamped, out / f"{name}.parquet")
            write_sheet(stamped, out / f"{name}.csv")
    print(f"{scored:,} films scored by {opened.version}, in {out}.", opened.standing)
    if rejected:
        print(f"{len(rejected):,} got no score: {refused}.")
    if manifest.notice:
        print(f"The model's training: {manifest.notice}")


def _open(reference: str) -> _Model:
    from cxrgate.models.bundle import Bundle
    from cxrgate.models.manifest import MANIFEST_FILE, bundle_hash

    if reference.startswith("models:"):
        from cxrgate.registry.fetch import fetch_version

        with TemporaryDirectory() as scratch:
            version, folder = fetch_version(reference, Path(scratch))
            findings = version.tags.get("approved_findings", "none")
            approved = f"Findings that it passed the gates for: {findings}."
            return _Model(
                Bundle.load(folder), f"models:/{version.name}/{version.version}", approved
            )
    if not ((folder := Path(reference).expanduser()) / MANIFEST_FILE).is_file():
        raise InputError(
            f"--model {reference}: there is no {MANIFEST_FILE} there.\n"
            "Give a folder such as outputs/bundles/chexdet, or models:/NAME@champion."
        )
    ungated = "A bundle alone does not show that it passed the gates."
    return _Model(Bundle.load(folder), f"bundle {bundle_hash(folder)[:12]}", ungated)
