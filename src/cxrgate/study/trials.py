"""Tell a trial under `dvc exp run` from a run that may change what is served."""

import os
from pathlib import Path

from cxrgate.errors import InputError

ASKED_TO_PROMOTE = "CXRGATE_PROMOTE"
# DVC sets this for every stage of an experiment, and for none of `dvc repro`.
EXPERIMENT = "DVC_EXP_BASELINE_REV"


def is_trial() -> bool:
    asked = os.environ.get(ASKED_TO_PROMOTE) or "0"
    if asked.lower() not in ("0", "1", "false", "true"):
        raise InputError(f'{ASKED_TO_PROMOTE} is "{asked}". Set it to 1 or 0.')
    return EXPERIMENT in os.environ and asked.lower() in ("0", "false")


def lasting_folder(folder: Path) -> Path:
    """Give the study itself, for the copy that DVC runs a queued trial in and then deletes."""
    for parent in folder.parents:
        if parent.parts[-3:] == (".dvc", "tmp", "exps"):
            project = next(one for one in (folder, *folder.parents) if (one / ".dvc").is_dir())
            return parent.parents[2] / folder.relative_to(project)
    return folder
