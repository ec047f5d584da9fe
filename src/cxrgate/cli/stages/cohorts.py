"""The stages from raw exports to development and held-out sets."""

import json

from cxrgate import layout
from cxrgate.cli.ingest import print_counts
from cxrgate.cli.stages.context import load_study


def ingest(cohort: str) -> None:
    """Read one cohort's source into tables."""
    from cxrgate.cohorts import ingest as ingestion

    study = load_study()
    ingested = ingestion.ingest(study.cohorts[cohort], study.findings)
    ingested.save(layout.COHORTS / cohort)
    print_counts(ingested)


def validate(cohort: str) -> None:
    """Check one cohort's tables."""
    from cxrgate.cohorts import validation
    from cxrgate.tables import Cohort

    origin = f"Cohort {cohort} ({load_study().sources[cohort]})"
    report = validation.validate(Cohort.load(layout.COHORTS / cohort), origin=origin)
    report.save(layout.VALIDATION_REPORTS / f"{cohort}.json")
    print(f"All {len(report.passed)} checks passed.")


def pack(cohort: str) -> None:
    """Decode one cohort's films, once, at each model's input size."""
    from cxrgate.cohorts.films import source_files
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.tables import Cohort

    study = load_study()
    images = Cohort.load(layout.COHORTS / cohort).images
    files = source_files(images.assign(cohort=cohort), study.sources)
    sizes = sorted({model.size for model in study.models.values()})
    decoded = PixelStore(layout.PIXEL_CACHE).pack(files, sizes)
    layout.PACKING_REPORTS.mkdir(parents=True, exist_ok=True)
    report = json.dumps({"films": len(images), "sizes": sizes})
    (layout.PACKING_REPORTS / f"{cohort}.json").write_text(report + "\n")
    print(f"Decoded {decoded:,} films; {len(files) - decoded:,} were packed already.")


def split() -> None:
    """Write the development set, which is all that training sees, and the held-out cohorts."""
    from cxrgate.cohorts.split import assign_splits, check_trainable, check_unseen, pool
    from cxrgate.config.study import INTERNAL
    from cxrgate.tables import Cohort

    study = load_study()
    internal = pool(
        {
            name: assign_splits(name, Cohort.load(layout.COHORTS / name), study.split)
            for name in study.cohorts_in_role("internal")
        }
    )
    has_detector = any(model.architecture == "chexdet" for model in study.models.values())
    check_trainable(internal, study.findings, needs_boxes=has_detector)
    development = internal.in_splits("train", "validation")
    development.save(layout.DEVELOPMENT)
    internal.in_splits("test").save(layout.HELD_OUT / INTERNAL)

    for name in study.cohorts_in_role("external"):
        external = pool({name: Cohort.load(layout.COHORTS / name)})
        check_unseen(name, external, development)
        external.save(layout.HELD_OUT / name)
    counts = internal.images["split"].value_counts()
    print(", ".join(f"{name}: {films:,} films" for name, films in counts.items()))
