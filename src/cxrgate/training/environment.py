"""Record where a training ran. It is apart from the loop, so that the GPU check needs no git."""

from pathlib import Path

import git
import torch

from cxrgate.models.recipe import Optimisation
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_precision, describe
from cxrgate.training.records import Environment


def describe_environment(
    recipe: Optimisation, device: torch.device, folder: Path, *, code: str, data: str
) -> Environment:
    """Record the hardware and the commit of the study in `folder`, beside these two hashes."""
    commit, dirty = _git_state(folder)
    processes = f"{ranks.count()} x " if ranks.count() > 1 else ""
    precision = choose_precision(recipe.precision, device)
    return Environment(
        hardware=f"{processes}{describe(device)}, {precision}, torch {torch.__version__}",
        git_commit=commit,
        git_dirty=dirty,
        code_sha256=code,
        development_sha256=data,
    )


def _git_state(folder: Path) -> tuple[str | None, bool]:
    """Return the commit, and whether tracked files differ from it."""
    try:
        repository = git.Repo(folder, search_parent_directories=True)
        commit = repository.head.commit.hexsha
    except (git.InvalidGitRepositoryError, ValueError):
        return None, True
    # DVC rewrites its lock file after every stage, so that one is always ahead of the commit.
    changed = repository.git.diff("HEAD", "--name-only").splitlines()
    return commit, any(Path(name).name != "dvc.lock" for name in changed)
