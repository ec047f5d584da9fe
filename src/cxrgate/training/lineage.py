"""Record where a training run comes from."""

from pathlib import Path

import git
import torch

from cxrgate.config.study import Study
from cxrgate.fingerprints import fingerprint
from cxrgate.inference.predict import best_device
from cxrgate.tables import Cohort
from cxrgate.training.fit import precision_for
from cxrgate.training.records import Lineage, TuningRecord


def trace_lineage(study: Study, model: str, tuning: TuningRecord, *, development: Path) -> Lineage:
    config = tuning.applied_to(study.models[model])
    commit, dirty = _git_state()
    return Lineage(
        config=config,
        findings=study.findings,
        seed=study.seed,
        hardware=f"{best_device()}, {precision_for(config.recipe)}, torch {torch.__version__}",
        git_commit=commit,
        git_dirty=dirty,
        code_sha256=fingerprint("models"),
        development_sha256=Cohort.content_hash(development),
        tuning=tuning,
    )


def _git_state() -> tuple[str | None, bool]:
    """Return the commit, and whether tracked files differ from it."""
    try:
        repository = git.Repo(search_parent_directories=True)
        commit = repository.head.commit.hexsha
    except (git.InvalidGitRepositoryError, ValueError):
        return None, True
    # DVC rewrites its lock file after every stage, so that one is always ahead of the commit.
    changed = repository.git.diff("HEAD", "--name-only").splitlines()
    return commit, any(Path(name).name != "dvc.lock" for name in changed)
