"""Score files as they come, with no cohort and no pixel store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count
from torch.utils.data import DataLoader, Dataset

from cxrgate.cohorts.sources import list_films
from cxrgate.errors import InputError
from cxrgate.findings import parts_of
from cxrgate.imaging.radiograph import Fault
from cxrgate.inference.intake import Admitted, admit_file
from cxrgate.inference.predict import Output, batch_size_for, read_batch, tabulate
from cxrgate.models.bundle import Bundle
from cxrgate.runtime.memory import keep_freed_memory
from cxrgate.runtime.progress import with_progress

MOST_DECODERS = 8


def find_films(paths: Sequence[Path], *, apart_from: Path) -> dict[str, Path]:
    """Name each film by its path: from the folder if just one is given, and else as given."""
    films: dict[Path, tuple[str, Path]] = {}
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder. Check its name.")
        for path in map(given.joinpath, list_films(given)) if given.is_dir() else [given]:
            name = path.relative_to(given) if len(paths) == 1 and given.is_dir() else path
            if not path.resolve().is_relative_to(apart_from.resolve()):
                films.setdefault(path.resolve(), (name.as_posix(), path))
    if not films:
        raise InputError(f"{', '.join(map(str, paths))}: no films are there. Check the folder.")
    return dict(films.values())


@dataclass
class Scorer:
    bundle: Bundle
    faults: dict[str, Fault] = field(default_factory=dict)

    def score(self, files: Mapping[str, Path]) -> Iterator[tuple[pd.DataFrame, Output]]:
        """Yield each batch's images table and output. A film that is refused joins `faults`."""
        network, manifest = self.bundle.network, self.bundle.manifest
        keep_freed_memory()
        for batch in batched(self._admitted(files), batch_size_for(network)):
            rows = [(name, film.width, film.height) for name, film in batch]
            images = pd.DataFrame(rows, columns=["image_id", "width", "height"])
            pixels = np.stack([film.pixels for _, film in batch])
            reading = read_batch(network, pixels, localise=True)
            yield images, tabulate(reading, images, manifest.findings, manifest.network.size)

    def _admitted(self, files: Mapping[str, Path]) -> Iterator[tuple[str, Admitted]]:
        # On a CPU, the network needs most of the cores for itself.
        cores_each = 1 if self.bundle.network.device.type == "cuda" else 4
        decoders = min(cpu_count() // cores_each, MOST_DECODERS)
        loader = DataLoader(
            _Files(list(files.values()), self.bundle.manifest.network.size),
            batch_size=None,
            collate_fn=_as_it_is,
            num_workers=decoders,
        )
        shown = with_progress(loader, "Scoring films", total=len(files))
        for film, name in zip(shown, files, strict=True):
            if isinstance(film, Fault):
                self.faults[name] = film
            else:
                yield name, film


@dataclass(frozen=True)
class _Files(Dataset[Admitted | Fault]):
    paths: Sequence[Path]
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Admitted | Fault:
        return admit_file(self.paths[index], self.size)


def _as_it_is[T](film: T) -> T:
    return film


def with_decisions(scores: pd.DataFrame, thresholds: Mapping[str, float]) -> pd.DataFrame:
    """Add the merged findings, and call each score at its frozen threshold, where it has one."""
    merged = [
        scores[scores["finding"].isin(parts_of(finding))]
        .groupby("image_id", as_index=False)[["score"]]
        .max()
        .assign(finding=finding)
        for finding in sorted(thresholds.keys() - set(scores["finding"]))
    ]
    table = pd.concat([scores, *merged]).sort_values("image_id", kind="stable", ignore_index=True)
    table["threshold"] = table["finding"].map(thresholds).astype("float64")
    decisions = (table["score"] >= table["threshold"]).astype("Int8")
    return table.assign(decision=decisions.where(table["threshold"].notna()))
