"""The names of findings."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from cxrgate.errors import InputError

# PadChest, the richest public set, has under 200.
MAX_FINDINGS = 1000
DEFAULT_FINDINGS = (
    "aortic_calcification",
    "cardiomegaly",
    "effusion",
    "fracture",
    "mass",
    "nodule",
    "pneumonia",
    "pneumothorax",
    "tuberculosis",
)


def canonical_name(text: str) -> str:
    """Spell a finding or a column as cxrgate does.

    >>> canonical_name(" Aortic calcification")
    'aortic_calcification'
    >>> canonical_name("Nodule/mass")
    'nodule_or_mass'
    """
    plain = unicodedata.normalize("NFKC", text).strip().removesuffix(".").casefold()
    return re.sub(r"[\s_-]+", "_", plain.replace("/", " or "))


def canonical_names(texts: Iterable[str] | None) -> list[str]:
    """Spell each name once. A text on its own is one name, and not a list of letters.

    >>> canonical_names(["Mass", "mass", "Nodule"]), canonical_names("Mass"), canonical_names(None)
    (['mass', 'nodule'], ['mass'], [])
    """
    names = [] if texts is None else [texts] if isinstance(texts, str) else texts
    distinct = list(dict.fromkeys(map(canonical_name, names)))
    check_finding_count(len(distinct), "The list")
    return distinct


def check_finding_count(count: int, origin: object) -> None:
    """Refuse more findings than any study has, since each takes a figure for every film."""
    if count > MAX_FINDINGS:
        raise InputError(
            f"{origin} has {count:,} findings, which is past the limit of {MAX_FINDINGS:,}.\n"
            "Check that they are findings, and not ids or free text. If they are, keep fewer."
        )


def parts_of(finding: str) -> list[str]:
    """List the findings that a merged one stands for; a plain one stands for itself.

    >>> parts_of("nodule_or_mass")
    ['nodule', 'mass']
    """
    return finding.split("_or_")


def sources_of(finding: str, offered: Collection[str]) -> list[str]:
    """List the findings to read for this one: itself if it is on offer, and else its parts.

    >>> sources_of("nodule_or_mass", ["mass", "nodule"]), sources_of("mass", [])
    (['nodule', 'mass'], ['mass'])
    """
    return [finding] if finding in offered else parts_of(finding)


def can_supply(finding: str, offered: Collection[str]) -> bool:
    """Tell whether a finding is on offer, itself or as all of its parts."""
    return all(source in offered for source in sources_of(finding, offered))


def with_parts(findings: Iterable[str]) -> set[str]:
    """Give these findings, and the parts of any that are merged."""
    return {name for finding in findings for name in (finding, *parts_of(finding))}
