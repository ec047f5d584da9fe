"""The stages from raw exports to development and held-out sets."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_study

if TYPE_CHECKING:
    from cxrgate.config.study import StudyConfig


def ingest(cohort: str) -> None:
    """Read one cohort's source into tables, and pack each film while it is open."""
    from cxrgate.cohorts import ingest as ingestion
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.io.tables import load_table

    study = load_study()
    config, store = study.cohorts[cohort], PixelStore(layout.CACHE)
    read = (
        load_table(layout.REPORT_LABELS / cohort / layout.REPORT_LABELS_FILE)
        if config.report_source
        else None
    )
    findings = study.findings_learned([cohort])
    ingested = ingestion.read_cohort(config, findings, store, study.input_sizes, read)
    ingested.save(layout.COHORTS / cohort)
    print(ingested.summary(layout.COHORTS / cohort))


def validate(cohort: str) -> None:
    """Check one cohort's tables."""
    from cxrgate.cohorts import validation
    from cxrgate.io.tables import Cohort

    origin = f"Cohort {cohort} ({load_study().sources[cohort]})"
    report = validation.validate(Cohort.load(layout.COHORTS / cohort), origin=origin)
    report.save(layout.VALIDATION_REPORTS / f"{cohort}.json")
    print(f"All {len(report.passed)} checks passed.")


def pack(cohort: str) -> None:
    """Decode whichever of one cohort's films the store lacks at a model's input size."""
    from cxrgate.cohorts.dataset import pack_or_refuse, source_files
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.io.tables import Cohort

    study = load_study()
    ingested = Cohort.load(layout.COHORTS / cohort, study.sources[cohort])
    images, files = ingested.images, source_files(ingested)
    decoded = pack_or_refuse(PixelStore(layout.CACHE), files, study.input_sizes)
    layout.PACKING_REPORTS.mkdir(parents=True, exist_ok=True)
    report = json.dumps({"films": len(images), "sizes": study.input_sizes})
    (layout.PACKING_REPORTS / f"{cohort}.json").write_text(report + "\n")
    print(f"Decoded {decoded:,} films; {len(files) - decoded:,} were packed already.")


def leakage() -> None:
    """List the films and patients that development shares with any held-out set."""
    from cxrgate.cohorts.leakage import FilmSet
    from cxrgate.cohorts.partition import search_study
    from cxrgate.io.tables import save_table

    study = load_study()
    internal, external = _by_side(study, FilmSet.load)
    overlaps = search_study(internal, external, study.split)
    save_table(overlaps, layout.OVERLAPS)
    print(f"{len(overlaps):,} overlapping pairs of films, listed in {layout.OVERLAPS}.")


def split() -> None:
    """Write the development set, which is all that training sees, and the held-out cohorts."""
    from cxrgate.cohorts.partition import partition
    from cxrgate.cohorts.split import as_seen_by, check_trainable, pool
    from cxrgate.config.study import INTERNAL
    from cxrgate.io.tables import Cohort, load_table

    study = load_study()
    internal, external = _by_side(study, Cohort.load)
    parts = partition(internal, external, load_table(layout.OVERLAPS), study.split)
    development = parts.internal.in_splits("train", "validation")
    for name, model in study.models.items():
        check_trainable(
            as_seen_by(model, development, study.training_cohorts(name)),
            study.findings,
            needs_boxes=model.architecture == "chexdet",
            learned=study.findings_of(name),
        )

    development.save(layout.DEVELOPMENT)
    parts.internal.in_splits("test").save(layout.HELD_OUT / INTERNAL)
    for name, cohort in external.items():
        pool({name: cohort}).save(layout.HELD_OUT / name)
    parts.flow.save(layout.FLOW)
    for name, census in parts.flow.splits.items():
        removed = parts.flow.removed[name]
        print(f"{name}: {census.films:,} films, after {removed:,} left for overlapping another")


def _by_side[T](
    study: "StudyConfig", load: Callable[[Path], T]
) -> tuple[dict[str, T], dict[str, T]]:
    """Load the cohorts that models learn from, and the external ones."""
    external = study.cohorts_in_role("external")
    learned = [name for name in study.cohorts if name not in external]
    return (
        {name: load(layout.COHORTS / name) for name in learned},
        {name: load(layout.COHORTS / name) for name in external},
    )
