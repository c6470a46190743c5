"""Names, companies, jobs and sexes, where a word beside them leaves no doubt."""

from importlib.resources import files

import regex

from gates.detectors.rules.rule import PROPER, Rule
from gates.detectors.rules.validation import DOUBTFUL, LIKELY, PLAUSIBLE
from gates.text.mask_format import HIDDEN

__all__ = ["PEOPLE"]

_JOBS = "|".join((files(__package__) / "jobs.txt").read_text(encoding="utf-8").split())
_KIN = "mother|father|mum|mom|dad|sister|brother|wife|husband|partner|son|daughter|friend|patient|customer|applicant"
_DESCRIBED = (
    rf"(?:\b(?:work(?:s|ed|ing)?|employed|trained|qualified) as|\bI(?: am|'m| was)|(?:\b(?:s?he|{_KIN})"
    rf"|{HIDDEN})(?: is|'s| was))"
)
_NOBODYS_HOME = regex.compile(
    r"(?i)(?:ec2-|app)?user(?:name)?\d*|admin\w*|ubuntu|runner|public|default|shared|node|app|jovyan|vagrant"
    r"|git|me|you|www"
)

PEOPLE = (
    Rule(
        "sex",
        r"(?i)ma(?:le|n\b)|binary",
        rf"(?i)(?:{_DESCRIBED}(?: an?)?|\d[ -]years?[ -]old,?) \K(?:(?:fe)?male|(?:wo)?man|non-?binary)\b(?!'|-| of\b)",
        lambda *_: PLAUSIBLE,
    ),
    Rule(
        "job_title",
        r"(?i)[sm] an? ",
        rf"(?i){_DESCRIBED} an? (?:[\w-]{{1,20}} )??\K(?:{_JOBS})\b(?!'|-)",
        lambda *_: PLAUSIBLE,
    ),
    Rule(
        "name",
        r"home/|Users[/\\]",
        r"(?<=(?<![\w.-])/home/|[/\\]Users(?:/|\\{1,4}))\p{L}[\w.-]{1,31}(?=[/\\])",
        lambda value, _: DOUBTFUL if _NOBODYS_HOME.fullmatch(value) else PLAUSIBLE,
    ),
    Rule(
        "name",
        r"ame|[MD]r|Ms|Prof",
        r"\b(?:(?<!(?:file|host|model|function|class|table|tool|user|domain) )[Nn]ame is|(?:Mrs?|Ms|Dr"
        rf"|Prof)\.?) \"?\K{PROPER}(?: {PROPER}){{0,3}}",
        lambda *_: PLAUSIBLE,
    ),
    Rule(
        "company",
        r" (?:Inc|L[Lt]|PLC|Gm|Corp|[AK]G|[BNS]\.)",
        rf"\b{PROPER}(?:,? (?:& |and )?{PROPER}){{0,4}},? (?:Inc|LLC|Ltd|PLC|GmbH|Corp|AG|KG|[BN]\.V|S\.[AL])\b",
        lambda *_: PLAUSIBLE,
    ),
    Rule(
        "sex",
        r"(?i)ma(?:le|n\b)|binary|sex|gender",
        r"(?i)\b(?:(?:fe)?male|(?:wo)?man|non-?binary|intersex|transgender)\b",
        lambda _, cued: LIKELY if cued else DOUBTFUL,
        r"\bsex\b|gender|identif(?:y|ies|ied) as",
    ),
)
