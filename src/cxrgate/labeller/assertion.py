"""Judge what a clause says of each finding that it mentions.

This follows ConText (Harkema et al. 2009): a cue reaches forwards or backwards to the end of its
scope. It adds what reports need: a comma ends a scope unless a list goes on, a template's field
takes its value, a denial covers only its own noun, and a past tense speaks of another film.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from cxrgate.labeller.lexicon import Assertion, Hit, Judgement, Lexicon, PhraseIndex, longest
from cxrgate.labeller.mentions import VERBS, Named

type WordClass = Literal["changes", "evidence", "restrictions", "earlier", "relatives"]

WORD_CLASSES: tuple[WordClass, ...] = (
    "changes",
    "evidence",
    "restrictions",
    "earlier",
    "relatives",
)
JOINTS = frozenset({",", "and"})
LIST_ENDINGS = frozenset({"or", "nor", "/"})
PLURAL_VERBS = frozenset({"are", "have", "were"})
PRONOUNS = frozenset({"it", "that", "these", "they", "this", "which"})
DEFINITE = frozenset({"her", "his", "known", "the", "these", "this"})
PLACING = frozenset({"around", "in", "inside", "involving", "within"})
RELATING = frozenset({"beneath", "from", "near", "overlying", "to", "underlying", "with"})
ENDS_A_NOUN_PHRASE = JOINTS | LIST_ENDINGS | {"(", "as", "like", "that", "to", "which"}
COMPARING = frozenset({"as", "compared", "comparison", "from", "relative", "since", "than"})
YEAR = re.compile(r"(?:19|20)\d\d")
PAST_TENSE = frozenset({"had", "showed", "was", "were"})
# These are a past tense after a noun, but not in "the previously demonstrated effusion".
PAST_OR_PARTICIPLE = frozenset({"demonstrated", "described", "reported", "revealed"})
PRESENT_TENSE = VERBS - PAST_TENSE - {":"} | {"current", "has", "now", "show", "today"}
SEEING = PAST_OR_PARTICIPLE | {"evident", "identified", "noted", "present", "seen", "visible"}
PERSISTING = frozenset({"again", "persist", "remain", "stable", "still", "unchanged"})
HAVING = frozenset({":", "died", "had", "has", "history", "of", "was", "with"})
FIELD_MARKS = frozenset(':=?-([|"')
VALUE_ENDS = frozenset(',.;()[]|"')
AFTER_A_VERDICT = frozenset({"at", "given", "in", "on", "present"})
# In words: from "or" to a finding beside it, from "since" to a time, and of a noun's adjectives.
ALTERNATIVE_REACH, COMPARING_REACH, ADJECTIVES_REACH = 3, 5, 7


class _Cue(NamedTuple):
    part: Literal["before", "after", "alternative", "aside", "break", "particular"]
    assertion: Assertion = "present"


class Asserter:
    def __init__(self, lexicon: Lexicon) -> None:
        self.cues, self.answers = PhraseIndex[_Cue](), PhraseIndex[Assertion]()
        for assertion, cues in lexicon.cues.items():
            self.cues.add(cues.before, _Cue("before", assertion))
            self.cues.add(cues.after, _Cue("after", assertion))
            self.answers.add(cues.answers, assertion)
        self.cues.add(lexicon.alternatives, _Cue("alternative"))
        self.cues.add(lexicon.asides, _Cue("aside"))
        self.cues.add(lexicon.breaks, _Cue("break"))
        self.cues.add(lexicon.particulars, _Cue("particular"))
        self.classes = PhraseIndex[WordClass]()
        for name in WORD_CLASSES:
            self.classes.add(getattr(lexicon, name), name)

    def clauses(self, stems: Sequence[str]) -> list[range]:
        """Cut a sentence where no cue may reach across."""
        cuts = {
            cue.stop if stems[cue.start] == ";" else cue.start
            for cue in longest(self.cues.find(stems))
            if cue.meaning.part == "break"
        }
        return [range(*ends) for ends in pairwise(sorted({0, *cuts, len(stems)}))]

    def judge(self, stems: Sequence[str], mentions: Sequence[Named]) -> list[Judgement | None]:
        """Judge a clause's mentions. One that says nothing of the film gets None."""
        return list(map(_Clause(self, stems, mentions).judge, mentions))

    def is_lead_in(self, stems: Sequence[str]) -> bool:
        """Tell whether a line such as "No evidence of:" governs the list below it."""
        return stems[-1] == ":" and any(
            cue.meaning.part == "before" and cue.meaning.assertion != "present"
            for cue in longest(self.cues.find(stems))
        )


class _Clause:
    def __init__(self, asserter: Asserter, stems: Sequence[str], mentions: Sequence[Named]) -> None:
        self._stems, self._mentions, self._answers = stems, mentions, asserter.answers
        self._named = {place for _, start, stop, _ in mentions for place in range(start, stop)}
        self._cues = [
            cue
            for cue in longest(asserter.cues.find(stems))
            if cue.meaning.part == "particular"
            or not any(start <= cue.start and cue.stop <= stop for _, start, stop, _ in mentions)
        ]
        in_cues = {place for cue in self._cues for place in range(cue.start, cue.stop)}
        self._joints = [
            place for place, word in enumerate(stems) if word in JOINTS and place not in in_cues
        ]
        # Where each kind of cue starts, and where each class of word ends.
        self._places: defaultdict[str, set[int]] = defaultdict(set)
        for cue in self._cues:
            self._places[cue.meaning.part].add(cue.start)
        for hit in asserter.classes.find(stems):
            self._places[hit.meaning].add(hit.stop - 1)
        self._scopes: dict[int, int] = {}

    def judge(self, mention: Named) -> Judgement | None:
        if self._is_aside(mention) or self._only_heads(mention) or self._is_a_relatives(mention):
            return None
        judgement = self._field_value(mention) or self._by_cues(mention)
        if mention.means == "absent" and "not" in self._stems[: mention.start][-1:]:
            return "indirect"
        if mention.means in ("absent", "indirect"):
            return mention.means if judgement == "present" and not self._is_past(mention) else None
        if judgement != "resolved" and self._is_past(mention):
            return None if judgement == "absent" else "indirect"
        return mention.means if judgement == "present" else judgement

    # Cues, and how far they reach

    def _by_cues(self, mention: Named) -> Judgement:
        cue, after = self._cue_before(mention), self._from_after(mention)
        before: Judgement = cue.meaning.assertion if cue else "present"
        is_under_denial = before == "absent"
        if mention.start and self._stems[mention.start - 1] == "non":
            before = "absent"
        elif cue and is_under_denial:
            before = self._what_is_denied(cue, mention)
        # In "the possible nodule is not seen", the verb has the last word.
        if after != "present" and (before != "absent" or after == "resolved"):
            return after
        if before == "present" and not is_under_denial and self._is_alternative(mention):
            return "uncertain"
        return before

    def _is_aside(self, mention: Named) -> bool:
        is_aside = False
        for cue in self._cues:
            if cue.stop <= mention.start and cue.meaning.part == "aside":
                is_aside = self._reaches(cue.stop, mention)
            elif cue.stop <= mention.start and self._stems[cue.start] == "there":
                is_aside = False
        return is_aside

    def _cue_before(self, mention: Named) -> Hit[_Cue] | None:
        """Find the nearest cue that reaches, but keep "no opacity to suggest pneumonia" denied."""
        nearest = None
        for cue in self._cues:
            if cue.meaning.part == "before" and cue.stop <= mention.start:
                if not self._reaches(cue.stop, mention) or self._closes(cue):
                    continue
                is_denied = nearest and nearest.meaning.assertion == "absent"
                if not (is_denied and cue.meaning.assertion == "uncertain"):
                    nearest = cue
        return nearest

    def _from_after(self, mention: Named) -> Assertion:
        for cue in self._cues:
            if cue.start >= mention.stop and cue.meaning.part in ("before", "after"):
                if self._closes(cue):
                    return self._closing(cue) if self._reaches_back(cue, mention) else "present"
                if cue.meaning.assertion == "present" or self._names_any(cue.stop):
                    break
        return "present"

    def _closes(self, cue: Hit[_Cue]) -> bool:
        """Tell whether a cue looks back. "Resolved" can look either way, as its place shows."""
        if not (self._has([cue.start], "before") and self._has([cue.start], "after")):
            return cue.start in self._places["after"]
        item = self._item_at(cue.start)
        rest = self._stems[cue.stop : item.stop]
        if not rest or rest[0] in AFTER_A_VERDICT or not rest[0].isalnum():
            return self._names_any(0, cue.start)
        # "A mass, likely malignant" casts no doubt on the mass.
        is_adjective = cue.meaning.assertion == "uncertain" or cue.stop in self._named
        return not is_adjective and self._names_any(item.start, cue.start)

    def _closing(self, cue: Hit[_Cue]) -> Assertion:
        meanings = (other.meaning for other in self._cues if other.start == cue.start)
        return next(meaning.assertion for meaning in meanings if meaning.part == "after")

    def _reaches(self, start: int, mention: Named) -> bool:
        """Tell whether a cue that ends at `start` has the mention in its scope."""
        # In a template that has lost its line breaks, the next field begins anew.
        if ":" in self._stems[mention.stop : mention.stop + 1] and ":" in self._stems[:start]:
            return False
        if start not in self._scopes:
            self._scopes[start] = self._end_of_scope(start)
        return mention.start <= self._scopes[start]

    def _end_of_scope(self, start: int) -> int:
        """Follow a list, and stop at the first item that is a statement of its own."""
        for joint in self._joints_in(start, len(self._stems)):
            if joint == start or self._is_statement(self._item_at(joint + 1), start):
                return joint
        return len(self._stems)

    def _is_statement(self, item: range, scope: int) -> bool:
        if not item or self._stems[item.start] in LIST_ENDINGS:
            return False
        if self._follows_an_adjective(item.start - 1, scope):
            return self._has(item[:1], "particular")
        if self._ends_a_list(item.start):
            # "No mass, large effusion or fracture" is a list, but not with "small left effusion".
            opening = self._places["particular"].intersection(item[:2])
            return len(opening) > 1 or self._stems[item.start] == "the"
        return self._has(item, "particular")

    def _follows_an_adjective(self, joint: int, scope: int) -> bool:
        """Tell whether a joint is like the comma of "no acute, displaced fracture"."""
        return joint == scope + 1 and scope not in self._named

    def _ends_a_list(self, start: int) -> bool:
        """Tell whether an "or" lies ahead, before any cue that would begin another list."""
        later = (place for place in self._places["before"] if place >= start)
        return not LIST_ENDINGS.isdisjoint(self._stems[start : min(later, default=None)])

    def _reaches_back(self, cue: Hit[_Cue], mention: Named) -> bool:
        own, item = self._item_at(cue.start), self._item_at(mention.start)
        if mention.start >= own.start:
            return True
        is_list = set(self._stems[own.start : cue.stop]) & (PLURAL_VERBS | LIST_ENDINGS)
        earlier = self._stems[item.start : own.start]
        # "Effusion, now resolved" and "effusion, which has resolved" have no other subject.
        has_no_subject = PRONOUNS.issuperset(self._stems[own.start : cue.start])
        is_bare = has_no_subject and len(self._joints_in(mention.stop, cue.start)) == 1
        is_particular = "," in earlier and self._has(item, "particular")
        return is_bare or bool(is_list and not is_particular and VERBS.isdisjoint(earlier))

    def _is_alternative(self, mention: Named) -> bool:
        return any(
            cue.meaning.part == "alternative"
            and (cue.start == mention.stop or 0 <= mention.start - cue.stop < ALTERNATIVE_REACH)
            # As in "left or right effusion".
            and not self._has([cue.start - 1], "particular")
            for cue in self._cues
        )

    # What a denial covers

    def _what_is_denied(self, cue: Hit[_Cue], mention: Named) -> Judgement:
        """Judge a mention in a denial's scope, where the noun that is denied may be another."""
        stems, between = self._stems, range(cue.stop, mention.start)
        changes = sorted(self._places["changes"].intersection(between) - self._named)
        for noun in changes:
            following = stems[noun + 1]
            is_definite = self._is_definite(noun + 2)
            if following in PLACING or following == "of" or (following == "to" and is_definite):
                # "No changes of tuberculosis" may mean no signs of it.
                may_mean_signs = (stems[noun], following) == ("change", "of") and not is_definite
                is_plain = stems[noun - 1] == "interval" or not may_mean_signs
                return "present" if is_plain and self._is_object(noun + 2, mention) else "unclear"
            if following.isalpha() and following not in ENDS_A_NOUN_PHRASE | VERBS:
                # Telegraphic style leaves out the "in" of "no change left effusion".
                is_plain = (noun, stems[noun]) == (cue.stop, "change")
                return "present" if is_plain and self._is_object(noun + 1, mention) else "unclear"
        # In "no mass or other nodule", nothing is left over.
        restrictions = self._places["restrictions"].intersection(between)
        if any(tuple(stems[place - 1 : place + 1]) != ("or", "other") for place in restrictions):
            return "unclear"
        return self._presupposed(between) or (
            "unclear" if self._dangles(cue, mention) else "absent"
        )

    def _is_object(self, start: int, mention: Named) -> bool:
        """Tell whether a mention is in the preposition's object that begins at `start`."""
        words = range(start, mention.start)
        joints = (place for place in words if self._stems[place] in JOINTS | LIST_ENDINGS)
        # "No change in the effusion or mass" has both, but "in the ribs or effusion" may not.
        is_first = (joint := next(joints, None)) is None or self._names_any(start, joint)
        return is_first and not self._has(words, "before")

    def _presupposed(self, between: range) -> Judgement | None:
        """Read "no cavity in the mass", where "the" says that there is a mass."""
        for place in reversed(between[-ADJECTIVES_REACH:]):
            word = self._stems[place]
            is_verb = word.endswith(("ing", "ly")) and not self._is_definite(place - 1)
            if word in PLACING:
                return "present" if self._is_definite(place + 1) else None
            if word in RELATING and self._is_definite(place + 1):
                return "unclear"
            if word == "of":
                is_other_noun = place > between.start and not self._has([place - 1], "evidence")
                return "unclear" if is_other_noun and self._is_definite(place + 1) else None
            if word in ENDS_A_NOUN_PHRASE or is_verb or self._has([place], "before"):
                break
        return None

    def _dangles(self, cue: Hit[_Cue], mention: Named) -> bool:
        """Tell whether a mention may be no item of a list, as in "no effusion, cardiomegaly"."""
        joints, stop = self._joints_in(cue.stop, mention.start), self._item_at(mention.start).stop
        return (
            [self._stems[joint] for joint in joints] == [","]
            and not self._follows_an_adjective(joints[0], cue.stop)
            and (LIST_ENDINGS | {"and"}).isdisjoint(self._stems[cue.stop :])
            and not self._names_any(stop)
            and not self._has(range(joints[0], mention.start), "before")
        )

    # Whose finding it is, and on which film

    def _is_a_relatives(self, mention: Named) -> bool:
        """Tell whether a mention is like "her father had TB" or "TB in a sibling"."""
        stems = self._stems
        for place in self._places["relatives"]:
            if place < mention.start and stems[place + 1] in HAVING:
                is_back = {"patient", "there"}.intersection(stems[place : mention.start])
                if not is_back and self._reaches(place + 2, mention):
                    return True
            elif 0 < place - mention.stop <= 2 and stems[mention.stop] == "in":
                return True
        return False

    def _is_past(self, mention: Named) -> bool:
        """Tell whether a past tense and an earlier time put a mention on another film."""
        stems = self._stems
        if PAST_TENSE.isdisjoint(stems) and PAST_OR_PARTICIPLE.isdisjoint(stems):
            return False
        years = (place for place, word in enumerate(stems) if YEAR.fullmatch(word))
        if not any(
            COMPARING.isdisjoint(stems[max(0, place - COMPARING_REACH) : place])
            for place in self._places["earlier"].union(years)
        ):
            return False
        later = range(mention.stop, len(stems))
        later = later[: next((at for at, place in enumerate(later) if place in self._named), None)]
        if self._has(later, "changes") or not PERSISTING.isdisjoint(
            stems[later.start : later.stop]
        ):
            return False
        for place in reversed(range(mention.start)):
            if stems[place] in PRESENT_TENSE:
                return False
            is_finite = place and not stems[place - 1].endswith("ly") and stems[place - 1] != "the"
            if stems[place] in PAST_TENSE or (stems[place] in PAST_OR_PARTICIPLE and is_finite):
                return self._reaches(place + 1, mention)
        # As in "an effusion was seen last year", but not "which was" or "was also".
        words = [word for word in stems[mention.stop :] if not word.endswith("ly")]
        verb = next((at for at, word in enumerate(words) if word in PAST_TENSE | PRONOUNS), None)
        return verb is not None and words[verb] in PAST_TENSE and bool(SEEING & {*words[verb:][:2]})

    # Templates

    def _field_value(self, mention: Named) -> Judgement | None:
        """Read "Effusion: none", "Effusion - no", "Effusion (+)" or a table's row."""
        stems, stop = self._stems, self._end_of_field(mention)
        rest = [word for word in stems[mention.stop :] if word.isalnum() or word == ","]
        if len(rest) == 1 and rest[0].isalpha():
            # Not "present", since "no effusion present" ends in that too.
            answers = (answer.meaning for answer in self._answers.find(rest))
            if answer := next((answer for answer in answers if answer != "present"), None):
                return answer
        for mark in range(mention.stop, stop):
            if stems[mark] in FIELD_MARKS:
                if judgement := self._value_at(mark, stop):
                    is_either = judgement == "present" and self._is_alternative(mention)
                    return "uncertain" if is_either else judgement
                if stems[mark] == ":" and stems[mark + 1] not in FIELD_MARKS:
                    break
            if self._has([mark], "before") and stems[mark] not in FIELD_MARKS:
                break
        return None

    def _end_of_field(self, mention: Named) -> int:
        """Give the end of a mention's item, or of the value of "Mass, nodule or effusion:"."""
        stop = self._item_at(mention.start).stop
        if ":" in self._stems[stop:] and ":" not in self._stems[:stop]:
            name = range(self._stems.index(":"))
            is_list = (LIST_ENDINGS | {"and"}).intersection(self._stems[: name.stop])
            if is_list and not self._has(name, "particular") and not self._has(name, "before"):
                return self._item_at(name.stop).stop
        return stop

    def _value_at(self, mark: int, stop: int) -> Judgement | None:
        value, is_colon = self._stems[mark + 1 :], self._stems[mark] == ":"
        for answer in self._answers.find(value):
            if answer.start:
                break
            is_whole = VALUE_ENDS.issuperset(value[answer.stop : answer.stop + 1])
            if is_whole or ":" in value[answer.stop + 1 : answer.stop + 4]:
                return answer.meaning
        for cue in self._cues:
            is_cue = cue.start == mark + 1 and cue.meaning.part in ("before", "after")
            if is_cue and not self._names_any(cue.stop, stop):
                if cue.meaning.assertion == "absent":
                    return self._denying_value(cue, stop, is_colon)
                if is_colon:
                    return cue.meaning.assertion
        is_blank = is_colon and not any(word.isalnum() or word in "+-" for word in value)
        return "uncertain" if is_blank else None

    def _denying_value(self, cue: Hit[_Cue], stop: int, is_colon: bool) -> Judgement | None:
        """Tell "Nodule: none seen" from "Nodule: no growth" and "Nodule: no calcification"."""
        rest = [place for place in range(cue.stop, stop) if self._stems[place].isalnum()]
        if self._has(rest, "changes"):
            return "present"
        if self._has(rest, "restrictions"):
            return "unclear"
        if self._stems[cue.start] != "no" or not rest or self._has(rest, "evidence"):
            return "absent" if is_colon or len(rest) < 2 else None
        return "unclear" if is_colon else None

    def _only_heads(self, mention: Named) -> bool:
        """Tell whether a mention only names a field: "Effusion/pneumothorax: small effusion"."""
        if ":" not in self._stems[mention.stop :] or ":" in self._stems[: mention.start]:
            return False
        colon = self._stems.index(":")
        named = {other.finding for other in self._mentions if other.stop <= colon}
        return any(other.finding in named for other in self._mentions if other.start > colon)

    # Places in the clause

    def _item_at(self, place: int) -> range:
        """Give the words between the joints on either side."""
        joints, at = self._joints, bisect_left(self._joints, place)
        return range(joints[at - 1] + 1 if at else 0, [*joints[at : at + 1], len(self._stems)][0])

    def _joints_in(self, start: int, stop: int) -> list[int]:
        return self._joints[bisect_left(self._joints, start) : bisect_left(self._joints, stop)]

    def _names_any(self, start: int, stop: int | None = None) -> bool:
        return not self._named.isdisjoint(range(start, len(self._stems) if stop is None else stop))

    def _is_definite(self, place: int) -> bool:
        return not DEFINITE.isdisjoint(self._stems[place : place + 1])

    def _has(self, words: Sequence[int], kind: str) -> bool:
        return not self._places[kind].isdisjoint(words)
