"""Captions for films that only the study's own key can tie to a patient."""

import hmac
import secrets
from pathlib import Path

import pandas as pd

LETTERS = 10


class Pseudonyms:
    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            key_file.touch(mode=0o600)
            key_file.write_text(secrets.token_hex(32))
        self._key = key_file.read_bytes()
        self._given: dict[str, tuple[str, str]] = {}

    def of(self, film: pd.Series) -> str:
        # Keyed, since anyone could hash every plausible file name.
        name = f"{film['cohort']}/{film['image_id']}"
        pseudonym = hmac.digest(self._key, name.encode(), "sha256").hex()[:LETTERS]
        self._given[pseudonym] = film["cohort"], film["image_id"]
        return pseudonym

    def table(self) -> pd.DataFrame:
        rows = [(pseudonym, *film) for pseudonym, film in sorted(self._given.items())]
        return pd.DataFrame(rows, columns=["pseudonym", "cohort", "image_id"], dtype="str")
