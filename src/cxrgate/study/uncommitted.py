"""Find what must be committed before a trial, so that applying one deletes nothing.

`dvc exp apply` stashes untracked files with libgit2. Where no file of a folder is in git, that
deletes the whole folder, and keeps none of its ignored files: the films, or a model's weights.
"""

import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from cxrgate.errors import InputError
from cxrgate.study.paths import GRAPH, LOCK, PARAMS

STUDY_FILES = (PARAMS, GRAPH, LOCK, ".dvc", ".dvcignore", ".gitignore")
# Any other file may name a patient, so its owner must say whether it belongs in git.
FOR_GIT = (".dvc", ".gitignore", ".py", "README.md")


def commit_command(study: Path) -> str | None:
    """Give the command that readies a study for trials, or None if it needs none."""
    files = [file for own in _folders_at_risk(study).values() for file in own]
    files = [file for file in files if file.endswith(FOR_GIT) and not file.startswith(".dvc/")]
    if not files and _git(study, "rev-parse", "--verify", "--quiet", "HEAD"):
        return None
    own = [name for name in STUDY_FILES if (study / name).exists()]
    return f"git add {shlex.join([*own, *files])} && git commit -m 'Before the trials'"


def refuse_folders_at_risk(study: Path) -> None:
    if folders := _folders_at_risk(study):
        command = commit_command(study)
        raise InputError(
            f"No file of {' or '.join(folders)} is committed, so `dvc exp apply` would delete all "
            "that git ignores there, such as films or weights.\nCommit the other files there, or "
            f"list them in .gitignore{f':\n{command}' if command else '.'}"
        )


def _folders_at_risk(study: Path) -> dict[str, list[str]]:
    """Map each uncommitted folder that holds ignored files to the files that it does not ignore."""
    with TemporaryDirectory() as scratch:
        # An index of the last commit alone, since a trial unstages whatever was only staged.
        _git(study, "read-tree", "HEAD", index=(index := Path(scratch, "index")))

        def untracked(*options: str) -> list[str]:
            usual = "--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard"
            return _git(study, *usual, *options, index=index).split("\0")[:-1]

        top = _git(study, "rev-parse", "--show-toplevel").strip()
        listed = untracked("--directory", "--no-empty-directory", "--", top) if top else []
        return {
            folder: untracked("--", folder)
            for folder in listed
            if folder.endswith("/")
            and any("__pycache__" not in own for own in untracked("--ignored", "--", folder))
        }


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    """Give nothing where git fails, as it does outside a repository or before its first commit."""
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
    return os.fsdecode(done.stdout)
