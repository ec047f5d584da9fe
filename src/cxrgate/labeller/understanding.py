"""Tell whether words are understood: their language, their spelling, and what they speak of.

A finding that a report never mentions is negative only if the report is in the lexicon's language
and gives an account of this film.
"""

import re
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import takewhile
from typing import Literal

from rapidfuzz import process
from rapidfuzz.distance import OSA

from cxrgate.labeller.assertion import COMPARING
from cxrgate.labeller.lexicon import Lexicon, PhraseIndex, stem, stems_of, words_in

# Words of reports that are English and nothing else. Being English is shown by these alone, since
# "pleural", "normal" and "no" are Spanish too, and "is" and "in" are Dutch.
ENGLISH_WORDS = """
    abnormal abnormality about above acute adjacent after again against air airspace airway all
    along also although and angle any appear appearance arch are area around artery atelectasis
    azygos back be because been before behind below better between blunting body bone bony border
    borderline both bowel breast bulla but by calcific can cannot cardiac cardiopulmonary cavity
    change chest chronic clavicle clear collapse compare comparison consistent could crowding day
    definite deformity degenerative density depth development device diaphragm diffuse disease does
    down due early effusion either else elsewhere emphysema emphysematous engorgement enlargement
    enlarging evidence exam examination except failure feature few field finding first fluid follow
    free from further good gross had has have haze hazy heart hemidiaphragm hemithorax her here
    high hilum his history however if improvement improving increase increasing injection into it
    its just keeping large larger last later lead left less level lie like limit line little low
    lower lung marking mass may mid middle midline might mild moderate more most much nad near neck
    need neither never new next nil nodularity none nor not nothing now of old one only opacity or
    other otherwise out outline over overall overlying patchy pathology please poor prior question
    remain remaining removal repeat report result rib right same satisfactory scar scarring
    screening see seen shadow shadowing sharp shift should shoulder show side significant since
    size slight small smaller soft some space spine still structure study subtle such suggest
    suggestive surgery surgical than that the their then there these they thickening third this
    thoracic those three through throughout tiny tip tissue to today too top two under unremarkable
    until up upper very view volume wall wedge week well were what when where which while whole
    wide will wire with within without worse worsening would year yes yesterday yet
"""
# Words of English reports that other languages spell alike. They show nothing either way.
SHARED_WORDS = """
    abdominal anterior ap apex apices atrium base bases biapical carina central cervical cm
    compression congestion contour ct cvc cxr distal dr et fat fibrous film focal frontal gas ij
    inferior intact interval ivc jugular lateral linear lingula lll lobar lul md medial midzone mm
    ng normal ok pa pacemaker parenchymal patient perihilar port portable position posterior
    proximal pulmonary region retrocardiac rll rml rul scoliosis segmental sign silhouette sternal
    subsegmental superior supine svc tension thorax vascular vertebral via zone
"""
ENGLISH_ENDING = re.compile(r"[a-z]{3}(?:ed|ly|ous|ness|omy|athy|ity|ary)\Z")
# One of these would turn a denied finding into a stated one, however English the rest may be.
FOREIGN_DENIALS = (
    "aucun aucune geen ingen inget kein keine keinen nessun nicht não ohne senza tidak"
)
# A clause with only these, and the lexicon's words for the whole film, names nothing in particular.
GENERAL_WORDS = """
    a all and appear appearance are aspect been both cardiac cardiomediastinal contour field has
    have heart in interval is line look mediastinal mediastinum of on or pleural pulmonary
    radiographic remain seem significant silhouette space the there tube view was were with
"""
DENYING = frozenset({"no", "not", "nothing", "without"})
# A report is in another language if it has more unknown words than this for each English one.
UNKNOWN_PER_ENGLISH_WORD = 2
# In letters: the shortest word that may be misspelled in one place, and in two.
ONE_SLIP, TWO_SLIPS = 6, 10
WORDS_REMEMBERED = 50_000


class Vocabulary:
    """The words that a lexicon knows, and the everyday words of English reports."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.words = lexicon.vocabulary()
        self._english = set(stems_of(ENGLISH_WORDS))
        self._known = self.words | self._english | set(stems_of(SHARED_WORDS))
        self._long = sorted(word for word in self.words if len(word) >= ONE_SLIP)
        self._beginnings = {word[:cut] for word in self.words for cut in range(1, len(word))}
        self._weight = lru_cache(WORDS_REMEMBERED)(self._weigh)
        self._respelled = lru_cache(WORDS_REMEMBERED)(self._respell)

    def is_english(self, spellings: Iterable[str]) -> bool:
        return sum(map(self._weight, spellings)) >= 0

    def repaired(self, spellings: Sequence[str]) -> list[tuple[int, str]]:
        """Give the stems that may have been meant, each with the place of its word.

        A word that was broken is joined, two that ran together are parted, and a near misspelling
        is corrected. These are guesses, so they may make a label unknown and never decide one.
        """
        stems, rest = [], 0
        for place, word in enumerate(spellings):
            if rest:
                rest -= 1
            elif stem(word) in self._beginnings and (joined := self._joined(spellings, place)):
                whole, rest = joined
                stems.append((place, whole))
            else:
                for part in self._respelled(word):
                    stems.append((place, part))
        return stems

    def _joined(self, spellings: Sequence[str], place: int) -> tuple[str, int] | None:
        """Give the word that was broken after this place, and how many more pieces it has."""
        first, *after = spellings[place : place + 3]
        if len(after) == 2 and stem(after[0]) == "-":
            return (whole, 2) if (whole := stem(first + after[1])) in self.words else None
        if not after or (stem(first) in self._known and stem(after[0]) in self._known):
            return None
        return (whole, 1) if (whole := stem(first + after[0])) in self.words else None

    def _weigh(self, spelling: str) -> float:
        word = stem(spelling)
        if word in self._english or ENGLISH_ENDING.search(word):
            return UNKNOWN_PER_ENGLISH_WORD
        if word in self._known or len(word) == 1 or not word.isalpha() or not word.strip("x"):
            return 0
        return -float("inf") if spelling in FOREIGN_DENIALS.split() else -1

    def _respell(self, spelling: str) -> tuple[str, ...]:
        word = stem(spelling)
        if word in self._known or not word.isalpha() or not ONE_SLIP - 1 <= len(word) <= 40:
            return (word,)
        slips = 2 if len(word) >= TWO_SLIPS else 1
        for near, *_ in process.extract(word, self._long, scorer=OSA.distance, score_cutoff=slips):
            # A slip is seldom in the first letter, and "module" is no nodule.
            if near[0] == word[0]:
                return (near,)
        for cut in range(2, len(word) - 1):
            parts = stem(word[:cut]), word[cut:]
            if self._known.issuperset(parts) and max(map(len, parts)) > ONE_SLIP:
                return parts
        return (word,)


type Account = Literal["whole", "part", "withheld", "nothing"]
"""How much of this film a clause describes. One withholds an account if it says of the film as a
whole only that it is unchanged, or that it cannot be read."""


def covers_the_unmentioned(accounts: Set[Account]) -> bool:
    """Tell whether a report with clauses of these kinds would have named any finding."""
    return "whole" in accounts or ("part" in accounts and "withheld" not in accounts)


type _Kind = Literal["summaries", "wholes", "no_account", "changes", "restrictions"]


class AccountJudge:
    def __init__(self, lexicon: Lexicon) -> None:
        self._index, self._general = PhraseIndex[_Kind](), set(stems_of(GENERAL_WORDS))
        for kind in ("summaries", "wholes", "no_account", "changes", "restrictions"):
            self._index.add(templates := getattr(lexicon, kind), kind)
            self._general |= words_in(templates)

    def judge(self, stems: Sequence[str], *, has_finding: bool, has_site: bool) -> Account:
        """Judge a clause, which may state or deny a finding, and may name a part of the body."""
        first: dict[_Kind, int] = {}
        for hit in self._index.find(stems):
            first.setdefault(hit.meaning, hit.start)
        end = len(stems)
        # As in "no change" and "nothing new".
        limit = min(first.get("changes", end), first.get("restrictions", end))
        before = reversed(range(limit if limit < end else 0))
        denial = next((at for at in before if stems[at] in DENYING), None)
        if "summaries" in first and (denial is None or first["summaries"] + 1 < limit):
            return "whole" if "wholes" in first or not has_site else "part"
        if has_finding:
            return "part"
        if denial is None and "no_account" not in first:
            return "part" if has_site else "nothing"
        # Leave out the adjectives of "no relevant change", and the other film after "since".
        words = stems if denial is None else [*stems[:denial], *stems[limit:]]
        words = list(takewhile(lambda word: word not in COMPARING, words)) or words
        is_general = all(
            word in self._general or not word.isalpha() or word.endswith("ly") for word in words
        )
        # "The heart is unchanged" leaves only the heart open.
        return "withheld" if is_general and ("wholes" in first or not has_site) else "nothing"
