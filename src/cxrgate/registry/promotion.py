"""Decide who holds the `champion` alias."""

from collections.abc import Sequence
from dataclasses import dataclass

from cxrgate.gates.verdict import Outcome
from cxrgate.registry.candidates import Candidate
from cxrgate.registry.connection import Connection
from cxrgate.registry.versions import publish

CHAMPION = "champion"


@dataclass(frozen=True)
class Promotion:
    """Each candidate's version number, and the champion's before and after."""

    versions: dict[str, int]
    previous: int | None
    champion: int | None


def promote(connection: Connection, candidates: Sequence[Candidate]) -> Promotion:
    """Register every candidate, and crown the passing one that did best on validation data.

    If none passes, an earlier champion stays, unless it is itself among the refused.
    """
    client, name = connection.client, connection.name
    versions = {one.name: int(publish(connection, one).version) for one in candidates}
    aliases = client.get_registered_model(name).aliases
    previous = int(aliases[CHAMPION]) if CHAMPION in aliases else None

    passing = [one for one in candidates if one.verdict.verdict == Outcome.PASS]
    if passing:
        best = max(
            passing, key=lambda one: (one.manifest.validation_auc, versions[one.name] == previous)
        )
        client.set_registered_model_alias(name, CHAMPION, str(versions[best.name]))
        return Promotion(versions, previous, versions[best.name])
    if previous in versions.values():
        client.delete_registered_model_alias(name, CHAMPION)
        return Promotion(versions, previous, None)
    return Promotion(versions, previous, previous)
