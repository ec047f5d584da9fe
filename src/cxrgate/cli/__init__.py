"""The `cxrgate` command. Each command imports what it needs when it runs, so help is instant."""

import errno
import os
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from cxrgate import __version__
from cxrgate.cli import datasets, init, labeller, monitor, partner, predict, scores
from cxrgate.cli.compare import compare
from cxrgate.cli.options import StrictCommand
from cxrgate.cli.process import printing_the_log
from cxrgate.cli.registry import registry
from cxrgate.cli.repro import repro
from cxrgate.cli.sample import sample
from cxrgate.cli.stage import stage
from cxrgate.cli.ui import ui
from cxrgate.errors import InputError, MissingLibraryError, explaining_missing_libraries

# Libraries wrap a full disk in errors of their own, and only the words survive.
FULL_DISK = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "disk is full")
# No import would tell these commands that the program which they lead to is missing.
STARTS_A_PROGRAM: dict[str | None, str] = {"init": "dvc", "repro": "dvc", "ui": "mlflow"}

app = typer.Typer(
    help="Train chest X-ray models, and promote only those that hold at another hospital.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks can print local variables, and those hold patients' data.
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cxrgate {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    if (library := STARTS_A_PROGRAM.get(context.invoked_subcommand)) and not find_spec(library):
        raise MissingLibraryError.of(library)
    context.with_resource(printing_the_log())


app.command()(init.init)
app.command()(repro)
app.command()(init.upgrade)
app.command()(datasets.ingest)
app.command()(labeller.label)
app.command()(datasets.leakage)
app.command()(scores.evaluate)
app.command()(scores.check)
app.command()(scores.plan)
app.command()(compare)
app.command()(predict.predict)
app.command()(predict.listen)
app.command()(predict.send)
app.command()(predict.recall)
app.command()(monitor.monitor)
app.command()(partner.partner)
app.command()(ui)
app.add_typer(registry, name="registry")
app.add_typer(sample, name="sample")
app.add_typer(labeller.review, name="review")
app.command(hidden=True)(stage)
for command in (*app.registered_commands, *registry.registered_commands):
    command.cls = StrictCommand


def main() -> None:
    """Run the command, and print any failure that a user can mend without a traceback."""
    try:
        with explaining_missing_libraries():
            app()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except UnicodeEncodeError as error:
        sys.exit(
            f"Error: {error.object[:200]!a} cannot be written as {error.encoding}.\n"
            "If it is a file's name, rename the file. Otherwise set PYTHONUTF8=1."
        )
    except Exception as error:
        if full := _full_disk_behind(error):
            sys.exit(f"Error: {full}.\nFree some space, and run the command again.")
        if isinstance(error, OSError):
            sys.exit(f"Error: {error}")
        raise


def _full_disk_behind(error: BaseException | None) -> str | None:
    """Find the message that says the disk is full, in this error or in those that led to it."""
    while error is not None:
        # Only the first line: a database's error goes on to quote the rows that it was given.
        said = str(error).partition("\n")[0]
        if any(words in said for words in FULL_DISK):
            return said
        error = error.__context__
    return None
