"""Decide which of a source's rows become films of the cohort, and say why the others don't."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrgate.data.details import spell_detail, spell_details
from cxrgate.data.files import escaped, hash_file, is_utf8
from cxrgate.data.sheets import read_sheet
from cxrgate.data.sheets.sheet import mismatch_cause
from cxrgate.data.tables import REJECTED, conform
from cxrgate.datasets.pixels import MEASURED, PixelStore
from cxrgate.datasets.reader import FRAME, list_films
from cxrgate.errors import InputError, suggest
from cxrgate.imaging.faults import NAME_NOT_UTF8, SET_ASIDE, Fault, UnreadableFilmError, blaming
from cxrgate.imaging.framing import Framing
from cxrgate.imaging.orientation import UPRIGHT
from cxrgate.imaging.tags import RULED_OUT, is_frontal
from cxrgate.runtime.progress import with_progress

NOT_SELECTED, REPEATED, NOT_LISTED = "not selected", "duplicate row", "not in the label table"
DISPUTED = "number of several patients"
# Every export holds some of these. Any other reason means that something went wrong.
ROUTINE = {NOT_SELECTED, REPEATED, NOT_LISTED, *SET_ASIDE}
FILES_PER_BATCH = 256
BURNED_IN = "burned_in_annotation"


class Screening:
    """The rows that are still in, and a record of those that have left."""

    def __init__(self, films: pd.DataFrame, shares_row: NDArray[np.bool_]) -> None:
        """`shares_row` marks the films that come from one row of the sheet with another."""
        self.films = films
        self._listed = films["path"]
        self._rejected = [conform([], REJECTED)]
        self._facts = pd.DataFrame()
        self._left_off = films.index[:0]
        self._own_rows = films.index[~shares_row]

    @property
    def rejected(self) -> pd.DataFrame:
        return pd.concat(self._rejected, ignore_index=True).astype("str")

    @property
    def lost_rows(self) -> pd.Index:
        """The rows whose films should have been scored: those with a fault, or left off a list."""
        faulty = (rows.index[~rows["reason"].isin(ROUTINE)] for rows in self._rejected)
        return self._left_off.append(list(faulty))

    def select(self, only: Mapping[str, Sequence[str]]) -> None:
        for column, wanted in only.items():
            if column not in self.films:
                raise InputError(
                    f'`only` names "{column}", and the cohort has no such column. '
                    + suggest(column, map(str, self.films))
                )
            values = self.films[column]
            spelled = [spell_detail(column, value).lower() for value in wanted]
            chosen = spell_details(column, values).str.lower().isin(spelled)
            self._reject(~chosen, NOT_SELECTED, f"{column} is " + values)

    def drop_disputed(self, disputed: Mapping[str, str]) -> None:
        if disputed:
            details = self.films["image_id"].map(disputed)
            self._reject(details.notna(), DISPUTED, details)

    def select_listed(self, path: Path) -> None:
        sheet = read_sheet(path, required=["image_id"], synonyms={"image_index": "image_id"})
        listed, ids = sheet.names("image_id").str.replace("\\", "/"), self.films["image_id"]
        if cause := mismatch_cause(listed[~listed.isin(ids)], ids[~ids.isin(listed)]):
            raise InputError(f"{path}: its ids do not match the cohort's.\n{cause}")
        self._left_off = ids.index[~ids.isin(listed)]
        self._reject(~ids.isin(listed), NOT_SELECTED, f"it is not in {path.name}")

    def go_without_files(self) -> None:
        """Give each film an empty hash, which says that it is not here, and any listed size."""
        sizes = {
            side: pd.to_numeric(self.films[column], errors="coerce").astype("float64")
            for side, frame in zip(("width", "height"), FRAME, strict=True)
            for column in (side, frame)
            if column in self.films
        }
        self.films = self.films.assign(sha256="", **sizes)
        self._facts = pd.DataFrame(
            {"study": "", "window_missed": 0, "orientation": UPRIGHT, "view": ""}, self.films.index
        )

    def keep_frontal_chests(self) -> None:
        for column, is_wrong, reason in RULED_OUT:
            if column in self.films:
                values = self.films[column]
                wrong = values.isin(list(filter(is_wrong, values.unique())))
                self._reject(wrong, reason, f"{column} is " + values)

    def open_files(self, source: Path, store: PixelStore, sizes: Collection[Framing | int]) -> None:
        """Decode what the store lacks. Add each film's hash and size, and tags for empty cells."""
        outcomes = pd.Series(_hash_all(source, self.films["path"]), self.films.index, dtype=object)
        if self.films["path"].str.contains("\\x", regex=False).any():
            misnamed = {escaped(path) for path in list_films(source) if not is_utf8(path)}
            outcomes[self.films["path"].isin(misnamed)] = NAME_NOT_UTF8
        files = {
            digest: source / path
            for digest, path in zip(outcomes, self.films["path"], strict=True)
            if isinstance(digest, str)
        }
        faults = store.pack(files, sizes).faults
        outcomes = outcomes.map(lambda outcome: faults.get(outcome, outcome))
        failed = outcomes.map(lambda outcome: isinstance(outcome, Fault)).astype(bool)
        reasons = outcomes[failed].map(lambda fault: fault.reason)
        self._reject(failed, reasons, outcomes[failed].map(lambda fault: fault.detail))

        digests = outcomes[~failed].astype("str")
        facts = store.facts(digests).set_axis(digests.index)
        self._facts = facts.reindex(columns=[*MEASURED, "view"])
        sizes_of = facts.reindex(columns=["width", "height"]).astype("int64")
        tags = facts.drop(columns=MEASURED, errors="ignore").astype("str").fillna("")
        sheet = self.films.drop(columns=["width", "height", "sha256"], errors="ignore")
        # The store has turned away what a header rules out, whatever the sheet says of it.
        self.films = sheet.assign(**{str(name): tags[name] for name in tags})
        stated = sheet[sheet.columns.intersection(tags.columns)]
        self.films.update(stated.where(stated != ""))
        if BURNED_IN in tags:
            # No sheet can clear a film for publication against its own header.
            self.films.loc[tags[BURNED_IN].str.upper() == "YES", BURNED_IN] = "YES"
        self.films = self.films.join(sizes_of).join(digests.rename("sha256"))

    def turned_films(self) -> pd.DataFrame:
        """List the films that the decoder turned upright, with how each is stored."""
        films = self.films.assign(orientation=self._facts["orientation"])
        return films[films["orientation"] != UPRIGHT]

    def windows_missed(self) -> int:
        return int(self._facts.loc[self.films.index, "window_missed"].sum())

    def studies_in_doubt(self) -> int:
        """Count the studies that keep several films, of which any may be a lateral."""
        studies = self._facts.loc[self.films.index, "study"]
        films = self.films.reindex(columns=["view", "sha256"], fill_value="")[studies != ""]
        headers = self._facts.loc[films.index, "view"].astype("str").fillna("")
        # One view in the sheet for a whole study doesn't tell its films apart.
        by_sheet = films["view"].map(is_frontal).astype(bool) & films.index.isin(self._own_rows)
        unknown = ~(headers.map(is_frontal).astype(bool) | by_sheet)
        several = films["sha256"].groupby(studies).nunique() > 1
        return int((several & unknown.groupby(studies).any()).sum())

    def drop_duplicates(self, labels: pd.DataFrame) -> None:
        """Keep one of several equal rows, and none of several that disagree."""
        rows = self.films[["path", "patient_id"]].join(labels)
        self._reject(rows.duplicated(), REPEATED)
        for column in ("image_id", "path"):
            repeated = self.films[column].duplicated(keep=False)
            self._reject(repeated, "conflicting duplicate", f"rows with this {column} disagree")
        digests = self.films["sha256"].where(self.films["sha256"] != "")
        copies = labels.loc[digests.index[digests.duplicated(keep=False)]].groupby(digests)
        disputed = (copies.nunique() > 1).any(axis="columns")
        detail = "copies of this file have different labels"
        self._reject(digests.isin(disputed.index[disputed]), "conflicting duplicate", detail)

    def note_unlisted_files(self, source: Path) -> None:
        inside = f"{source.absolute().as_posix()}/"
        listed = {path.removeprefix(inside) for path in self._listed}
        unlisted = sorted(set(map(escaped, list_films(source))) - listed)
        rows = [("", path, NOT_LISTED, "") for path in unlisted]
        self._rejected.append(conform(rows, REJECTED))

    def _reject(
        self, rows: "pd.Series[bool]", reason: "str | pd.Series", detail: "str | pd.Series" = ""
    ) -> None:
        if rows.any():
            leaving = self.films.loc[rows, ["image_id", "path"]]
            self._rejected.append(leaving.assign(reason=reason, detail=detail))
            self.films = self.films[~rows]


def _hash_all(source: Path, paths: "pd.Series[str]") -> list[str | Fault]:
    def hash_or_fault(path: str) -> str | Fault:
        try:
            with blaming(path):
                return hash_file(source / path)
        except UnreadableFilmError as error:
            return error.fault

    batches = list(batched(paths, FILES_PER_BATCH))
    with ThreadPoolExecutor() as pool:
        hashed = pool.map(lambda batch: list(map(hash_or_fault, batch)), batches)
        shown = with_progress(hashed, "Hashing batches of files", total=len(batches))
        return [outcome for batch in shown for outcome in batch]
