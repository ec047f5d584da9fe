"""Tell a trial, which uses development films only, from a run that is judged."""

import os
from pathlib import Path

from cxrgate.errors import InputError
from cxrgate.study.paths import StudyPaths

ASKED_TO_PROMOTE = "CXRGATE_PROMOTE"
# DVC sets these for every stage of an experiment, and for none of `dvc repro`.
EXPERIMENT, EXPERIMENT_NAME = "DVC_EXP_BASELINE_REV", "DVC_EXP_NAME"
MARK = "trial\n"
"""In a trial, this ends the fingerprint of each stage that would otherwise use held-out films."""


def is_started_as_a_trial() -> bool:
    asked = os.environ.get(ASKED_TO_PROMOTE) or "0"
    if asked.lower() not in ("0", "1", "false", "true"):
        raise InputError(f'{ASKED_TO_PROMOTE} is "{asked}". Set it to 1 or 0.')
    return EXPERIMENT in os.environ and asked.lower() in ("0", "false")


def is_trial(paths: StudyPaths) -> bool:
    """Tell a stage which kind of run it is in, and refuse the other kind's fingerprints.

    DVC would file the stage's outputs under those, and hand them to a run of the other kind.
    """
    fingerprint, started = paths.fingerprints / "evaluate", is_started_as_a_trial()
    is_marked = fingerprint.is_file() and fingerprint.read_text().endswith(MARK)
    if started != is_marked:
        last, command = ("no trial", "dvc exp run") if started else ("a trial", "dvc repro")
        raise InputError(
            f"The last run was {last}, so this stage cannot build on it.\n"
            f"Run `{command}` with its first stage, `configure`."
        )
    return started


def trial_name() -> str | None:
    return os.environ.get(EXPERIMENT_NAME)


def lasting_folder(folder: Path) -> Path:
    """Give the study itself, for the copy that DVC runs a queued trial in and then deletes."""
    for parent in folder.parents:
        if parent.parts[-3:] == (".dvc", "tmp", "exps"):
            project = next(own for own in (folder, *folder.parents) if (own / ".dvc").is_dir())
            return parent.parents[2] / folder.relative_to(project)
    return folder
