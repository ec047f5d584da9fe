"""The words with which a radiologist voices doubt. Phrases here are words joined by spaces."""

import re

# These cast doubt on what follows them, and none on what went before: "a mass suspicious for…".
ONWARD = (
    r"suggest(s|ing|ive)?|(concern(ing)?|suspicio(n|us)|worrisome|question) (for|of)"
    r"|(evaluate|assess) for|r / o"
)
# The month has a number or a preposition beside it.
MAY = r"(?<!since )(?<!from )(?<!\bin )may(?! \d)"
MODAL = rf"{MAY}|might|could|possibl[ey]|probabl[ey]|questionabl[ey]|query|suspect(ed)?|rule out"
NOT_EXCLUDED = r"(not|cannot|can . t|difficult to)( \w+){0,2} (excluded?|ruled? out)"

HEDGE_WORDS = re.compile(rf"\b({ONWARD}|{MODAL}|{NOT_EXCLUDED}|equivocal|versus|vs)\b|\?")
ANYWHERE = re.compile(rf"({ONWARD})\b|\? \w")
AFTER_A_JOINT = re.compile(rf"({MODAL})\b")
AFTER_A_COMMA = re.compile(rf"(\w+ ){{0,4}}{NOT_EXCLUDED}\b")


def opens_hedge(before: str, ahead: str) -> bool:
    """Tell whether the phrase `ahead` starts a doubt that does not reach back past `before`."""
    return bool(
        ANYWHERE.match(ahead)
        or (before in (",", "and", "which", "with") and AFTER_A_JOINT.match(ahead))
        or (before == "," and AFTER_A_COMMA.match(ahead))
    )
