"""Record where a training run comes from."""

from pathlib import Path

import git
import torch

from cxrgate import layout
from cxrgate.config.models import Optimisation
from cxrgate.config.study import StudyConfig
from cxrgate.fingerprints import fingerprint
from cxrgate.io.tables import Cohort
from cxrgate.runtime import ranks
from cxrgate.runtime.hardware import choose_precision, describe
from cxrgate.training.anchors import with_fitted_anchors
from cxrgate.training.records import Environment, Lineage, TuningRecord


def trace_lineage(
    study: StudyConfig, model: str, tuning: TuningRecord, seen: Cohort, device: torch.device
) -> Lineage:
    findings, data = study.findings_of(model), Cohort.content_hash(layout.DEVELOPMENT)
    config = with_fitted_anchors(tuning.applied_to(study.models[model]), seen, findings)
    where = circumstances(config.recipe, device, code="models", data=data)
    return Lineage(**dict(where), config=config, findings=findings, seed=study.seed, tuning=tuning)


def circumstances(
    recipe: Optimisation, device: torch.device, *, code: str, data: str
) -> Environment:
    """`code` is a group of sources to fingerprint, and `data` the development data's hash."""
    commit, dirty = _git_state()
    processes = f"{ranks.count()} x " if ranks.count() > 1 else ""
    precision = choose_precision(recipe.precision, device)
    return Environment(
        hardware=f"{processes}{describe(device)}, {precision}, torch {torch.__version__}",
        git_commit=commit,
        git_dirty=dirty,
        code_sha256=fingerprint(code),
        development_sha256=data,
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
