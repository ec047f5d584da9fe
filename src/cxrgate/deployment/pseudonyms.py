"""Key the hash of a patient's id with a local secret, since hospital numbers can be counted."""

import hmac
import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from cxrgate.errors import InputError

KEY_FILE = "CXRGATE_KEY_FILE"
KEY_BYTES = 32


def pseudonym(plain_hash: str) -> str:
    """Give what stands for a patient in the tables. It is the same wherever the key is."""
    return (
        plain_hash
        and "k" + hmac.digest(_key(_key_file()), plain_hash.encode(), "sha256").hex()[:20]
    )


def _key_file() -> Path:
    settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return Path(os.environ.get(KEY_FILE) or Path(settings, "cxrgate", "patient.key")).expanduser()


@cache
def _key(path: Path) -> bytes:
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Only its owner can read it. A link never replaces the key of a process that was first.
            with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_hex(KEY_BYTES))
                draft.flush()
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
        key = path.read_bytes().strip()
    except OSError as error:
        raise InputError(
            f"{path}, the key for patients' hashes, cannot be made or read: {error.strerror}.\n"
            f"Set {KEY_FILE} to a place that only this user can read."
        ) from error
    if len(key) < KEY_BYTES:
        raise InputError(
            f"{path} is too short to be the key for patients' hashes.\n"
            "Restore it, or delete it to have a new one made."
        )
    return key
