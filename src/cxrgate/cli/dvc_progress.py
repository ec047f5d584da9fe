"""Run `dvc repro`, and show a line for each stage in place of all that DVC and the stages print."""

import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

from cxrgate.cli.process import show
from cxrgate.study.stages import STAGES

# Each command holds the project's lock between its stages, and would give up after three seconds.
DVC_REPRO = (sys.executable, "-m", "dvc", "--wait-for-lock", "repro")
STAGE = re.compile(r"(?:Running stage|Stage) '(.+)'(:| didn't change| is cached)")
STATES = {":": "", " didn't change": " is up to date", " is cached": " comes from DVC's cache"}
# A study that may show no film has an empty gallery.
EMPTY_FOLDER = re.compile(r"WARNING: '.+' is empty\.")
STARTS_A_FAILURE = ("Error", "ERROR", "Traceback")
AFTER_A_STAGE = ("Updating lock file", "Generating lock file", "To track the", "Use `dvc push`")


class StageProgress:
    """Shows warnings and the progress of trainings as they come, and then the last stage's result.

    The rest goes only to `log`, unless its stage fails. Several threads may `run` at once.
    """

    def __init__(self, folder: Path, log: Path) -> None:
        self._folder, self._log, self._started = folder, log, time.monotonic()
        self._seen: set[str] = set()
        self._lock = Lock()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("")

    def run(self, arguments: Sequence[str] = (), env: Mapping[str, str] | None = None) -> int:
        """Run `dvc repro` with these arguments, and give its exit status."""
        stage, is_quiet = "", False
        everything: list[str] = []
        result: list[str] = []
        with subprocess.Popen(
            [*DVC_REPRO, *arguments],
            cwd=self._folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as dvc:
            for line, is_aside in _lines_of(dvc):
                if not is_aside and (found := STAGE.match(line)):
                    self._keep(everything)
                    stage, everything = found[1], []
                    # `configure` runs in two of the commands, and has said it all in the first.
                    is_quiet = not self._announce(stage, STATES[found[2]])
                everything.append(line)
                # An error is shown once, at the end of its stage's whole output.
                is_quiet |= is_aside and line.startswith(STARTS_A_FAILURE)
                if is_aside and line and not (is_quiet or EMPTY_FOLDER.fullmatch(line)):
                    self._show([f"{'':8}{line}"], aside=True)
                elif not is_aside and stage == STAGES[-1].name:
                    result.append(line)
        self._keep(everything)
        if dvc.returncode:
            self._show(["", *everything], aside=True)
        elif own := "\n".join(_without_dvcs_words(result)).rstrip():
            self._show([own])
        return dvc.returncode

    def _announce(self, stage: str, state: str) -> bool:
        """Show a stage's line, unless it has had one. Tell whether this was its first."""
        if stage in self._seen:
            return False
        self._seen.add(stage)
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        self._show([f"{minutes:3}:{seconds:02}  {stage}{state}"])
        return True

    def _show(self, lines: Iterable[str], *, aside: bool = False) -> None:
        with self._lock:
            show("\n".join(lines), aside=aside)

    def _keep(self, lines: Iterable[str]) -> None:
        with self._lock, self._log.open("a", encoding="utf-8") as log:
            log.writelines(f"{line}\n" for line in lines)


def _lines_of(process: "subprocess.Popen[str]") -> Iterator[tuple[str, bool]]:
    """Yield the lines of both streams as they come, each with whether it is from stderr."""
    lines: SimpleQueue[tuple[str, bool] | None] = SimpleQueue()

    def read(stream: Iterable[str], is_aside: bool) -> None:
        for line in stream:
            lines.put((line.rstrip(), is_aside))
        lines.put(None)

    streams = (process.stdout, False), (process.stderr, True)
    for stream in streams:
        Thread(target=read, args=stream, daemon=True).start()
    for _ in streams:
        yield from iter(lines.get, None)


def _without_dvcs_words(lines: Sequence[str]) -> Iterator[str]:
    """Take a stage's own lines, which follow its name and its command."""
    return takewhile(lambda line: not line.startswith(AFTER_A_STAGE), lines[2:])
