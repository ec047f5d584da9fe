"""`cxrgate registry`. These commands run anywhere within a study's folder."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option, Typer

from cxrgate.cli.options import naming_options
from cxrgate.cli.process import show
from cxrgate.cli.stage import open_study
from cxrgate.report.text import TextTable

if TYPE_CHECKING:
    from cxrgate.study.registry import RegistryStatus

registry = Typer(help="The champion and its ledger.", no_args_is_help=True)


@registry.command()
def status() -> None:
    """Show the champion and the challenger. Exits 3 if MLflow does not serve them."""
    now = open_study().registry.status()
    _print_holders(now)
    for cohort, looks in now.looks.items():
        print(f"Attempts to pass on {cohort}: {looks:,}")
    if now.discrepancies:
        print(*now.discrepancies, sep="\n")
        print("Run `dvc repro` to make MLflow follow the ledger again.")
        raise Exit(3)


@registry.command()
def history() -> None:
    """Print the ledger, oldest entry first."""
    entries = open_study().registry.history().fillna({"version": 0, "approver": "", "reason": ""})
    rows = []
    for entry in entries.to_dict("records"):
        approval = entry["approver"] and f"approved by {entry['approver']}"
        outcome = entry["outcome"] + (", in a trial" if entry["trial"] else "")
        version = f", version {entry['version']}" if entry["version"] else ""
        rows.append(
            [
                *(str(entry["number"]), f"{entry['time']:%Y-%m-%d %H:%M:%S}", entry["actor"]),
                *(entry["action"], entry["model"] + version),
                *(entry["weights"][:12], entry["verdict_file"][:12]),
                "; ".join(filter(None, [approval, entry["reason"]])) or outcome,
            ]
        )
    show(
        TextTable(["No.", "UTC", "Who", "Action", "Model", "Weights", "Verdict file", "Note"], rows)
    )


@registry.command()
def approve(
    context: Context,
    by: Annotated[str, Option(help="Who approves: a name under gates.approvers, if it has any.")],
    reason: Annotated[str | None, Option(help="A note for the ledger.")] = None,
) -> None:
    """Make the waiting challenger the champion, if its evidence is still today's."""
    with naming_options(context):
        _print_holders(open_study().registry.approve(by, reason=reason))


@registry.command()
def rollback(
    context: Context, reason: Annotated[str, Option(help="Why, for the ledger. Name no patient.")]
) -> None:
    """Restore the champion before this one. These weights will never be promoted again."""
    with naming_options(context):
        _print_holders(open_study().registry.rollback(reason))
    print("Commit rollbacks.txt, so that no clone of the study promotes these weights again.")


@registry.command()
def retire(
    context: Context, reason: Annotated[str, Option(help="Why, for the ledger. Name no patient.")]
) -> None:
    """Stop holding candidates to champions whose weights or scores are lost."""
    with naming_options(context):
        _print_holders(open_study().registry.retire(reason))
    print("Run `dvc repro` to judge the candidates again.")


def _print_holders(now: "RegistryStatus") -> None:
    for alias, holder in {"champion": now.champion, "challenger": now.challenger}.items():
        if holder is None:
            print(f"No {alias}.")
        else:
            print(
                f"{alias.capitalize()}: {holder.model}, version {holder.version or 'missing'}, "
                f"weights {holder.weights[:12]}, for {', '.join(holder.findings)}."
            )
            for alarm in holder.alarms:
                print(f"Alarm: {alarm}.")
            if not holder.is_current:
                print("It passed on another policy or other data. `dvc repro` judges it again.")
    if previous := now.previous_champion:
        print(
            f"The previous champion ({previous.model}, weights {previous.weights[:12]}) was not "
            "restored, as the policy or data had changed. `dvc repro` restores it if it passes."
        )
    print(f"Registry: {now.address}")
