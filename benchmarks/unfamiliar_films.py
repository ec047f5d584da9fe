"""How many films the guard marks, once it is fitted on NIH's development films alone.

    python benchmarks/unfamiliar_films.py DATA [SIZE]

SIZE is the model's input size. The baseline marks the 1% of development films that are least like
their mean picture, and whatever is less like it still.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.imaging.guard import FilmGuard
from cxrgate.imaging.radiograph import read_radiograph, resize_for_model

# These were fixed before the guard had seen any of these films.
AT_MOST = {"NIH test": 0.01, "kermany": 0.05, "covid_cc": 0.05}
AT_LEAST = {"turned": 0.99, "inverted": 0.99, "laterals": 14 / 17, "not_chest": 1.0}


def load(paths, size):
    return np.stack([resize_for_model(read_radiograph(path), size) for path in sorted(paths)])


def likeness(films, mean):
    return np.array([np.corrcoef(film.ravel(), mean.ravel())[0, 1] for film in films])


def main(data: Path, size: int) -> None:
    split = pd.read_csv(data / "nih/split.csv", index_col=0)["split"]
    development, test = (
        load([data / "nih/images" / name for name in split.index[rows]], size)
        for rows in (split != "test", split == "test")
    )
    started = time.process_time()
    guard = FilmGuard.fit(len(development), development.__getitem__)
    print(f"Fitted on {guard.films:,} films in {time.process_time() - started:.1f} CPU s.")
    mean = development.mean(axis=0)
    least_alike = np.quantile(likeness(development, mean), 0.01)

    sets = {
        "NIH test": test,
        "kermany": load((data / "kermany").rglob("*.jp*g"), size),
        "covid_cc": load((data / "covid_cc/images").iterdir(), size),
        "turned": np.concatenate([np.rot90(test, turns, (1, 2)) for turns in (1, 2, 3)]),
        "inverted": 255 - test,
        "laterals": load((data / "laterals/images").iterdir(), size),
        "not_chest": load((data / "dicom/not_chest").iterdir(), size),
        "chest DICOMs": load(filter(Path.is_file, (data / "dicom").iterdir()), size),
    }
    for name, films in sets.items():
        marked, baseline = guard.marks(films), likeness(films, mean) < least_alike
        met = AT_LEAST.get(name, 0) <= marked.mean() <= AT_MOST.get(name, 1)
        print(
            f"{name}: {marked.sum():,} of {len(films):,} ({marked.mean():.1%}), "
            f"{'within' if met else 'OUTSIDE'} its limit; baseline {baseline.sum():,}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 128)
