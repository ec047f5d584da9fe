"""What the stages load from the study in the working folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from cxrgate import layout

if TYPE_CHECKING:
    from cxrgate.cohorts.films import Films
    from cxrgate.config.study import Study
    from cxrgate.tables import Cohort, Predictions


def load_study() -> "Study":
    from cxrgate.config.study import Study

    return Study.load(layout.PARAMS)


def load_films(study: "Study", folder: Path, model: str) -> "Films":
    from cxrgate.cohorts.films import Films
    from cxrgate.cohorts.store import PixelStore
    from cxrgate.tables import Cohort

    store, size = PixelStore(layout.PIXEL_CACHE), study.models[model].size
    return Films.packed(Cohort.load(folder), store, size, sources=study.sources)


def load_test_cohort(study: "Study", name: str) -> tuple["Cohort", dict[str, "Predictions"]]:
    """Load a held-out cohort, and every model's predictions on it."""
    from cxrgate.tables import Cohort, Predictions

    predictions = {
        model: Predictions.load(layout.PREDICTIONS / model / name) for model in study.models
    }
    return Cohort.load(layout.HELD_OUT / name), predictions
