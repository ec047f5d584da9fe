"""The stage that runs first, every time."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_study
from cxrgate.errors import InputError


def configure() -> None:
    """Check params.yaml and the cohorts' folders, and hash the code that each stage runs."""
    from cxrgate.fingerprints import SOURCES, fingerprint

    study = load_study()
    for name, source in study.sources.items():
        if name not in study.synthetic_cohorts and not source.is_dir():
            raise InputError(
                f"{layout.PARAMS}, cohorts.{name}.source: there is no folder {source}.\n"
                "Put the cohort's films and tables in that folder, or fetch them with `dvc pull`. "
                "docs/data.md says where the public data sets come from."
            )

    layout.CODE_HASHES.mkdir(parents=True, exist_ok=True)
    for group in SOURCES:
        (layout.CODE_HASHES / group).write_text(fingerprint(group) + "\n")
