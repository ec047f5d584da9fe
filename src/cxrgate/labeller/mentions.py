"""Find where a clause names a finding: by a term, or by a sign that is said of a site."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cxrgate.labeller.lexicon import Hit, Lexicon, PhraseIndex, longest, stems_of

# In words, from a sign to the site that it is said of.
REACH_AHEAD, REACH_BACK = 7, 10
JOINTS = frozenset({",", "and", "or", "with", "/"})
PREPOSITIONS = frozenset(stems_of("along at in involving of through throughout within"))
VERBS = frozenset(stems_of(": is are was were appears appear remains remain"))
NORMAL = frozenset({"normal", "unremarkable", "clear", "intact"})


type Meaning = Literal["present", "uncertain", "absent", "indirect"]


class _Role(NamedTuple):
    part: Literal["term", "lookalike", "not_of", "sign", "site"]
    finding: str = ""
    pair: int = 0
    means: Meaning = "present"


class Named(NamedTuple):
    """A finding, at the words that an assertion must reach."""

    finding: str
    start: int
    stop: int
    means: Meaning = "present"
    """What those words say of the finding, if they are plainly stated."""


class MentionFinder:
    def __init__(self, lexicon: Lexicon) -> None:
        self._index = index = PhraseIndex[_Role]()
        self._implied: defaultdict[str, list[str]] = defaultdict(list)
        index.add(lexicon.sites, _Role("site"))
        for name, words in lexicon.findings.items():
            index.add(words.terms, _Role("term", name))
            index.add(words.hints, _Role("term", name, means="uncertain"))
            index.add(words.clues, _Role("term", name, means="indirect"))
            index.add(words.lookalikes, _Role("lookalike", name))
            index.add(words.not_of, _Role("not_of", name))
            for number, pair in enumerate(words.pairs):
                index.add(pair.signs, _Role("sign", name, number, pair.means))
                index.add(pair.sites, _Role("site", name, number))
            for other in lexicon.included_in(name):
                self._implied[other].append(name)

    def find(self, stems: Sequence[str]) -> tuple[list[Named], bool]:
        """Give a clause's mentions, and whether it names any part of the body or device."""
        hits = list(self._index.find(stems))
        all_sites = [hit for hit in hits if hit.meaning.part in ("site", "not_of")]
        lookalikes = [hit for hit in hits if hit.meaning.part == "lookalike"]
        named: defaultdict[str, list[Hit[Meaning]]] = defaultdict(list)
        for hit in hits:
            part, finding, pair, means = hit.meaning
            if part not in ("term", "sign") or _is_lookalike(hit, lookalikes):
                continue
            # Not other findings' sites, so that adding a finding changes none of the rest.
            sites = [site for site in all_sites if site.meaning.finding in ("", finding)]
            decisive = _Role("site", finding, pair) if part == "sign" else _Role("not_of", finding)
            is_at_site = any(site.meaning == decisive for site in sites) and any(
                site.meaning == decisive for site in _sites_of(hit, longest(sites), stems)
            )
            if is_at_site == (part == "sign"):
                for name in (finding, *self._implied[finding]):
                    named[name].append(Hit(hit.start, hit.stop, means))
        found = {Named(name, *hit) for name, own in named.items() for hit in longest(own)}
        return sorted(found, key=lambda mention: (mention.start, mention.stop, mention)), bool(
            all_sites
        )


def _is_lookalike(hit: Hit[_Role], lookalikes: list[Hit[_Role]]) -> bool:
    return any(
        other.meaning.finding == hit.meaning.finding
        and other.start <= hit.start
        and hit.stop <= other.stop
        for other in lookalikes
    )


def _sites_of(
    sign: Hit[_Role], sites: list[Hit[_Role]], stems: Sequence[str]
) -> Iterator[Hit[_Role]]:
    """Give the sites that a sign is said of: those that it leads up to, or else the last ones."""
    behind = [site for site in sites[::-1] if site.stop <= sign.start]
    ahead = [site for site in sites if site.start >= sign.stop]
    before = stems[behind[0].stop : sign.start] if behind else ()
    has_subject = bool(behind) and len(before) <= REACH_BACK and not _parts(before)
    if ahead:
        after = stems[sign.stop : ahead[0].start]
        is_predicate = has_subject and bool(VERBS & set(before) or not JOINTS & set(before))
        if _leads_up_to(after, is_predicate):
            yield from _coordinated(ahead, stems)
            # "Calcified aorta" is whole, but "aortic calcification in the chest" is not.
            if before or not after:
                return
    if has_subject:
        yield from _coordinated(behind, stems)


def _parts(between: Sequence[str]) -> bool:
    """Tell whether these words leave a site behind: "the heart is normal, and … enlarged"."""
    joints = [place for place, word in enumerate(between) if word in JOINTS]
    return bool(joints) and bool(
        NORMAL.intersection(between) or {"the", "there", "a"}.intersection(between[joints[0] :])
    )


def _leads_up_to(between: Sequence[str], is_predicate: bool) -> bool:
    if len(between) > REACH_AHEAD or NORMAL.intersection(between):
        return False
    joints = [place for place, word in enumerate(between) if word in JOINTS]
    if PREPOSITIONS.intersection(between):
        return not (is_predicate and joints) and "with" not in between
    if joints:
        # As in "tortuous and calcified aorta".
        return not is_predicate and len(between) <= 4 and not {"the", "with"} & set(between)
    return len(between) <= 3 and not VERBS.intersection(between)


def _coordinated(sites: list[Hit[_Role]], stems: Sequence[str]) -> Iterator[Hit[_Role]]:
    """Give the first site, and those that "and" joins to it or that make one name with it."""
    last = sites[0]
    for site in sites:
        between = stems[min(last.stop, site.stop) : max(last.start, site.start)]
        if len(between) > 2 or not set(between) <= {"and", "or", "/"}:
            return
        yield (last := site)
