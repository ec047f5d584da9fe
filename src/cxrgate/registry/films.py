"""Know a cohort again by its films, whatever it is called and however it has grown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Self

from pydantic import BaseModel, Field

from cxrgate.data.files import hash_text

SKETCH_SIZE = 64
HASH_DIGITS = 12


class Sketch(BaseModel, frozen=True):
    """What the ledger keeps of a cohort: a bottom-k sketch (Cohen and Kaplan 2007)."""

    sha256: str
    """Of all its films' pixels."""
    sample: str
    """The smallest of its films' hashes, with spaces between them."""
    labels: dict[str, str] = Field(default_factory=dict)
    """For each finding, a hash of all the films' labels."""


@dataclass(frozen=True)
class FilmHashes:
    sha256: str
    hashes: frozenset[str]
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: Iterable[str], files: Iterable[str] = ()) -> Self:
        """The pixels' hash outlives a change of tags, and the file's a change of decoder."""
        distinct = sorted(set(pixels))
        short = frozenset(digest[:HASH_DIGITS] for digest in (*distinct, *files))
        return cls(hash_text("".join(distinct)), short)

    @classmethod
    def sampled_by(cls, sketch: Sketch) -> Self:
        return cls(sketch.sha256, frozenset(sketch.sample.split()))

    @property
    def sketch(self) -> Sketch:
        sample = " ".join(nsmallest(SKETCH_SIZE, self.hashes))
        return Sketch(sha256=self.sha256, sample=sample, labels=dict(self.labels))

    def relabelled_since(self, sketch: Sketch) -> set[str]:
        """Give the findings whose labels differ, on exactly the same films."""
        shared = self.labels.keys() & sketch.labels.keys() if self.sha256 == sketch.sha256 else ()
        return {finding for finding in shared if self.labels[finding] != sketch.labels[finding]}

    def overlaps(self, sketch: Sketch) -> bool:
        return not self.hashes.isdisjoint(sketch.sample.split())


type Films = Mapping[str, FilmHashes]
"""Those of each external cohort that the policy gates, by its present name."""
