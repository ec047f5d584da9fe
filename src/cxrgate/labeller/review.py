"""Check a labeller against a person: draw a stratified sample of reports, and score it."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cxrgate.data.files import Record, hash_text
from cxrgate.data.findings import DEFAULT_FINDINGS, canonical_names
from cxrgate.data.sheets import list_values, read_sheet, write_sheet
from cxrgate.data.tables import KEY
from cxrgate.data.weights import weights_of_read
from cxrgate.datasets.settings import HedgePolicy, review_key_of
from cxrgate.errors import InputError, suggest
from cxrgate.labeller.labelling import Labelled, TextLabeller, label_batches
from cxrgate.sampling.design import FEWEST_IN_A_STRATUM, allocate, draw
from cxrgate.sampling.sheets import CODE, coded_rows
from cxrgate.stats.estimates import TAIL, BoolArray, FloatArray

ACCURACY_FILE = "accuracy.json"
DESIGN = ["image_id", "stratum", "stratum_size"]
DRAWS = 20_000
JEFFREYS = 0.5

log = logging.getLogger(__name__)

REST = "nothing found"
# Findings that the labeller missed lie mostly among the reports in which it found none.
REST_SHARE = 0.3


class WeightedShare(BaseModel, frozen=True):
    estimate: float
    ci_low: float
    ci_high: float

    def __str__(self) -> str:
        return f"{self.estimate:.2f} ({self.ci_low:.2f}, {self.ci_high:.2f})"


class FindingAccuracy(BaseModel, frozen=True):
    read: int
    positives: int
    precision: WeightedShare | None = None
    recall: WeightedShare | None = None
    reason: str = ""


class LabelAccuracy(Record):
    """Counts and shares only, so that it can be published."""

    format_version: Literal[1] = 1
    reports: int
    sampled: int
    findings: dict[str, FindingAccuracy]
    relabelled: int = 0
    """Sampled reports whose labels have changed since the sample was drawn."""


def score_sample(sheet: Path, truth: pd.DataFrame | None = None) -> LabelAccuracy:
    """Score the labels in the sample's key, or those of `truth`, which has the same reports."""
    design, calls = _read_key(sheet)
    answers = _read_answers(sheet, calls, design.get(CODE))
    reports = int(design.groupby("stratum")["stratum_size"].first().sum())
    relabelled = 0
    if truth is not None:
        drawn, calls = calls, _calls_in(truth, calls, reports, sheet)
        relabelled = int((calls.fillna(-1) != drawn.fillna(-1)).any(axis="columns").sum())
    findings = {str(name): _accuracy_of(design, calls[name], answers[name]) for name in calls}
    read = answers.notna().any(axis="columns").sum()
    return LabelAccuracy(reports=reports, sampled=read, findings=findings, relabelled=relabelled)


def text_checksum(text: str) -> str:
    """Hash a report's letters and digits, which survive any spreadsheet and encoding."""
    plain = re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFC", text))
    return hash_text(plain[:500].lower())[:4]


def precision_and_recall(
    is_called: BoolArray, is_true: BoolArray, weights: FloatArray
) -> tuple[WeightedShare | None, WeightedShare | None]:
    """Estimate both from the weighted shares of true reports among the called and the uncalled.

    Each share has a Jeffreys posterior on Kish's (1965) effective sample size. A bootstrap would
    take a sample without a miss for proof that there is none, however few reports it had.
    """
    random = np.random.default_rng(0)

    def true_reports(group: BoolArray) -> FloatArray:
        """Give their estimated number, and then draws of it."""
        if not group.any():
            return np.zeros(1 + DRAWS)
        own = weights[group]
        share, count = own[is_true[group]].sum() / own.sum(), own.sum() ** 2 / (own**2).sum()
        draws = random.beta(count * share + JEFFREYS, count * (1 - share) + JEFFREYS, DRAWS)
        return own.sum() * np.append(share, draws)

    found, missed = true_reports(is_called), true_reports(~is_called)
    return (
        _interval(found / weights[is_called].sum()) if is_called.any() else None,
        _interval(found / (found + missed)) if is_true.any() else None,
    )


def _interval(values: FloatArray) -> WeightedShare:
    low, high = np.quantile(values[1:], [TAIL, 1 - TAIL])
    estimate = values[0]
    return WeightedShare(estimate=estimate, ci_low=min(low, estimate), ci_high=max(high, estimate))


def _accuracy_of(design: pd.DataFrame, calls: pd.Series, answers: pd.Series) -> FindingAccuracy:
    read = design[answers.notna()]
    is_true = answers[read.index].to_numpy(bool)
    counted = FindingAccuracy(read=len(read), positives=is_true.sum())
    if 0 < len(read) < len(design) and is_true.all():
        # Blanks that were meant as 0 would give a precision of 1.
        return counted.model_copy(update={"reason": "only 1s: write 0 where it is absent"})
    if unread := design["stratum"].nunique() - read["stratum"].nunique():
        return counted.model_copy(update={"reason": f"strata with no report read: {unread}"})
    drawn = design.groupby("stratum")["stratum"].transform("size")
    weighted = design.assign(weight=design["stratum_size"] / drawn)
    weights = weights_of_read(weighted, answers.notna().to_numpy(), "an answer")
    # A label that is left unknown is a finding that was not found.
    is_called = calls[read.index].fillna(0).to_numpy(bool)
    precision, recall = precision_and_recall(is_called, is_true, weights)
    lacking = {"none labelled positive": precision, "none read as positive": recall}
    reason = ", ".join(why for why, share in lacking.items() if share is None)
    return counted.model_copy(update={"precision": precision, "recall": recall, "reason": reason})


def _read_key(sheet: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not (path := review_key_of(sheet)).is_file():
        raise InputError(
            f"{sheet} has no {path.name} beside it, and cannot be weighted without it.\n"
            "Put the key that `cxrgate review draw` wrote there, under that name."
        )
    key = read_sheet(path, required=DESIGN)
    ids = pd.Index(key.names("image_id"))
    design = pd.DataFrame({"stratum": key.names("stratum"), "stratum_size": key.numbers(DESIGN[2])})
    if CODE in key.cells:
        design[CODE] = key.names(CODE)
    calls = key.each(key.cells.columns.drop([*DESIGN, CODE], errors="ignore"), key.labels)
    return design.set_axis(ids), calls.set_axis(ids)


def _read_answers(path: Path, calls: pd.DataFrame, codes: "pd.Series[str] | None") -> pd.DataFrame:
    column, drawn = ("image_id", calls.index) if codes is None else (CODE, pd.Index(codes))
    sheet = read_sheet(path, required=[column, *calls.columns])
    names = coded_rows(sheet, drawn, column)
    if codes is not None and "text" in sheet.cells:
        sheet.refuse(
            names.str.replace("^.*-", "", regex=True) != sheet.text("text").map(text_checksum),
            CODE,
            "was drawn with another text",
            "If some columns were sorted without the rest, undo that. If the text was only "
            "edited, delete its column.",
        )
    answers = sheet.each(calls.columns, sheet.labels).set_axis(pd.Index(names))
    if answers.isna().all(axis=None):
        raise InputError(f"{path} has not been filled in. Write 1 or 0 under each finding.")
    return answers.reindex(drawn).set_axis(calls.index)


def _calls_in(truth: pd.DataFrame, drawn: pd.DataFrame, reports: int, sheet: Path) -> pd.DataFrame:
    own = truth[truth["image_id"].isin(drawn.index)].astype(dict.fromkeys(KEY, "str"))
    calls = own.pivot(index="image_id", columns="finding", values="label")
    remedy = "Draw a sample of these reports with this labeller, or remove `review`."
    if (total := truth["image_id"].nunique()) != reports or len(calls) != len(drawn):
        raise InputError(
            f"{sheet} is a sample of {reports:,} reports, which are not this cohort's {total:,}.\n"
            + remedy
        )
    if len(lacking := drawn.columns.difference(calls.columns)):
        names = list_values(lacking.to_series())
        raise InputError(f"{sheet} checks {names}, which the labeller does not give.\n{remedy}")
    return calls.loc[drawn.index, drawn.columns]


def draw_sample(
    texts: "pd.Series[str]",
    labeller: TextLabeller,
    out: Path,
    *,
    size: int,
    findings: Sequence[str] | None = None,
    hedged: HedgePolicy | None = None,
    seed: int = 0,
) -> None:
    """Write a sheet to fill in, and a key with the labeller's answers, which the sheet hides."""
    known, key_path = labeller.traits.known, review_key_of(out)
    findings = (
        canonical_names(findings) or [name for name in DEFAULT_FINDINGS if name in known] or known
    )
    for name in sorted(set(findings) - set(known)):
        raise InputError(f'The labeller does not give "{name}". {suggest(name, known)}')

    calls, groups = [], []
    for batch in label_batches(labeller, texts, hedged):
        calls.append(
            np.array([[report.labels[name] for name in findings] for report in batch], "f4")
        )
        groups += [_groups_of(report, findings) for report in batch]
    strata = pd.Series(rarest_groups(groups), texts.index, dtype="str")
    sizes = strata.value_counts().sort_index()
    # Shuffled, so that a report's place gives nothing away, and half a sheet is a sample too.
    order = draw(strata, reads_of(sizes, size), np.arange(len(strata)), np.random.default_rng(seed))

    key = pd.DataFrame(np.concatenate(calls)[order], columns=findings).astype("Int8")
    own = strata.iloc[order]
    ids = pd.array(own.index.tolist(), dtype="str")
    codes = [f"r{row}-{text_checksum(text)}" for row, text in enumerate(texts.iloc[order], start=1)]
    named = {CODE: codes, "image_id": ids}
    design = named | {"stratum": own.array, "stratum_size": own.map(sizes).array}
    write_sheet(pd.concat([pd.DataFrame(design), key], axis="columns"), key_path)
    sheet = pd.DataFrame(named | {"text": texts.iloc[order].array})
    # Without a byte-order mark, Excel on Windows garbles accents.
    write_sheet(sheet.reindex(columns=[*sheet, *findings]), out, encoding="utf-8-sig")
    log.info(
        f"{len(order):,} of {len(texts):,} reports are in {out}, drawn from {len(sizes)} strata.\n"
        "Under each finding, write 1 if the report states it and 0 if not. An empty cell is unread."
        f"\nKeep {key_path} beside it, unseen. Then run `cxrgate review score {out}`."
    )


def rarest_groups(groups: Sequence[Sequence[str]]) -> list[str]:
    """Put each report in one stratum: the rarest of the groups that it belongs to.

    >>> rarest_groups([["effusion"], ["effusion", "mass"], []])
    ['effusion', 'mass', 'nothing found']
    """
    counts = Counter(name for own in groups for name in own)
    return [min(own, key=lambda name: (counts[name], name), default=REST) for own in groups]


def reads_of(sizes: "pd.Series[int]", size: int) -> "pd.Series[int]":
    """Share a sample equally among the strata, but for a fixed share of the rest.

    >>> reads_of(pd.Series({"mass": 3, "effusion": 400, "nothing found": 9000}), 50).tolist()
    [3, 32, 15]
    """
    least = sizes.clip(upper=FEWEST_IN_A_STRATUM)
    if size < least.sum():
        raise InputError(
            f"`size` {size} is too few for {len(sizes)} strata. "
            f"Raise it to {least.sum()} at least, or name fewer findings."
        )
    if REST in sizes:
        room = least[REST] + size - least.sum()
        least[REST] = min(sizes[REST], room, max(least[REST], round(REST_SHARE * size)))
    return allocate(sizes, pd.Series(sizes.index != REST, sizes.index, dtype=float), size, least)


def _groups_of(report: Labelled, findings: Sequence[str]) -> tuple[str, ...]:
    doubtful = report.doubtful
    groups = tuple(
        f"{name} in doubt" if name in doubtful else name
        for name in findings
        if name in doubtful or report.labels[name]
    )
    return groups or (("nothing to read",) if report.gap else ())
