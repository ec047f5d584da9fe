"""Judge any finding's mention as present, absent, uncertain or resolved.

This follows ConText (Harkema et al. 2009): a cue reaches forwards or backwards to the end of its
scope. It adds what reports need: a comma ends a scope unless a list goes on, and a template's
field takes its value.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from cxrgate.labeller.lexicon import Assertion, Hit, Lexicon, PhraseIndex, longest
from cxrgate.labeller.mentions import VERBS, Named

JOINTS = frozenset({",", "and"})
LIST_ENDINGS = frozenset({"or", "nor", "/"})
PLURAL_VERBS = frozenset({"are", "have", "were"})
FIELD_MARKS = frozenset(":=?-([")
VALUE_ENDS = frozenset(",.;([")
AFTER_A_VERDICT = frozenset({"at", "given", "in", "on", "present"})
BULLETS = frozenset("-*\u2022")
# In words, from "or" or "versus" to a finding on either side of it.
ALTERNATIVE_REACH = 3


class _Cue(NamedTuple):
    part: Literal["before", "after", "alternative", "aside", "break", "particular"]
    assertion: Assertion = "present"


class Asserter:
    def __init__(self, lexicon: Lexicon) -> None:
        self._cues, self._answers = PhraseIndex[_Cue](), PhraseIndex[Assertion]()
        for assertion, cues in lexicon.cues.items():
            self._cues.add(cues.before, _Cue("before", assertion))
            self._cues.add(cues.after, _Cue("after", assertion))
            self._answers.add(cues.answers, assertion)
        self._cues.add(lexicon.alternatives, _Cue("alternative"))
        self._cues.add(lexicon.asides, _Cue("aside"))
        self._cues.add(lexicon.breaks, _Cue("break"))
        self._cues.add(lexicon.particulars, _Cue("particular"))

    def clauses(self, stems: Sequence[str]) -> list[range]:
        """Cut a sentence where no cue may reach across."""
        cuts = {
            cue.stop if stems[cue.start] == ";" else cue.start
            for cue in longest(self._cues.find(stems))
            if cue.meaning.part == "break"
        }
        return [range(*ends) for ends in pairwise(sorted({0, *cuts, len(stems)}))]

    def judge(self, stems: Sequence[str], mentions: Sequence[Named]) -> list[Assertion | None]:
        """Judge a clause's mentions. One that says nothing of the film gets None."""
        cues = [
            cue
            for cue in longest(self._cues.find(stems))
            if not any(
                mention.start <= cue.start and cue.stop <= mention.stop for mention in mentions
            )
            or cue.meaning.part == "particular"
        ]
        clause = _Clause(stems, cues, mentions, self._answers)
        return [clause.assertion_of(mention) for mention in mentions]

    def lead_in(self, stems: Sequence[str]) -> Sequence[str]:
        """Give the words of a line such as "No evidence of:", which governs the list below."""
        has_cue = any(
            cue.meaning.part == "before" and cue.meaning.assertion != "present"
            for cue in longest(self._cues.find(stems))
        )
        return stems[:-1] if has_cue and stems[-1] == ":" else ()


class _Clause:
    def __init__(
        self,
        stems: Sequence[str],
        cues: list[Hit[_Cue]],
        mentions: Sequence[Named],
        answers: PhraseIndex[Assertion],
    ) -> None:
        self._stems, self._cues, self._mentions, self._answers = stems, cues, mentions, answers
        self._joints = [
            place
            for place, word in enumerate(stems)
            if word in JOINTS and not any(cue.start <= place < cue.stop for cue in cues)
        ]

    def assertion_of(self, mention: Named) -> Assertion | None:
        if self._is_aside(mention) or self._only_heads(mention):
            return None
        assertion = self._field_value(mention)
        if assertion is None:
            before, after = self._from_before(mention), self._from_after(mention)
            # In "the possible nodule is not seen", the verb has the last word.
            is_denied = before == "absent" and after != "resolved"
            assertion = before if is_denied or after == "present" else after
        if assertion == "present" and (mention.is_hint or self._is_alternative(mention)):
            return "uncertain"
        return assertion

    def _is_aside(self, mention: Named) -> bool:
        is_aside = False
        for cue in self._cues:
            if cue.stop <= mention.start and cue.meaning.part == "aside":
                is_aside = self._reaches(cue, mention)
            elif cue.stop <= mention.start and self._stems[cue.start] == "there":
                is_aside = False
        return is_aside

    def _from_before(self, mention: Named) -> Assertion:
        """The nearest cue decides, but "no opacity to suggest pneumonia" stays a denial."""
        assertion: Assertion = "present"
        for cue in self._cues:
            if cue.meaning.part == "before" and cue.stop <= mention.start:
                if self._closes(cue) or not self._reaches(cue, mention):
                    continue
                if (assertion, cue.meaning.assertion) != ("absent", "uncertain"):
                    assertion = cue.meaning.assertion
        return assertion

    def _from_after(self, mention: Named) -> Assertion:
        for cue in self._cues:
            if cue.start >= mention.stop and cue.meaning.part in ("before", "after"):
                if self._closes(cue):
                    reaches = self._reaches_back(cue, mention)
                    return self._closing(cue) if reaches else "present"
                if cue.meaning.assertion == "present" or self._names_any(cue.stop):
                    break
        return "present"

    def _closes(self, cue: Hit[_Cue]) -> bool:
        """Tell whether a cue looks back. "Resolved" can look either way, as its place shows."""
        parts = {other.meaning.part for other in self._cues if other[:2] == cue[:2]}
        if not {"before", "after"} <= parts:
            return "after" in parts
        item = self._item_at(cue.start)
        rest = self._stems[cue.stop : item.stop]
        if not rest or rest[0] in AFTER_A_VERDICT or not rest[0].isalnum():
            return self._names_any(0, cue.start)
        # "A mass, likely malignant" casts no doubt on the mass.
        is_adjective = cue.meaning.assertion == "uncertain" or self._names_any(
            cue.stop, cue.stop + 1
        )
        return not is_adjective and self._names_any(item.start, cue.start)

    def _closing(self, cue: Hit[_Cue]) -> Assertion:
        own = (other.meaning for other in self._cues if other[:2] == cue[:2])
        return next(meaning.assertion for meaning in own if meaning.part == "after")

    def _reaches(self, cue: Hit[_Cue], mention: Named) -> bool:
        """A cue carries on through a list, and stops at an item that is a statement of its own."""
        # In a template that has lost its line breaks, the next field begins anew.
        if ":" in self._stems[: cue.start] and ":" in self._stems[mention.stop :][:1]:
            return False
        for joint in self._joints:
            if cue.stop <= joint < mention.start:
                # As in "no acute, displaced fracture is seen".
                is_adjective = joint == cue.stop + 1 and not self._names_any(cue.stop, joint)
                if joint == cue.stop or self._is_statement(self._item_at(joint + 1), is_adjective):
                    return False
        return True

    def _is_statement(self, item: range, follows_an_adjective: bool) -> bool:
        if not item or self._stems[item.start] in LIST_ENDINGS:
            return False
        if follows_an_adjective:
            return self._has(item[:1], "particular")
        if self._ends_a_list(item.start):
            # "No mass, large effusion or fracture" is a list, but not with "small left effusion".
            opening = [place for place in item[:2] if self._has([place], "particular")]
            return len(opening) > 1 or self._stems[item.start] == "the"
        return self._has(item, "particular")

    def _ends_a_list(self, start: int) -> bool:
        """Tell whether an "or" lies ahead, before any cue that would begin another list."""
        cues = (cue.start for cue in self._cues if cue.meaning.part == "before")
        stop = next((place for place in cues if place >= start), len(self._stems))
        return bool(LIST_ENDINGS.intersection(self._stems[start:stop]))

    def _reaches_back(self, cue: Hit[_Cue], mention: Named) -> bool:
        own = self._item_at(cue.start)
        if mention.start >= own.start:
            return True
        words = set(self._stems[own.start : cue.stop])
        is_list = words & (PLURAL_VERBS | LIST_ENDINGS)
        earlier = self._stems[self._item_at(mention.start).start : own.start]
        # "Effusion, now resolved" has no other subject.
        is_bare = own.start == cue.start and len(self._joints_in(mention.stop, cue.start)) == 1
        is_particular = "," in earlier and self._has(self._item_at(mention.start), "particular")
        return is_bare or bool(is_list and not is_particular and not VERBS.intersection(earlier))

    def _field_value(self, mention: Named) -> Assertion | None:
        """Read "Effusion: none", "Effusion - no", "Effusion (+)" or a table's row."""
        stems, stop = self._stems, self._item_at(mention.start).stop
        if len(stems) == mention.stop + 1 and stems[-1].isalpha():
            # Not "present", since "no effusion present" ends in that too.
            answers = (answer.meaning for answer in self._answers.find(stems[-1:]))
            return next((answer for answer in answers if answer != "present"), None)
        marks = [place for place in range(mention.stop, stop) if stems[place] in FIELD_MARKS]
        for mark in (
            place for place in marks if not self._has(range(mention.stop, place), "before")
        ):
            value = stems[mark + 1 :]
            for answer in self._answers.find(value):
                rest = value[answer.stop : answer.stop + 1]
                is_whole = not rest or rest[0] in VALUE_ENDS or rest[0] in ")]"
                is_before_a_field = ":" in value[answer.stop + 1 : answer.stop + 4]
                if answer.start == 0 and (is_whole or is_before_a_field):
                    return answer.meaning
            if stems[mark] == ":":
                leading = (cue for cue in self._cues if cue.start == mark + 1)
                for cue in leading:
                    is_cue = cue.meaning.part in ("before", "after")
                    if is_cue and not self._names_any(cue.stop, stop):
                        return cue.meaning.assertion
                # A field that was left blank.
                return None if any(map(str.isalnum, value)) else "uncertain"
        return None

    def _only_heads(self, mention: Named) -> bool:
        """In "Effusion/pneumothorax: small effusion", the value says which of them it means."""
        if ":" not in self._stems[mention.stop :] or ":" in self._stems[: mention.start]:
            return False
        colon = self._stems.index(":")
        heading = {other.finding for other in self._mentions if other.stop <= colon}
        return any(other.finding in heading for other in self._mentions if other.start > colon)

    def _is_alternative(self, mention: Named) -> bool:
        # "No change in the effusion or pneumothorax" has both.
        is_unchanged = any(
            cue.meaning == _Cue("before", "present")
            and self._stems[cue.start] in ("no", "without")
            and cue.stop <= mention.start
            for cue in self._cues
        )
        return not is_unchanged and any(
            cue.meaning.part == "alternative"
            and (cue.start == mention.stop or 0 <= mention.start - cue.stop < ALTERNATIVE_REACH)
            # As in "left or right effusion".
            and not self._has(range(cue.start - 1, cue.start), "particular")
            for cue in self._cues
        )

    def _item_at(self, place: int) -> range:
        """Give the words between the joints on either side."""
        start = max((joint + 1 for joint in self._joints if joint < place), default=0)
        later = (joint for joint in self._joints if joint >= place)
        return range(start, min(later, default=len(self._stems)))

    def _joints_in(self, start: int, stop: int) -> list[int]:
        return [joint for joint in self._joints if start <= joint < stop]

    def _names_any(self, start: int, stop: int | None = None) -> bool:
        stop = len(self._stems) if stop is None else stop
        return any(start <= mention.start < stop for mention in self._mentions)

    def _has(self, words: Sequence[int], part: str) -> bool:
        return any(cue.meaning.part == part and cue.start in words for cue in self._cues)
