"""A sample's folder: the sheets that go out to the readers, and the truth table that comes back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import combinations, count
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.data.receipts import writing_outputs
from cxrgate.data.sheets import write_sheet
from cxrgate.data.tables import conform
from cxrgate.errors import InputError
from cxrgate.sampling.sample import ACCESSION, FILMS_FILE, FRAME_FILE, RECORD_FILE, DrawnSample
from cxrgate.sampling.sheets import (
    CODE,
    UNREADABLE,
    read_reader_sheet,
    refuse_to_replace,
    with_codes,
    write_reader_sheet,
)

SHEETS, TRUTH_FILE, AGREEMENT_FILE = "sheets", "truth.csv", "agreement.csv"
THIRD = "third"
AGREEMENT = (
    dict.fromkeys(["finding", "first", "second"], "str")
    | dict.fromkeys(["both", "only_first", "only_second", "neither"], "int64")
    | {"kappa": "float64"}
)


class Rule(StrEnum):
    """When a film is positive, among the readers who answered. A third reader settles a tie."""

    MAJORITY = "majority"
    ANY = "any"
    ALL = "all"


@dataclass(frozen=True)
class Collected:
    """What the readers' sheets came to."""

    truth: pd.DataFrame | None
    """None while a tie waits for the third reader: leaving out hard films would flatter a model."""
    agreement: pd.DataFrame
    drawn: int
    unread: int
    unreadable: int
    read_once: int
    tied: int
    third_sheets: list[Path]
    """The sheets on which the tied films are."""


def hand_out(sample: DrawnSample, folder: Path, readers: Sequence[str]) -> list[Path]:
    """Save a new sample, and write a sheet for each reader."""
    names = [reader.lower() for reader in readers]
    for name in names:
        if not re.fullmatch(r"\w[\w-]*", name) or name == THIRD or names.count(name) > 1:
            raise InputError(
                f'`readers`: "{name}" cannot name a sheet. Give each reader a name of their own, '
                f'of letters, digits and hyphens, other than "{THIRD}".'
            )
    for name in (RECORD_FILE, FRAME_FILE, FILMS_FILE, SHEETS):
        refuse_to_replace(folder / name)
    record = sample.record.model_copy(update={"readers": tuple(names)})
    return _hand_out_last_wave(replace(sample, record=record), folder)


def hand_out_more(folder: Path, reads: int) -> tuple[DrawnSample, list[Path]]:
    """Draw a further wave into a sample's folder, with new sheets for the same readers."""
    sample = DrawnSample.load(folder).more(reads)
    return sample, _hand_out_last_wave(sample, folder)


def collect(folder: Path, rule: Rule = Rule.MAJORITY) -> Collected:
    """Read every sheet back. Write the agreement, and the truth or a sheet for a third reader."""
    sample = DrawnSample.load(folder)
    films, findings = with_codes(sample.films), sample.record.findings
    sheets = {
        path: (reader, read_reader_sheet(path, films, findings))
        for path, reader in _sheets_in(folder, [*sample.record.readers, THIRD])
    }
    codes = pd.Index(films[CODE])
    reads = {
        reader: _of_one_reader(
            {path: own for path, (name, own) in sheets.items() if name == reader}, codes, findings
        )
        for reader in [*sample.record.readers, THIRD]
    }
    third = reads.pop(THIRD)
    votes = np.array([own[findings].to_numpy() for own in reads.values()])
    ayes, answers = (votes == 1).sum(axis=0), (~np.isnan(votes)).sum(axis=0)
    if not answers.any():
        raise InputError(
            f"No sheet in {folder / SHEETS} has been filled in.\n"
            "Put the readers' sheets back there, under the same names."
        )
    positive = {Rule.MAJORITY: 2 * ayes > answers, Rule.ANY: ayes > 0, Rule.ALL: ayes == answers}
    labels = np.where(answers > 0, positive[rule], np.nan)
    is_tie = (answers > 0) & (2 * ayes == answers) & (rule == Rule.MAJORITY)
    labels[is_tie] = third[findings].to_numpy()[is_tie]
    waits = (is_tie & np.isnan(labels)).any(axis=1) & (third[UNREADABLE] != 1).to_numpy()
    asked = {path: own.index for path, (reader, own) in sheets.items() if reader == THIRD}

    truth = films.drop(columns=[CODE, ACCESSION, "chance"], errors="ignore")
    truth[findings] = pd.DataFrame(labels).astype("Int8")
    agreement = conform(list(_agreement(reads, findings, films["weight"])), AGREEMENT)
    with writing_outputs("sample collect", [folder / TRUTH_FILE, folder / AGREEMENT_FILE]):
        write_sheet(agreement, folder / AGREEMENT_FILE)
        (folder / TRUTH_FILE).unlink(missing_ok=True)
        if not waits.any():
            write_sheet(truth, folder / TRUTH_FILE)
    is_blank = np.isnan(labels).all(axis=1) & ~waits
    is_unreadable = np.any([own[UNREADABLE] == 1 for own in (*reads.values(), third)], axis=0)
    return Collected(
        truth=None if waits.any() else truth,
        agreement=agreement,
        drawn=len(films),
        unread=int((is_blank & ~is_unreadable).sum()),
        unreadable=int((is_blank & is_unreadable).sum()),
        read_once=int((answers.max(axis=1) == 1).sum()),
        tied=int(waits.sum()),
        third_sheets=_ask_third_reader(films[waits], findings, asked, folder / SHEETS),
    )


def _hand_out_last_wave(sample: DrawnSample, folder: Path) -> list[Path]:
    films = with_codes(sample.films)
    paths = [folder / SHEETS / f"{name}.wave{sample.waves}.xlsx" for name in sample.record.readers]
    for path in paths:
        refuse_to_replace(path)
    sample.save(folder)
    for path in paths:
        write_reader_sheet(films[films["wave"] == sample.waves], sample.record.findings, path)
    return paths


def _sheets_in(folder: Path, readers: Sequence[str]) -> Iterator[tuple[Path, str]]:
    for path in sorted((folder / SHEETS).glob("*")):
        # Excel and LibreOffice keep such a file beside one that is open.
        if path.name.startswith((".", "~$")) or path.name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if (reader := path.name.partition(".")[0].lower()) not in readers:
            raise InputError(
                f"{path} is no reader's sheet. Begin its name with one of {', '.join(readers)} "
                "and a dot, or move it away."
            )
        yield path, reader


def _of_one_reader(
    sheets: dict[Path, pd.DataFrame], codes: pd.Index, findings: Sequence[str]
) -> pd.DataFrame:
    """Merge a reader's waves, and any copies that were saved under another name."""
    merged = pd.DataFrame(np.nan, codes, [*findings, UNREADABLE])
    for path, sheet in sheets.items():
        own = sheet.astype("float64").reindex(codes).replace({UNREADABLE: {0: np.nan}})
        if (differs := (own + merged == 1).any(axis="columns")).any():
            raise InputError(
                f"{path} and another of that reader's sheets differ on {differs.idxmax()}.\n"
                "Keep only the sheet that is right."
            )
        merged = merged.fillna(own)
    return merged


def _agreement(
    reads: dict[str, pd.DataFrame], findings: Sequence[str], weights: "pd.Series[float]"
) -> Iterator[dict[str, object]]:
    """Count each pair's answers, and give Cohen's (1960) kappa over the hospital's films."""
    for finding in findings:
        for first, second in combinations(reads, 2):
            cell = (2 * reads[first][finding] + reads[second][finding]).to_numpy()
            cells = cell[~np.isnan(cell)].astype(np.intp)
            counts = np.bincount(cells, minlength=4)
            no, second_only, first_only, yes = np.bincount(cells, weights[~np.isnan(cell)], 4)
            by_chance = (yes + first_only) * (first_only + no)
            by_chance += (yes + second_only) * (second_only + no)
            kappa = 2 * (yes * no - first_only * second_only) / by_chance if by_chance else np.nan
            named = dict(zip(["neither", "only_second", "only_first", "both"], counts, strict=True))
            yield {"finding": finding, "first": first, "second": second, "kappa": kappa, **named}


def _ask_third_reader(
    tied: pd.DataFrame, findings: Sequence[str], asked: dict[Path, pd.Index], folder: Path
) -> list[Path]:
    """Write a sheet of the tied films that are on none yet, and list all that have any."""
    paths = [path for path, codes in asked.items() if tied[CODE].isin(codes).any()]
    new = tied[~tied[CODE].isin([code for codes in asked.values() for code in codes])]
    if not new.empty:
        names = (folder / f"{THIRD}.list{number}.xlsx" for number in count(1))
        paths.append(next(path for path in names if not path.exists()))
        write_reader_sheet(new, findings, paths[-1])
    return paths
