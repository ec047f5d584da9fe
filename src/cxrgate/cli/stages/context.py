"""What the stages load from the study in the working folder."""

from typing import TYPE_CHECKING

from cxrgate import layout

if TYPE_CHECKING:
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
    from cxrgate.cohorts.split import with_training_fraction
    from cxrgate.tables import Cohort

    config = study.models[model]
    seen = with_training_fraction(Cohort.load(layout.DEVELOPMENT), config.fraction)
    return load_films(study, seen, config.size)


def load_test_cohort(study: "Study", name: str) -> tuple["Cohort", dict[str, "Predictions"]]:
    """Load a held-out cohort, and every model's predictions on it."""
    from cxrgate.tables import Cohort, Predictions

    predictions = {
        model: Predictions.load(layout.PREDICTIONS / model / name) for model in study.models
    }
    return Cohort.load(layout.HELD_OUT / name), predictions
