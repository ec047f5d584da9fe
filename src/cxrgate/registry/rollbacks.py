"""Remember rollbacks beyond one ledger, and recognise a rolled-back model under another hash.

A ledger has one study's name, and git does not hold it. So each rollback is also a line of a file
that git does hold. That line has a date and hashes, and none of the words that anyone typed.
"""

import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from cxrgate.data.files import replacing
from cxrgate.data.test_set import TestSet
from cxrgate.errors import InputError
from cxrgate.registry.entries import Entry, RegistryState
from cxrgate.registry.ledger import ENTRIES_FILE, LEDGERS, read_mirror

ROLLBACKS_FILE = "rollbacks.txt"
HEADING = "# Models that were rolled back. Commit this file, so that no clone promotes them again."
ELSEWHERE = "in another copy of the study"
# A hash of ranks has so many words of 64 bits.
WORDS = 4
# Two hashes differ in a share arccos(r) / pi of their bits, where r is Spearman's correlation.
# This share is that of r = 0.98.
MOST_BITS_APART = 16
# On fewer films, two honest models often rank them nearly alike.
FEWEST_FILMS = 30


class Rollback(BaseModel, frozen=True):
    day: date
    weights: str
    recipe: str | None = None
    ranks: dict[str, str] = {}
    model: str | None = Field(default=None, exclude=True)
    reason: str = Field(default=ELSEWHERE, exclude=True)

    @classmethod
    def of(cls, entry: Entry) -> Self:
        ref = entry.event.ref
        return cls(
            day=entry.time.date(),
            weights=ref.weights,
            recipe=ref.context.recipe if ref.context else None,
            ranks=ref.context.ranks if ref.context else {},
            model=ref.model,
            reason=entry.event.reason or ELSEWHERE,
        )

    @property
    def title(self) -> str:
        return f"{self.model or 'a model'}, weights {self.weights[:12]}"

    def ranked_like(self, ranks: Mapping[str, str]) -> bool:
        """Tell whether a model ranks the films nearly as this one did, for any finding."""
        return any(
            (int(ranks[finding], 16) ^ int(own, 16)).bit_count() <= MOST_BITS_APART
            for finding, own in self.ranks.items()
            if finding in ranks
        )


def known_rollbacks(study: Path, state: RegistryState) -> list[Rollback]:
    """Gather those of a ledger, of the study's ledgers under other names, and of any commit."""
    mirrors = sorted(study.glob(f"{LEDGERS}/*/{ENTRIES_FILE}"))
    entries = (entry for own in (state, *map(read_mirror, mirrors)) for entry in own.rollbacks)
    return _distinct([*map(Rollback.of, entries), *listed_rollbacks(study), *_committed(study)])


def listed_rollbacks(study: Path) -> list[Rollback]:
    path = study / ROLLBACKS_FILE
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines() if path.exists() else []
    rollbacks = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip() and not line.startswith("#"):
                rollbacks.append(Rollback.model_validate_json(line))
        except ValidationError as error:
            raise InputError(
                f"{path}, line {number}: this is no record of a rollback.\n"
                "Delete the line. After a merge, keep the records of both sides."
            ) from error
    return rollbacks


def list_rollbacks(study: Path, state: RegistryState) -> bool:
    """Add a ledger's rollbacks to the study's file, and say whether any was new.

    One that some commit has is left out, so that a run on an old commit leaves git's tree clean.
    """
    if not state.rollbacks:
        return False
    listed = listed_rollbacks(study)
    known = {rollback.weights for rollback in (*listed, *_committed(study))}
    new = [Rollback.of(entry) for entry in state.rollbacks if entry.event.ref.weights not in known]
    if new:
        lines = [HEADING, *(rollback.model_dump_json() for rollback in _distinct([*listed, *new]))]
        with replacing(study / ROLLBACKS_FILE) as partial:
            partial.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return bool(new)


def hash_ranks(test_sets: Sequence[TestSet], model: str, findings: Iterable[str]) -> dict[str, str]:
    """Hash the order in which a model puts the labelled films, for each finding (Charikar 2002).

    Rounding or rescaling the scores flips few bits. Each bit is the sign of a sum over all the
    films, so it tells nothing of any one of them.
    """
    hashes = {}
    for finding in findings:
        parts = [
            pd.Series(cases.scores[model], test_set.images["image_id"].iloc[cases.labelled.rows])
            for test_set in test_sets
            if model in (cases := test_set[finding]).scores
        ]
        if sum(map(len, parts)) >= FEWEST_FILMS and (scores := pd.concat(parts)).nunique() > 1:
            ranks = scores.rank().to_numpy() - (len(scores) + 1) / 2
            ids = scores.index.to_numpy(object)
            words = [pd.util.hash_array(ids, hash_key=f"{word:016}") for word in range(WORDS)]
            bits = np.unpackbits(np.column_stack(words).astype("<u8").view(np.uint8), axis=1)
            hashes[finding] = np.packbits(ranks @ bits > 0).tobytes().hex()
    return hashes


def _committed(study: Path) -> Iterator[Rollback]:
    """Read each line that the file has had on any branch. Outside a repository there is none."""
    if (git := shutil.which("git")) is None:
        return
    options = ["--all", "--full-history", "--format=", "--patch", "--no-color", "--no-textconv"]
    command = [git, "log", *options, "--", ROLLBACKS_FILE]
    log = subprocess.run(command, cwd=study, capture_output=True, check=False)
    for line in log.stdout.splitlines():
        if line.startswith(b"+{"):
            with suppress(ValidationError):
                yield Rollback.model_validate_json(line[1:])


def _distinct(rollbacks: Iterable[Rollback]) -> list[Rollback]:
    first: dict[str, Rollback] = {}
    for rollback in rollbacks:
        first.setdefault(rollback.weights, rollback)
    return list(first.values())
