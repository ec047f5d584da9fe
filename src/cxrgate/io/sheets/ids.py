"""What becomes of ids in spreadsheets, data frames and anonymisers."""

import pandas as pd

# Scientific notation, or more digits than a float holds.
ROUNDED = r"[0-9]([.,][0-9]+)?[eE]\+[0-9]+|[0-9]{16,}[.,]0+"
PLACEHOLDER = (
    r"(?i)anon(ym(ous|i[sz]ed)?)?([ _^-]?(patient|id))?|de-?identified|redacted|removed"
    r"|unknown|missing|none|null|nan|<na>|#?n/?a|no[ _-]?id|x{3,}|[-?*._]+|#[a-z/0]+[!?]"
)
PLACEHOLDER_REMEDY = (
    "Give each patient an id of their own, such as a pseudonym. If nobody can tell them apart, "
    "repeat the film's id there: each film then counts as its own patient."
)


def without_decimals(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Undo a whole number's passage through a float.

    >>> without_decimals(pd.Series(["9001.0", "1.2.0", "10"])).tolist()
    ['9001', '1.2.0', '10']
    """
    is_float = ids.str.fullmatch(r"[0-9]+[.,]0+")
    # Beside 7.1 and 7.2, the id 7.0 is meant.
    if not is_float.any() or ids[~is_float].str.fullmatch(r"[0-9]+[.,][0-9]+").any():
        return ids
    return ids.mask(is_float, ids.str.replace(r"[.,]0+$", "", regex=True))


def as_numbers(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Spell numeric ids as they would be after a spreadsheet had taken them for numbers.

    >>> as_numbers(pd.Series(["00417", "417.0", "0a"])).tolist()
    ['417', '417', '0a']
    """
    return ids.str.replace(r"^0*([0-9]+)(?:[.,]0+)?$", r"\1", regex=True)


def mismatch_cause(unmatched: "pd.Series[str]", known: "pd.Series[str]") -> str:
    """Say why ids match none of the known ones, if it is that one side's became numbers."""
    if unmatched.empty:
        return ""
    twins = known[as_numbers(known).isin(as_numbers(unmatched))]
    if twins.empty:
        return ""
    theirs = twins.iloc[0]
    ours = unmatched[as_numbers(unmatched) == as_numbers(twins).iloc[0]].iloc[0]
    change = "lost their leading zeros" if (ours + theirs).isdigit() else "become decimals"
    return (
        f'"{ours}" is "{theirs}" on the other side, so one side\'s ids have {change}. '
        "Export that table again with that column as text."
    )
