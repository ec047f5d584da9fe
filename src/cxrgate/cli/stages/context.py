"""What the stages load from the study in the working folder."""

from typing import TYPE_CHECKING

from cxrgate import layout

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cxrgate.cohorts.films import Films
    from cxrgate.config.study import Study
    from cxrgate.tables import Cohort, Predictions


def load_study() -> "Study":
    from cxrgate.config.study import Study

    return Study.load(layout.PARAMS)


def load_films(study: "Study", cohort: "Cohort", size: int) -> "Films":
    from cxrgate.cohorts.films import Films
    from cxrgate.cohorts.store import PixelStore

    return Films.packed(cohort, PixelStore(layout.CACHE), size, sources=study.sources)


def load_development(study: "Study", model: str) -> "Films":
    from cxrgate.cohorts.split import as_seen_by
    from cxrgate.tables import Cohort

    config = study.models[model]
    seen = as_seen_by(config, Cohort.load(layout.DEVELOPMENT), study.training_cohorts(model))
    return load_films(study, seen, config.size)


def load_test_cohort(study: "Study", name: str) -> tuple["Cohort", dict[str, "Predictions"]]:
    """Load a held-out cohort, and every model's predictions on it."""
    from cxrgate.tables import Cohort, Predictions

    predictions = {
        model: Predictions.load(layout.PREDICTIONS / model / name) for model in study.models
    }
    return Cohort.load(layout.HELD_OUT / name), predictions


def load_heat_maps(model: str, cohort: str) -> "NDArray[np.float16] | None":
    import numpy as np

    maps = layout.PREDICTIONS / model / cohort / layout.HEAT_MAPS_FILE
    return np.load(maps, mmap_mode="r") if maps.exists() else None


def load_thresholds(model: str) -> dict[str, float]:
    from cxrgate.models.manifest import MANIFEST_FILE, Manifest

    return Manifest.load(layout.BUNDLES / model / MANIFEST_FILE).thresholds
