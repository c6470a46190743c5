"""Postal addresses in the layouts of English, of much of Europe and of Japan."""

from gates.detectors.rules.rule import Rule
from gates.detectors.rules.validation import LIKELY, PLAUSIBLE, SURE

__all__ = ["ADDRESSES", "POSTCODE"]

POSTCODE = (
    r"(?:\d{5}(?:-\d{3,4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2}"
    r"|\d\d-\d{3}|\d{3}[ -]\d{2,4}"
    r"|\d{4}-\d{3}|\d{4,6})(?![\w%]|[.,:/-]\d)"
)

_WORD = r"\p{Lu}[\p{L}'’-]{0,30}+"  # noqa: RUF001
_PLACE = rf"(?:St\. )?{_WORD}(?: (?:(?:upon|on|am|an der|im|de|del|la|sur) )?{_WORD}){{0,3}}"
_NEXT = r"(?:,? ?\r?\n[ \t]{0,16}|,? )"
_WAYS = (
    "Street|Avenue|Road|Lane|Drive|Boulevard|Court|Place|Terrace|Way|Close|Crescent|Circle|Parkway|Highway|Square|Gardens"
    "|Grove|Trail|Mews|Plaza|Alley|Parade|Quay"
)
_SHORT_WAYS = "St|Ave|Rd|Ln|Dr|Blvd|Ct|Pl|Pkwy|Hwy|Sq|Cir|Ter"
_UNIT = r"(?:(?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor|Room|Studio)\.? #?|#)\d{1,5}[A-Za-z]?\b"
_HOUSE = r"\d{1,6}[A-Za-z]?(?:[/-]\d{1,4}[A-Za-z]?)?\b"
_TOWN_THEN_CODE = rf"{_NEXT}{_PLACE}(?:{_NEXT}{_PLACE}){{0,2}}{_NEXT}{POSTCODE}"
_CODE_THEN_TOWN = rf"{_NEXT}{POSTCODE},? {_PLACE}"
_START = r"(?<![\w.,$€£-])(?=[\d\p{Lu}#])"

_ENGLISH = (
    rf"{_START}(?:{_UNIT}{_NEXT})?(?:{_HOUSE},? (?:(?:{_WORD}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,4}}"
    rf"(?:(?i:{_WAYS})\b|(?:{_SHORT_WAYS})\b(?:\.(?=,| {_UNIT}))?)(?: [NS]?[EW]?(?<! )\b)?|P\.? ?O\.? Box \d{{1,6}})"
    rf"(?:{_NEXT}{_UNIT})?(?:{_TOWN_THEN_CODE}|, {_PLACE}(?:, [A-Z]{{2}}\b)?(?=[.;\n]|\Z| \p{{Ll}}))?"
)
_AMERICAN = (
    rf"{_START}(?:{_HOUSE} {_PLACE}(?:{_NEXT}{_UNIT})?{_NEXT})?{_PLACE}, (?:A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI"
    r"|I[ADLN]|K[SY]|LA"
    r"|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|P[AR]|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]),? \d{5}(?:-\d{4})?\b"
)
_SUFFIXES = r"stra(?:ß|ss)e|str\.|weg|platz|allee|gasse|ring|damm|straat|laan|gracht|plein|gatan|vägen|vej|gade|katu"
_NUMBER_LAST = (
    rf"(?<![\w-])(?=[\p{{Lu}}ua])(?:\p{{Lu}}[\p{{L}}-]{{2,40}}(?:(?<=\p{{L}})ring {_HOUSE}"
    rf"(?={_CODE_THEN_TOWN})|(?i:{_SUFFIXES.replace('|ring', '')}) ?{_HOUSE})"
    rf"|{_WORD} (?:Stra(?:ß|ss)e|Str\.|Weg|Platz|Allee) {_HOUSE}"
    rf"|(?:Calle|C/|Avenida|Avda\.|Paseo|Plaza|Via|Viale|Piazza|Corso|Rua|[Uu]l\.|[Uu]lica|al\.|Aleja) "
    rf"(?:(?:de|del|la|los|las|di|da|do) ){{0,2}}{_PLACE},? (?:n[º°o]\.? ?)?{_HOUSE})(?:{_CODE_THEN_TOWN})?"
)
_FRENCH = (
    rf"{_START}\d{{1,4}}(?: ?bis)?,? (?:[Rr]ue|avenue|boulevard|chemin|impasse|allée|quai) "
    rf"(?:(?:de|du|des|la) |[ld]'){{0,2}}{_PLACE}(?:{_CODE_THEN_TOWN})?"
)
_JAPANESE = (
    r"(?:〒 ?\d{3}-\d{4} ?)?(?:東京都|北海道|(?:京都|大阪)府|\p{Han}{2,3}県)[\p{Han}\p{Katakana}ヶ]{1,8}[市区町村郡]"
    r"[\p{Han}\p{Katakana}ヶー]{0,16}\d{1,4}(?:(?:丁目|番地?|-)\d{1,4}){0,3}(?:丁目|番地?|号)?|〒 ?\d{3}-\d{4}"
)

ADDRESSES = (
    Rule(
        "address",
        rf"\d[A-Za-z]?,? [\p{{Lu}}\d].{{0,80}}(?:(?i:{_WAYS})|{_SHORT_WAYS})\b|Box \d",
        _ENGLISH,
        lambda *_: SURE - 0.03,
        runs_on=True,
    ),
    Rule("address", r"[A-Z]{2},? \d{5}", _AMERICAN, lambda *_: SURE - 0.03, runs_on=True),
    Rule(
        "address",
        rf"(?i:{_SUFFIXES}) ?\d|Calle|C/|Av[ed]|Paseo|P[li]az|Via|Corso|Rua|[Uua]l[.ie]",
        _NUMBER_LAST,
        lambda *_: SURE - 0.03,
        runs_on=True,
    ),
    Rule(
        "address",
        r"[Rr]ue |avenue |boulevard |chemin |impasse |allée |quai ",
        _FRENCH,
        lambda *_: SURE - 0.03,
        runs_on=True,
    ),
    Rule("address", r"[〒市区町村郡]", _JAPANESE, lambda *_: SURE - 0.03),
    Rule(
        "address",
        r"\d[A-Z]? \d[A-Z]{2}",
        r"\b[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]? \d(?![GMTK]B|[AP]M)[ABD-HJLNP-UW-Z]{2}\b",
        lambda *_: PLAUSIBLE,
    ),
    Rule(
        "address",
        r"(?i)zip|post",
        rf"(?i:\bzip(?: ?code)?|\bpost(?:al)? ?code)(?: is)?\W{{1,3}}\K{POSTCODE}",
        lambda *_: LIKELY,
    ),
)
