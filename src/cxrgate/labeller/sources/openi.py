"""Indiana University's Open-i reports, labelled from their manual MeSH coding through a mapping."""

import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from pydantic import BaseModel, ValidationError

from cxrgate.config.labeller import Source
from cxrgate.errors import InputError
from cxrgate.labeller.corpus import Report

SECTIONS = ("FINDINGS", "IMPRESSION")
TEST_EVERY = 5
NOT_CODED = ["no indexing"]


class _Rule(BaseModel):
    heading: str
    any_qualifier: set[str] | None = None
    not_qualifier: set[str] = set()

    def matches(self, code: list[str]) -> bool:
        heading, qualifiers = code[0], set(code[1:])
        is_qualified = self.any_qualifier is None or bool(qualifiers & self.any_qualifier)
        return heading == self.heading and is_qualified and not qualifiers & self.not_qualifier


class _Meaning(BaseModel):
    rules: list[_Rule]
    fit: str = "direct"


class _Mapping(BaseModel):
    nine: dict[str, _Meaning]
    labels45: dict[str, _Meaning]


def read_openi(path: Path, source: Source, labels: Sequence[str]) -> list[Report]:
    return list(numbered_reports(path, source, labels).values())


def numbered_reports(path: Path, source: Source, labels: Sequence[str]) -> dict[int, Report]:
    """A label that MeSH cannot express is unknown, as is each of a report that nobody coded."""
    rules = _rules_in(source.mapping or path)
    reports = {}
    for number, citation in _citations(path):
        texts = (citation.findtext(f".//AbstractText[@Label='{name}']") for name in SECTIONS)
        codes = [
            [" ".join(part.lower().split()) for part in (major.text or "").split("/")]
            for major in citation.iterfind("MeSH/major")
        ]
        is_coded = any(code != NOT_CODED for code in codes)
        reports[number] = Report(
            text="\n".join(
                f"{name}: {text}" for name, text in zip(SECTIONS, texts, strict=True) if text
            ),
            labels={
                label: any(rule.matches(code) for rule in rules[label] for code in codes)
                for label in labels
                if is_coded and label in rules
            },
            split=None if number % TEST_EVERY else "test",
        )
    return dict(sorted(reports.items()))


def _rules_in(path: Path) -> dict[str, list[_Rule]]:
    try:
        mapping = _Mapping.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is no mapping of MeSH terms. See docs/reports.md.") from error
    meanings = mapping.labels45 | mapping.nine
    return {label: one.rules for label, one in meanings.items() if one.fit in ("direct", "approx")}


def _citations(path: Path) -> Iterator[tuple[int, ElementTree.Element]]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".xml") and (file := archive.extractfile(member)):
                    yield int(Path(member.name).stem), ElementTree.parse(file).getroot()
    except (tarfile.TarError, EOFError, ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is not Open-i's NLMCXR_reports.tgz: {error}") from error
