"""What the stages load from the study in the working folder."""

from dataclasses import replace
from typing import TYPE_CHECKING

from cxrgate import layout

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cxrgate.cohorts.dataset import ImageDataset
    from cxrgate.config.study import StudyConfig
    from cxrgate.io.tables import Cohort, Predictions


def load_study() -> "StudyConfig":
    from cxrgate.config.study import StudyConfig

    return StudyConfig.load(layout.PARAMS)


def load_films(study: "StudyConfig", cohort: "Cohort", size: int) -> "ImageDataset":
    from cxrgate.cohorts.dataset import ImageDataset
    from cxrgate.cohorts.store import PixelStore

    return ImageDataset.packed(
        replace(cohort, sources=study.sources), PixelStore(layout.CACHE), size
    )


def load_development(study: "StudyConfig", model: str) -> "ImageDataset":
    from cxrgate.cohorts.split import as_seen_by
    from cxrgate.io.tables import Cohort

    config = study.models[model]
    seen = as_seen_by(config, Cohort.load(layout.DEVELOPMENT), study.training_cohorts(model))
    return load_films(study, seen, config.size)


def load_test_cohort(study: "StudyConfig", name: str) -> tuple["Cohort", dict[str, "Predictions"]]:
    """Load a held-out cohort, and every model's predictions on it."""
    from cxrgate.io.tables import Cohort, Predictions

    predictions = {
        model: Predictions.load(layout.PREDICTIONS / model / name) for model in study.models
    }
    return Cohort.load(layout.HELD_OUT / name), predictions


def load_heat_maps(model: str, cohort: str) -> "NDArray[np.float16] | None":
    import numpy as np

    maps = layout.PREDICTIONS / model / cohort / layout.HEAT_MAPS_FILE
    return np.load(maps, mmap_mode="r") if maps.exists() else None


def load_thresholds(model: str) -> dict[str, float]:
    from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest

    return BundleManifest.load(layout.BUNDLES / model / MANIFEST_FILE).thresholds
