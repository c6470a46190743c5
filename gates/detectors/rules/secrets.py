"""Keys, tokens, passwords and the logins in connection strings. Providers' patterns come from detect-secrets."""

import itertools
import re
from functools import cache
from importlib import import_module

import regex

from gates.detectors.rules.rule import Rule
from gates.detectors.rules.validation import LIKELY, PLAUSIBLE, SURE

__all__ = ["SECRETS", "is_placeholder", "looks_random"]

# The plug-ins whose patterns know a key by itself. Only their patterns are used: nothing is sent to a provider.
_PLUGINS = {
    "aws": "AWSKeyDetector", "azure_storage_key": "AzureStorageKeyDetector", "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector", "jwt": "JwtTokenDetector", "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector", "sendgrid": "SendGridDetector", "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector", "stripe": "StripeDetector", "artifactory": "ArtifactoryDetector",
}  # fmt: skip
# Prefixes that the library lacks, those of the model providers above all.
_PREFIXED = re.compile(
    r"(?:sk|rk|key|api|tok|token|secret|hf|gsk|xai|pplx|r8|glpat|github_pat|gh[pousr]|whsec|shpat|dop_v1|lsv2"
    r"|pypi|nvapi)"
    r"[_-][\w-]{16,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|\d{8,10}:AA[\w-]{33}"
)
# What APIs put before an id.
_ID = re.compile(r"(?!xox|npm_|sq0)[a-z]{2,12}[_-]")
_PLACEHOLDER = regex.compile(
    r"(?i)[\W_]*(?:n/?a|nan|null|nil|none|unknown|undefined|true|false|yes|no|string|str|redacted|hidden|empty|missing"
    r"|not (?:set|given|provided|available|specified)|tbd|x{3,})?[\W_]*|\$\{\w+\}|(?-i:\$[A-Z]+(?:_[A-Z]+)*)|<[^<>@]*>"
    r"|\{\{?[\w. ]*\}\}?|%\(?\w*\)?s"
    r"|\[[\p{L}' ]+\]|your[_-][\w-]+"
)
_TERM = regex.compile(
    r"(?i)(?:sha|md|base|argon|pbkdf|utf|aes|rsa|ssh|oauth|ipv|http|x)\d+\w{0,2}|\d+(?:st|nd|rd|th|\p{L}{0,5}s)|\w+_\w+"
)
_CUE = r"(?:api|access|private|auth|\b(?:the|my|your|his|her|their|this)).?key|\btoken\b|secret|passw|credential"
_BASE64_LINE = r"(?:[A-Za-z\d+/=]{1,4096}+|[A-Z][\w-]{1,20}: [^\r\n]{1,80}+)"


def is_placeholder(value: str) -> bool:
    """Whether a value only says that there is none, or stands for one."""
    return len(value) < 200 and bool(_PLACEHOLDER.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether digits, capitals and small letters alternate as they do by chance, and not as in words."""
    classes = [0 if each.isdecimal() else 1 if each.isupper() else 2 for each in value if each.isalnum()]
    changes = sum(first != second and (first, second) != (1, 2) for first, second in itertools.pairwise(classes))
    return len(classes) >= 12 and changes >= len(classes) * (0.22 if 0 in classes else 0.3)


@cache
def _providers() -> list[re.Pattern[str]]:
    plugins = (getattr(import_module(f"detect_secrets.plugins.{name}"), kind) for name, kind in _PLUGINS.items())
    return [pattern for plugin in plugins for pattern in plugin.denylist]


class _Token(Rule):
    def judged(self, text: str, match: regex.Match, cued: bool) -> tuple[int, float]:
        """A provider's key, or a random string that a word announces, or one that is neither an id nor a hash."""
        value, end = match[0], match.end()
        if _PREFIXED.fullmatch(value) and (looks_random(value) or sum(map(str.isdecimal, value)) >= 4):
            return end, SURE + 0.04
        if _ID.match(value) or value.isdecimal() or not (regex.search(r"\d", value) or looks_random(value)):
            return end, 0.0
        if regex.search(r"\p{Lu}|^xox|^npm_|^sq0|-us\d", value) and any(each.match(value) for each in _providers()):
            return end, SURE + 0.04
        if not looks_random(value) or text[match.start() - 1 : match.start()] == "/" or len(value) > 128:
            return end, 0.0
        mixed = value.isalnum() and not (value.islower() or value.isupper())
        return end, PLAUSIBLE if mixed or (cued and "." not in value) else 0.0


def _spoken(value: str, cued: bool) -> float:
    """After "is", an ordinary word says something about the secret and is not it."""
    word = regex.fullmatch(r"\p{L}\p{Ll}*(?:[-'/]\p{L}+)*|\p{Lu}{1,8}|\d{1,5}|[\d-]+(?:st|nd|rd|th|-\p{L}+)", value)
    return 0.0 if word or len(value) < 6 or is_placeholder(value) or regex.search(r"\w\(|://", value) else LIKELY + 0.04


def _given(value: str, cued: bool) -> float:
    return 0.0 if is_placeholder(value.rpartition(":")[2]) else SURE + 0.04


SECRETS = (
    Rule(
        "secret",
        r"(?i)passw",
        r"(?<![^\s(\"'`*])(?=[^\s\"'`]{0,63}\d)(?=[^\s\"'`]{0,63}\p{Ll}{2})[\p{L}\d$@!#][\w$@!#%&^*+]{5,63}"
        r"(?=[.,;:)]{0,2}(?:[\s\"'`]|\Z))",
        lambda value, cued: PLAUSIBLE if cued and not _TERM.fullmatch(value) else 0.0,
        r"\bpassw(?:ord|ort|d)s?\b(?=[^.\n]{0,60}\Z)",
    ),
    Rule(
        "secret",
        r"(?i)pin|cv[vc]",
        r"(?:\bPIN|(?i:\bcv[vc]2?|\bpin (?:code|number)|\b(?:my|her|his) pin))(?: is| was)? \K\d{3,8}\b",
        _given,
    ),
    Rule("secret", "mysql|mariadb", r"\b(?:mysql\w*|mariadb) [^\n]{0,200}?(?<= )-p\K[^\s\"']{3,256}", _given),
    Rule(
        "secret",
        r"(?i)cookie:",
        r"(?i:\bcookie: )\K[\w.-]{1,64}=[^\s;\"]{1,4096}(?:; [\w.-]{1,64}=[^\s;\"]{1,4096}){0,50}",
        _given,
    ),
    _Token(
        "secret",
        r"[\w+/.=:-]{19}",
        r"(?<![\w+.-])(?:\d{8,10}:(?=AA))?[A-Za-z\d](?:[\w+-]|[./](?=[\w+/-])){18,8192}+={0,2}",
        _given,
        _CUE,
    ),
    Rule("secret", "hooks.slack", r"(?<=hooks\.slack\.com/services/)[\w/]{20,100}", _given),
    Rule(
        "secret",
        "@",
        r"(?<=\w://)[^\s:/@\"']{0,128}:(?!\d{1,5}/)[^\s\"]{1,256}?(?=@[^\s@/\"]*(?:[\s/\"]|\Z))",
        _given,
    ),
    Rule(
        "secret",
        r"(?i)bearer |basic |token ",
        r"(?<=(?i:\bbearer|authorization\W{1,4}(?:basic|token)) )[\w+/.~=-]{7,8192}[\w=]",
        lambda value, _: (
            0.0 if value.isalpha() and not looks_random(value) and value[1:].islower() else _given(value, False)
        ),
    ),
    Rule(
        "secret",
        "--|-u ",
        r"(?:--(?:password|token|api-key|secret) (?!-)|curl [^\n]{0,200}?(?:-u|--user) "
        r"(?=\S+:))[\"']?\K[^\s\"']{3,256}",
        _given,
    ),
    Rule(
        "secret",
        r"(?i)pass|pwd|secret|key|token",
        r"(?i:pass(?:word|phrase|code|wort)|\bpwd|\b(?:api|access|secret|private|auth)[ _-]?(?:key|token))"
        r"(?:(?: (?:for|of|on|to)(?: [\w'.@-]{1,40}){1,4}?)?,?(?: which)? (?:is|was|to|ist|lautet|es)(?: now"
        r"| still| set to)?:?|,)? "
        r"[(*]{0,2}[\"'`“]?\K[^\s\"'`”]{1,256}?(?=[.,;:)*]{0,3}(?:[\s\"'`”]|\Z))",
        _spoken,
    ),
    Rule(
        "secret",
        r"(?i)pass",
        r"(?i:pass(?:word|phrase|code))(?: (?:is|was|to)):? [\"'`“]\K[^\n\"'`”]{3,256}(?=[\"'`”])",
        _given,
    ),
    Rule(
        "secret",
        "PRIVATE KEY",
        rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----(?:\s{{0,16}}{_BASE64_LINE}){{0,200}}"
        rf"(?:\s{{0,16}}-----END [A-Z ]{{1,40}}-----|\s{{0,16}}\Z)?",
        lambda *_: 1.0,
        runs_on=True,
        longest=8192,
    ),
)
