"""`cxrgate registry`. These commands run in a study's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from cxrgate.cli.stages.context import load_study
from cxrgate.errors import InputError, suggest

if TYPE_CHECKING:
    from cxrgate.registry.entries import RegistryState
    from cxrgate.registry.ledger import Ledger

# An entry must fit in an MLflow param.
MAX_REASON_LETTERS = 500

registry = Typer(help="The champion and its ledger.", no_args_is_help=True)


@registry.command()
def status() -> None:
    """Show the champion and the challenger. Exits 3 if MLflow disagrees with the ledger."""
    from cxrgate.registry.aliases import discrepancies

    with _open_ledger() as ledger:
        state = ledger.state()
        _print_holders(ledger, state)
        for cohort, looks in sorted(state.looks.items()):
            print(f"Looks at {cohort}: {looks:,}")
        if problems := list(discrepancies(ledger, state)):
            print(*problems, "Run `dvc repro` to make MLflow follow the ledger again.", sep="\n")
            raise Exit(3)


@registry.command()
def history() -> None:
    """Print the ledger, oldest entry first."""
    from cxrgate.render.text_tables import print_table

    with _open_ledger() as ledger:
        entries = ledger.entries()
    rows = []
    for entry in entries:
        event, ref = entry.deed, entry.deed.contender
        approval = event.approver and f"approved by {event.approver}"
        notes = [approval, event.reason] if approval or event.reason else [ref.outcome]
        rows.append(
            [
                *(str(entry.number), f"{entry.time:%Y-%m-%d %H:%M:%S}", entry.actor, event.action),
                f"{ref.model}, version {event.version}" if event.version else ref.model,
                *(ref.weights[:12], ref.verdict[:12], "; ".join(filter(None, notes))),
            ]
        )
    print_table(["No.", "UTC", "Who", "Action", "Model", "Weights", "Verdict file", "Note"], rows)


@registry.command()
def approve(
    by: Annotated[str, Option(help="One of the names under gates.approvers.")],
    reason: Annotated[str | None, Option(help="A note for the ledger.")] = None,
) -> None:
    """Make the waiting challenger the champion, if its evidence is still today's."""
    from cxrgate.cli.stages.evidence import current_basis
    from cxrgate.registry import promotion

    study = load_study()
    if not study.gates.approvers:
        raise InputError("The policy asks for no approval. Name who may in gates.approvers.")
    if by not in study.gates.approvers:
        raise InputError(f'"{by}" is no approver. {suggest(by, study.gates.approvers)}')
    with _open_ledger() as ledger:
        state = promotion.approve(
            ledger,
            approver=by,
            reason=reason and _checked(reason),
            basis_of=lambda model: current_basis(study, model),
        )
        _print_holders(ledger, state)


@registry.command()
def rollback(reason: Annotated[str, Option(help="Why, for the ledger. Name no patient.")]) -> None:
    """Restore the champion before this one. These weights will never be promoted again."""
    from cxrgate.registry import promotion

    with _open_ledger() as ledger:
        _print_holders(ledger, promotion.roll_back(ledger, reason=_checked(reason)))


@contextmanager
def _open_ledger() -> Iterator["Ledger"]:
    from cxrgate.registry.connection import connect, explaining_failures
    from cxrgate.registry.ledger import Ledger

    with explaining_failures():
        yield Ledger(connect(load_study().name))


def _checked(reason: str) -> str:
    if not 0 < len(reason.strip()) <= MAX_REASON_LETTERS:
        raise InputError(f"--reason must have between 1 and {MAX_REASON_LETTERS} characters.")
    return reason.strip()


def _print_holders(ledger: "Ledger", state: "RegistryState") -> None:
    from cxrgate.registry.aliases import holders, version_of

    for alias, holder in holders(state).items():
        if holder is None:
            print(f"No {alias}.")
            continue
        version = version_of(ledger, holder)
        print(
            f"{alias.capitalize()}: {holder.model}, version {version or 'missing'}, "
            f"weights {holder.weights[:12]}, for {', '.join(holder.findings)}."
        )
