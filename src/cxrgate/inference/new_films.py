"""Find and decode files as they come, with no pixel store."""

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from joblib import cpu_count
from torch.utils.data import DataLoader, Dataset

from cxrgate.cohorts.sources import list_films
from cxrgate.errors import InputError
from cxrgate.imaging.radiograph import Fault
from cxrgate.inference.intake import Admitted, Description, admit_file
from cxrgate.io.files import escaped
from cxrgate.runtime.progress import with_progress

MOST_DECODERS, FILMS_WORTH_A_DECODER = 8, 8

type Opened = tuple[Admitted | Fault, Description]


def find_films(paths: Sequence[Path], *, apart_from: Iterable[Path] = ()) -> dict[str, Path]:
    """Name each film by its path: from the folder if just one is given, and else as given."""
    films: dict[Path, tuple[str, Path]] = {}
    ours = {path.resolve() for path in apart_from}
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: no such file or folder. Check its name.")
        for path in map(given.joinpath, list_films(given)) if given.is_dir() else [given]:
            name = path.relative_to(given) if len(paths) == 1 and given.is_dir() else path
            if path.resolve() not in ours:
                films.setdefault(path.resolve(), (escaped(name.as_posix()), path))
    if not films:
        raise InputError(f"{', '.join(map(str, paths))}: no films are there. Check the folder.")
    return dict(films.values())


def admit_all(files: Mapping[str, Path], size: int) -> Iterator[tuple[str, Opened]]:
    """Decode in other processes, only a few films ahead of whoever takes them."""
    beside_gpu = torch.cuda.is_initialized()
    # On a CPU, a network needs most of the cores for itself.
    cores = cpu_count() // (1 if beside_gpu else 4)
    decoders = min(cores, MOST_DECODERS, len(files) // FILMS_WORTH_A_DECODER)
    if decoders and beside_gpu:
        # A fork that collected the GPU's garbage would call CUDA to free it, and abort.
        gc.collect()
    opened = _Files(list(files.values()), size)
    loader = DataLoader(opened, batch_size=None, collate_fn=_as_it_is, num_workers=decoders)
    return zip(files, with_progress(loader, "Scoring films", total=len(files)), strict=True)


@dataclass(frozen=True)
class _Files(Dataset[Opened]):
    paths: Sequence[Path]
    size: int

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Opened:
        return admit_file(self.paths[index], self.size)


def _as_it_is[T](film: T) -> T:
    return film
