"""The stage that runs first, every time."""

from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.cohorts.config import CohortConfig
    from cxrgate.config.study import Paper


def configure() -> None:
    """Check params.yaml and the cohorts' folders, and hash the code that each stage runs."""
    from cxrgate.fingerprints import SOURCES, fingerprint

    study = load_study()
    for name, source in study.sources.items():
        if name not in study.synthetic_cohorts and not source.is_dir():
            raise InputError(
                f"{layout.PARAMS}, cohorts.{name}.source: there is no folder {source}.\n"
                "Put the cohort's films and tables in that folder, or fetch them with `dvc pull`. "
                "docs/datasets.md says where the public data sets come from."
            )

    hashes = {group: fingerprint(group) for group in SOURCES if group != "labeller"}
    hashes |= {f"labels/{name}": _labelling_hash(one) for name, one in study.cohorts.items()}
    hashes["paper"] = _paper_hash(study.paper, hashes["paper"])
    for name, digest in hashes.items():
        (layout.CODE_HASHES / name).parent.mkdir(parents=True, exist_ok=True)
        (layout.CODE_HASHES / name).write_text(digest + "\n")


def _paper_hash(paper: "Paper | None", code: str) -> str:
    """Cover the section and its sheet, since dvc.yaml cannot name an optional key or file."""
    from cxrgate.io.files import hash_file, hash_text

    if paper is None:
        return "none"
    # The readers cannot start before `split` has chosen their films, so the sheet may come later.
    reads = paper.reads and paper.reads.is_file() and hash_file(paper.reads)
    return hash_text(repr([code, paper.model_dump_json(), reads]))


def _labelling_hash(cohort: "CohortConfig") -> str:
    """Cover all that a cohort's labels follow from, since dvc.yaml cannot name optional files."""
    from cxrgate.fingerprints import fingerprint
    from cxrgate.io.files import hash_file, hash_text
    from cxrgate.labeller.model.manifest import labeller_hash

    if (reports := cohort.report_source) is None:
        return "none"
    files = labeller_hash(reports.labeller), hash_file(reports.sheet)
    return hash_text(repr([*files, fingerprint("labeller"), reports.hedged, reports.key]))
