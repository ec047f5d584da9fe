"""Try `cxrgate listen` under load, and kill it: `python -m benchmarks.listening STUDY [FILMS]`.

The study's champion scores synthetic films of 256 px. dcmtk's storescu sends them over four
associations, and its storescp stands for the PACS. Everything is on 127.0.0.1. There are three
runs: `listen` while it and the PACS are killed, `predict --send`, and `listen` left in peace.
The last two have a third of the films.
"""

import re
import resource
import shutil
import socket
import socketserver
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
import pandas as pd
import psutil
from pydicom import dcmread, uid

from cxrgate import Study
from cxrgate.datasets.phantoms import write_hospital
from cxrgate.datasets.settings import PhantomConfig

FILMS, FILMS_FOR_DELAY, PHANTOMS = 2000, 10, 10
ASSOCIATIONS, KILLS_OF_EACH, SECONDS_OF_OUTAGE = 4, 3, 5
CXRGATE = Path(sys.executable).with_name("cxrgate")
# Found beside another of dcmtk's programs, since pynetdicom has programs of the same names.
DCMTK = Path(shutil.which("dcmdump") or "dcmdump").parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def until(count: Callable[[], int], goal: int, *, every: float = 0.2) -> None:
    deadline = time.monotonic() + 1800
    while count() < goal:
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(every)


def write_films(folder: Path, count: int) -> list[Path]:
    config = PhantomConfig(patients=PHANTOMS, scanner="digital", marker_correlation=0)
    write_hospital(folder / "phantoms", "site", config, seed=0)
    phantoms = [dcmread(path) for path in sorted(folder.glob("phantoms/**/*.dcm"))]
    paths = [folder / f"{number:05}.dcm" for number in range(count)]
    for number, path in enumerate(paths):
        film = phantoms[number % len(phantoms)]
        film.StudyInstanceUID, film.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        film.SOPInstanceUID = film.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
        film.save_as(path)
    return paths


class Archive:
    """Hands each connection to storescp, as inetd does: by itself it listens on every interface."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.address = f"PACS@127.0.0.1:{self.port}"
        folder.mkdir()
        self.start()

    def start(self) -> None:
        children: list[subprocess.Popen[bytes]] = []
        command = [DCMTK / "storescp", "--inetd", "-od", self.folder]

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                children.append(child := subprocess.Popen(command, stdin=self.request))
                child.wait()

        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        self._children, self._server = children, Server(("127.0.0.1", self.port), Handler)
        Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def kill(self) -> None:
        self._server.shutdown()
        for child in self._children:
            child.kill()
        self._server.server_close()

    def objects(self) -> int:
        return sum(1 for _ in self.folder.iterdir())


class Service:
    """`cxrgate listen`, as a process."""

    def __init__(self, study: Study, out: Path, archive: Archive) -> None:
        self.study, self.out, self.archive, self.port = study, out, archive, free_port()
        self.start()

    def start(self) -> None:
        command = [
            CXRGATE,
            "listen",
            f"--port={self.port}",
            *options(self.study, self.out, self.archive),
        ]
        self.process = psutil.Popen(command, cwd=self.study.folder)
        echo = [DCMTK / "echoscu", "-q", "127.0.0.1", str(self.port)]
        until(lambda: subprocess.run(echo, capture_output=True).returncode == 0, True, every=0.5)

    def taken(self) -> int:
        return sum(1 for _ in self.out.glob("films/*/*.dcm"))

    def delivered(self) -> int:
        receipts = self.out / "dicom/sent.txt"
        return receipts.read_bytes().count(b"\n") if receipts.exists() else 0

    def end(self, *, kill: bool = False) -> None:
        (self.process.kill if kill else self.process.terminate)()
        self.process.wait()


def options(study: Study, out: Path, archive: Archive) -> list[str]:
    return [f"--model=models:/{study.name}@champion", f"--out={out}", f"--send={archive.address}"]


def store(films: Sequence[Path], port: int) -> None:
    """Send films as a modality does: again and again, but never one that was acknowledged."""
    while films:
        command = [DCMTK / "storescu", "-v", "127.0.0.1", str(port), *films]
        said = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if films := films[len(re.findall(r"Store Response \(Success", said.stdout)) :]:
            time.sleep(1)


def sending(films: Sequence[Path], port: int, pool: ThreadPoolExecutor) -> None:
    for share in range(ASSOCIATIONS):
        pool.submit(store, films[share::ASSOCIATIONS], port)


def time_predict(study: Study, films: Sequence[Path], folder: Path) -> np.ndarray:
    """Give the seconds on the clock and of the processor, less those of a run on one film."""
    costs = []
    for batch in (films[:1], films):
        archive = Archive(folder / f"pacs {len(batch)}")
        command = [CXRGATE, "predict", *batch, *options(study, folder / f"{len(batch)}", archive)]
        start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=study.folder, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        costs.append([time.monotonic() - start, sum(after[:2]) - sum(before[:2])])
        archive.kill()
    return np.diff(costs, axis=0)[0]


def in_peace(
    study: Study, films: Sequence[Path], spare: Sequence[Path], folder: Path
) -> np.ndarray:
    """Report the delay for lone films and the memory under load, and give that load's seconds."""
    service = Service(study, folder / "peace", Archive(folder / "peace pacs"))
    delays, memory = [], {}
    try:
        for count, film in enumerate(spare, start=1):
            start = time.monotonic()
            store([film], service.port)
            until(service.delivered, 2 * count, every=0.01)
            delays.append(time.monotonic() - start)
        start, before = time.monotonic(), sum(service.process.cpu_times()[:2])
        with ThreadPoolExecutor(ASSOCIATIONS) as pool:
            sending(films, service.port, pool)
            for quarter in range(1, 5):
                until(service.delivered, 2 * len(spare) + len(films) * quarter // 2)
                memory[len(films) * quarter // 4] = round(service.process.memory_info().rss / 1e6)
        costs = time.monotonic() - start, sum(service.process.cpu_times()[:2]) - before
    finally:
        service.end()
    print(f"From a lone film to both results: median {np.median(delays):.2f} s")
    print(f"The longest of those {len(delays)}: {max(delays):.2f} s")
    print(f"Memory in MB, by films done: {memory}")
    return np.array(costs)


def under_fire(study: Study, films: Sequence[Path], folder: Path) -> None:
    archive = Archive(folder / "fire pacs")
    service = Service(study, out := folder / "fire", archive)
    rounds = np.array_split(np.arange(len(films)), KILLS_OF_EACH)
    try:
        for rows in rounds:
            # Each kill comes while films are arriving, being scored and being sent.
            with ThreadPoolExecutor(ASSOCIATIONS) as pool:
                sending([films[row] for row in rows], service.port, pool)
                until(service.taken, rows[len(rows) // 2])
                service.end(kill=True)
                service.start()
                until(archive.objects, 2 * rows[len(rows) // 2])
                archive.kill()
                time.sleep(SECONDS_OF_OUTAGE)
                archive.start()
        until(lambda: len(pd.read_csv(out / "sent.csv")), 2 * len(films), every=2)
    finally:
        service.end()
    sent = {str(dcmread(path, stop_before_pixels=True).SOPInstanceUID) for path in films}
    scores = pd.read_csv(out / "scores.csv")
    held = {path.name.partition(".")[2] for path in archive.folder.iterdir()}
    arrived = held & {path.stem for path in out.glob("dicom/*.dcm")}
    print(
        f"{len(sent):,} films, with {KILLS_OF_EACH} kills of each side: "
        f"{len(sent - set(scores['image_id']))} lost, "
        f"{scores.duplicated(['image_id', 'finding']).sum()} scores repeated, "
        f"{len(arrived):,} of {2 * len(sent):,} results in the PACS, which holds {len(held):,}"
    )


def main(study: Study, count: int) -> None:
    with TemporaryDirectory() as scratch:
        films = write_films(folder := Path(scratch), count)
        under_fire(study, films, folder)
        timed, spare = films[: count // 3], films[-FILMS_FOR_DELAY:]
        batch, live = time_predict(study, timed, folder), in_peace(study, timed, spare, folder)
        for clock, ours, theirs in zip(("the clock", "processor time"), live, batch, strict=True):
            rates = f"listen {len(timed) / ours:.1f}, predict {len(timed) / theirs:.1f}"
            print(f"Films a second of {clock}: {rates}, ratio {theirs / ours:.2f}", flush=True)


if __name__ == "__main__":
    main(Study(Path(sys.argv[1]).absolute()), int(sys.argv[2]) if sys.argv[2:] else FILMS)
