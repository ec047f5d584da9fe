"""`cxrgate label`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from cxrgate.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from cxrgate.config.cohorts import HedgePolicy


def label(
    reports: Annotated[Path, Argument(help="A sheet with the columns image_id and text.")],
    model: Annotated[Path, Option(help="A labeller's folder.")],
    out: Annotated[Path, Option(help="The truth table, as .csv or .parquet.")],
    hedged: Annotated[
        Literal["unknown", "positive", "negative"] | None,
        Option(help="What a hedged finding is.", show_default="the labeller's own policy"),
    ] = None,
) -> None:
    """Label films from their reports. The words behind each label are written beside the table."""
    from cxrgate.labeller.sources.table import read_texts

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet.")
    if reports.resolve() in (path.resolve() for path in _outputs(out)):
        raise InputError(f"--out {out} would overwrite the reports. Choose another name.")
    write_labels(read_texts(reports), model, out, hedged)


def write_labels(
    texts: "pd.Series[str]", model: Path, out: Path, hedged: "HedgePolicy | None"
) -> None:
    from cxrgate.io.sheets import growing_sheet
    from cxrgate.io.tables import LABEL_OF
    from cxrgate.labeller.labelling import Labelled, evidence_of, label_reports, truth_of
    from cxrgate.labeller.model.bundle import Labeller
    from cxrgate.render.report_page import REPORTS_SHOWN, write_report_page

    labeller = Labeller.load(model)
    manifest, hedged = labeller.manifest, hedged or labeller.manifest.hedged
    _, evidence, page = _outputs(out)
    shown: list[Labelled] = []
    calls: Counter[tuple[str, int | None]] = Counter()
    empty = 0
    with growing_sheet(out) as add_truth, growing_sheet(evidence) as add_evidence:
        for batch in label_reports(labeller, texts, hedged):
            add_truth(truth_of(batch))
            add_evidence(evidence_of(batch))
            shown += batch[: REPORTS_SHOWN - len(shown)]
            calls.update(call for report in batch for call in report.labels.items())
            empty += sum(report.is_empty for report in batch)
    write_report_page(shown, page, total=len(texts), hedged=hedged, notice=manifest.notice)

    print(f"{len(texts):,} reports are model-labelled, in {out}.")
    for name in manifest.thresholds:
        counts = (f"{calls[name, value]:,} {call}" for call, value in LABEL_OF.items())
        print(f"  {name}: {', '.join(counts)}")
    if unlearned := [name for name in manifest.labels if name not in manifest.thresholds]:
        print(f"Never learned, and so unknown: {', '.join(unlearned)}.")
    print(f"A hedged finding is {hedged}.")
    if empty:
        print(f"Reports with no findings to read, and so unknown: {empty:,}.")
    print(f"The words behind each label are in {evidence} and {page}.")
    if manifest.notice:
        print(f"The labeller's training: {manifest.notice}")


def _outputs(truth: Path) -> tuple[Path, Path, Path]:
    return truth, truth.with_name(f"{truth.stem}_evidence.csv"), truth.with_suffix(".html")
