"""`cxrgate.label_reports`: label free text, and write the labels, their evidence and a page."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.inputs import Columns
from cxrgate.data.receipts import writing_outputs
from cxrgate.data.settings import parse_as
from cxrgate.data.sheets import Table, TableSource, file_of, growing_sheet, table_source
from cxrgate.data.tables import BY_MODEL, LABEL_OF
from cxrgate.datasets.settings import HedgePolicy, review_key_of
from cxrgate.errors import InputError, explaining_missing_libraries
from cxrgate.labeller.corpus import read_texts
from cxrgate.labeller.labelling import (
    Gap,
    LabellerTraits,
    TextLabeller,
    evidence_of,
    label_batches,
    truth_of,
)
from cxrgate.labeller.page import GAPS, ReportPage
from cxrgate.labeller.rules import BuiltInLabeller

log = logging.getLogger(__name__)


def label_reports(
    texts: "Table | pd.Series[str] | Mapping[str, str] | Iterable[str]",
    *,
    labeller: str | PathLike[str] | None = None,
    lexicon: str | PathLike[str] | None = None,
    hedged: HedgePolicy | None = None,
    columns: Columns | None = None,
    out: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Label films from their reports. A label is unknown where the report was not understood.

    Args:
        texts: A DataFrame or a sheet's path, with the columns image_id and text. Or a Series or
            mapping of texts by id. Or a list of texts, whose ids are then their places in it.
        labeller: A trained labeller's folder. By default, the built-in labeller, which needs
            no torch and no download.
        lexicon: A YAML file of your own words, to add to the built-in labeller's.
        hedged: What a hedged finding is: "unknown", "positive" or "negative". By default, the
            labeller's own policy, which for the built-in one is "unknown".
        columns: Your headings, as in `{"image_id": "Accession", "text": "Report"}`.
        out: A .csv or .parquet file for the table. The words behind each label are then written
            beside it, as a table and as a page. A file that is there is replaced only if this
            function wrote it and nobody has changed it.

    Returns:
        A row for each report and finding: image_id, finding, label (1, 0 or missing) and
        label_source, which is always "model".

    Raises:
        InputError: There is no such labeller, the lexicon is malformed, an id has two reports,
            or a report is too long.

    Examples:
        >>> texts = {"a": "Small left effusion, no pneumothorax.", "b": "The lungs are clear."}
        >>> truth = cxrgate.label_reports(texts)
        >>> truth.query("finding == 'effusion'")["label"].tolist()
        [1, 0]
    """
    source = _as_table(texts)
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"`out` {path}: the name must end in .csv or .parquet.")
    if path and isinstance(source, Path) and source.resolve() in map(Path.resolve, _outputs(path)):
        raise InputError(f"`out` {path} would overwrite the reports. Choose another name.")
    if path and (review_key_of(path).exists() or (path.stem.endswith("_key") and path.exists())):
        raise InputError(f"`out` {path} belongs to a review's sample. Choose another name.")
    parse_as(HedgePolicy | None, hedged, origin="`hedged`")
    folder, words = (
        None if name is None else Path(name).expanduser() for name in (labeller, lexicon)
    )
    with writing_outputs("label", _outputs(path)) if path else nullcontext():
        reports = read_texts(source, columns=columns)
        return label_texts(reports, open_labeller(folder, words), hedged, path)


def open_labeller(folder: Path | None, lexicon: Path | None) -> TextLabeller:
    if folder is None:
        return BuiltInLabeller(lexicon)
    if lexicon:
        raise InputError("A trained labeller has its own words. Leave out `lexicon` or `labeller`.")
    # Here, so that the built-in labeller loads no torch.
    with explaining_missing_libraries():
        from cxrgate.labeller.bundle import Labeller

    return Labeller.load(folder)


def label_texts(
    texts: "pd.Series[str]", labeller: TextLabeller, hedged: HedgePolicy | None, out: Path | None
) -> pd.DataFrame:
    traits = labeller.traits
    hedged = hedged or traits.hedged
    page, gaps, labels = ReportPage(traits, hedged), Counter[Gap](), []
    with ExitStack() as writing:
        files = zip(_outputs(out)[:2], (truth_of, evidence_of), strict=True) if out else ()
        sheets = [(writing.enter_context(growing_sheet(path)), rows) for path, rows in files]
        for batch in label_batches(labeller, texts, hedged):
            for add, rows_of in sheets:
                add(rows_of(batch))
            page.add(batch if out else ())
            labels.append(np.array([list(report.labels.values()) for report in batch], np.float32))
            gaps.update(report.gap for report in batch if report.gap)
    if out:
        page.write(_outputs(out)[2])

    truth = _truth_table(texts.index, traits.labels, np.concatenate(labels).ravel())
    log.info("\n".join(_summary(truth, traits, hedged, gaps, out)))
    return truth


def _as_table(texts: "Table | pd.Series[str] | Mapping[str, str] | Iterable[str]") -> TableSource:
    if isinstance(texts, str) and " " in texts and not file_of(Path(texts)).suffix[1:].isalpha():
        raise InputError("`texts` is taken for a sheet's path. Put a single report in a list.")
    if not isinstance(texts, pd.DataFrame | str | PathLike):
        pairs = texts.items() if isinstance(texts, pd.Series | Mapping) else enumerate(texts)
        texts = pd.DataFrame(pairs, columns=["image_id", "text"])
    return table_source(texts, "texts")


def _outputs(truth: Path) -> tuple[Path, Path, Path]:
    return truth, truth.with_name(f"{truth.stem}_evidence.csv"), truth.with_suffix(".html")


def _truth_table(ids: pd.Index, findings: list[str], labels: np.ndarray) -> pd.DataFrame:
    """Build the long table of labels. With categories, a million reports take megabytes."""
    cells = pd.MultiIndex.from_product([pd.CategoricalIndex(ids), pd.CategoricalIndex(findings)])
    truth = cells.to_frame(index=False, name=["image_id", "finding"])
    source = pd.Series(BY_MODEL, truth.index, "category")
    return truth.assign(label=pd.array(labels, "Int8"), label_source=source)


def _summary(
    truth: pd.DataFrame, traits: LabellerTraits, hedged: str, gaps: Counter[Gap], out: Path | None
) -> Iterator[str]:
    place = f", in {out}" if out else ""
    yield f"{truth['image_id'].nunique():,} reports are model-labelled{place}."
    for name in traits.known:
        own = truth.loc[truth["finding"] == name, "label"]
        counts = (
            f"{(own.isna() if label is None else own == label).sum():,} {call}"
            for call, label in LABEL_OF.items()
        )
        yield f"  {name}: {', '.join(counts)}"
    if unlearned := [name for name in traits.labels if name not in traits.known]:
        yield f"Never learned, and so unknown: {', '.join(unlearned)}."
    yield f"A hedged finding is {hedged}."
    for gap, count in gaps.items():
        yield f"Reports with unmentioned findings left unknown ({GAPS[gap]}): {count:,}."
    if out:
        yield "The words behind each label are in {} and {}.".format(*_outputs(out)[1:])
    if traits.notice:
        yield traits.notice
