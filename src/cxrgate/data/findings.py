"""The names of findings."""

import re
import unicodedata
from collections.abc import Collection, Iterable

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
    return list(dict.fromkeys(map(canonical_name, names)))


def parts_of(finding: str) -> list[str]:
    """List the findings that a merged one stands for; a plain one stands for itself.

    >>> parts_of("nodule_or_mass")
    ['nodule', 'mass']
    """
    return finding.split("_or_")


def can_supply(finding: str, offered: Collection[str]) -> bool:
    """Tell whether a finding is on offer, itself or as all of its parts."""
    return finding in offered or all(part in offered for part in parts_of(finding))
