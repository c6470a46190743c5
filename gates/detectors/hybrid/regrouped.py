"""Rules for a number that is named for what it is, and has its separators in unusual places."""

from stdnum import luhn

from gates.detectors.rules.rule import Rule
from gates.detectors.rules.validation import LIKELY

__all__ = ["REGROUPED"]

_SSN = r"\bss[n#]|social[ _]?security"


def _digits(fewest: int, most: int) -> str:
    """So many digits in any groups, with no further digit beside them."""
    more = rf"(?:(?: ?[./_-] ?| )?\d){{{fewest - 1},{most - 1}}}"
    return rf"(?<![\p{{Latin}}\d]|\d[ ./_-])\d{more}(?![ ./_-]?\d|\p{{Latin}})"


def _social_security(_: str, cued: bool) -> float:
    return LIKELY if cued else 0.0


def _card(value: str, cued: bool) -> float:
    return LIKELY if cued and luhn.is_valid("".join(filter(str.isdecimal, value))) else 0.0


REGROUPED = (
    Rule("ssn", r"\d(?:\D{0,3}\d){8}", _digits(9, 9), _social_security, _SSN),
    # Straight after its name, a number with a few digits lost or repeated is still one.
    Rule(
        "ssn",
        r"\d(?:\D{0,3}\d){6}",
        rf"(?<=(?i:(?:{_SSN})(?: number)?(?: is)?)[ :#]{{1,3}})" + _digits(7, 13),
        _social_security,
        _SSN,
    ),
    Rule("credit_card", r"\d(?:\D{0,3}\d){12}", _digits(13, 19), _card, r"\b(?:card|visa|mastercard|amex)\b"),
)
