"""Draw a stratified sample of reports, as a sheet to fill in and a key to weigh it by."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.config.cohorts import HedgePolicy, review_key_of
from cxrgate.errors import InputError, suggest
from cxrgate.findings import DEFAULT_FINDINGS, canonical_names
from cxrgate.io.sheets import write_sheet
from cxrgate.labeller.labelling import Labelled, TextLabeller, label_batches
from cxrgate.labeller.review.accuracy import CODE, mark_of

log = logging.getLogger(__name__)

REST = "nothing found"
# Findings that the labeller missed lie mostly among the reports in which it found none.
REST_SHARE = 0.3
FEWEST_IN_A_STRATUM = 2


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
    """The sheet shows none of the labeller's answers, which would sway the person. The key does."""
    known, key_path = labeller.traits.known, review_key_of(out)
    findings = (
        canonical_names(findings) or [one for one in DEFAULT_FINDINGS if one in known] or known
    )
    for name in sorted(set(findings) - set(known)):
        raise InputError(f'The labeller does not give "{name}". {suggest(name, known)}')
    if out.suffix.lower() != ".csv":
        raise InputError(f"`out` {out}: the name must end in .csv.")
    for path in filter(Path.exists, (out, key_path)):
        raise InputError(f"{path} exists, and may hold someone's work. Choose another `out`.")

    calls, groups = [], []
    for batch in label_batches(labeller, texts, hedged):
        calls.append(np.array([[one.labels[name] for name in findings] for one in batch], "f4"))
        groups += [_groups_of(report, findings) for report in batch]
    strata = pd.Series(rarest_groups(groups), texts.index, dtype="str")
    sizes = strata.value_counts().sort_index()
    drawn = allocate(sizes, size)
    random = np.random.default_rng(seed)
    rows = [
        random.choice(np.flatnonzero(strata == name), drawn[name], False) for name in drawn.index
    ]
    # Shuffled, so that a report's place gives nothing away, and half a sheet is a sample too.
    order = random.permutation(np.concatenate(rows))

    key = pd.DataFrame(np.concatenate(calls)[order], columns=findings).astype("Int8")
    own = strata.iloc[order]
    ids = pd.array(own.index.tolist(), dtype="str")
    codes = [f"r{row}-{mark_of(text)}" for row, text in enumerate(texts.iloc[order], start=1)]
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


def allocate(sizes: "pd.Series[int]", size: int) -> "pd.Series[int]":
    """Share a sample equally among the strata, but for a fixed share of the rest.

    >>> allocate(pd.Series({"mass": 3, "effusion": 400, "nothing found": 9000}), 50).tolist()
    [3, 32, 15]
    """
    drawn = sizes.clip(upper=FEWEST_IN_A_STRATUM)
    if size < drawn.sum():
        raise InputError(
            f"`size` {size} is too few for {len(sizes)} strata. "
            f"Raise it to {drawn.sum()} at least, or name fewer findings."
        )
    if REST in sizes:
        room = drawn[REST] + size - drawn.sum()
        drawn[REST] = min(sizes[REST], room, max(drawn[REST], round(REST_SHARE * size)))
    for _ in range(min(size, sizes.sum()) - drawn.sum()):
        unfilled = drawn[drawn < sizes]
        if len(unfilled) > 1:
            unfilled = unfilled.drop(REST, errors="ignore")
        drawn[str(unfilled.idxmin())] += 1
    return drawn


def _groups_of(report: Labelled, findings: Sequence[str]) -> tuple[str, ...]:
    if report.is_empty:
        return ("nothing to read",)
    return tuple(
        f"{name} in doubt" if name in report.doubtful else name
        for name in findings
        if name in report.doubtful or report.labels[name]
    )
