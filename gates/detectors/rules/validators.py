"""The checks that a rule may name: checksums, calendars, and what random keys look like."""

import datetime
import ipaddress
import itertools
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib import import_module

import regex
from stdnum import luhn
from stdnum.us import ssn

from gates.known.common_words import is_common

__all__ = ["VALIDATORS", "is_placeholder", "looks_random"]

_NO_DIGIT = re.compile(r"\D")
_ISSUED_CARD = re.compile(r"[2-6]\d{12,18}|1800\d{11}|(?:50|5[6-9]|6\d)\d{10}")
_LONG_UNBROKEN_RUN = re.compile(r"[A-Za-z\d]{32}")
_WELL_KNOWN_MULTICAST = re.compile(r"(?i)ff0[\da-f]::")
_EXTENSION = re.compile(r"(?i)\s?(?:x|ext).*")
_PHONE_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "IN", "BR", "AU")
# A date with no word of birth near it counts as a birth date only if an adult could have it.
_ADULTS_BIRTH_YEARS = range(1900, 2011)
_NATIONAL_NUMBERS = (
    "es.dni", "es.nie", "it.codicefiscale", "br.cpf", "cn.ric", "se.personnummer", "fi.hetu", "fr.nir", "mx.curp",
    "ch.ssn",
)  # fmt: skip
# The plug-ins of detect-secrets whose patterns know a key by itself. Nothing is sent to a provider.
_KEY_PLUGINS = {
    "azure_storage_key": "AzureStorageKeyDetector", "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector", "jwt": "JwtTokenDetector", "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector", "sendgrid": "SendGridDetector", "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector", "stripe": "StripeDetector", "artifactory": "ArtifactoryDetector",
}  # fmt: skip
_PLACEHOLDER = regex.compile(
    r"""(?i)
      [\W_]* (?: n/?a | nan | null | nil | none | unknown | undefined | true | false | yes | no | string | str
               | redacted | inherit | hidden | empty | missing | not\ (?:set|given|provided|available|specified)
               | tbd | x{3,} ) [\W_]*
    | [\W_]{0,4} | \W?([\W_])\1*\W?                           # too few signs to be a password
    | \$\{.*\} | (?-i:\$[A-Z]+(?:_[A-Z]+)*) | \$\d | %\w+%             # a shell's variable
    | \$\(.*\) | \$\([a-z_]+(?:\ .*)?                                  # a command's output, or the start of one
    | \{\{.*\}\} | \{[\w.]*\} | %\(?\w*\)?[sv]                         # a template's
    | <[^<>@]*> | \[[\p{L}' ]+\] | your[_-][\w-]+                      # a blank to fill in
    """,
    regex.VERBOSE,
)
_LONGEST_PLACEHOLDER = 200
_HARDLY_A_WORD = 2.0  # A Zipf frequency: once in ten million words.
_SHORTEST_RANDOM = 12
# The share of neighbouring characters that differ in class, with digits and without. Words have fewer.
_CHANGES_WITH_DIGITS = 0.22
_CHANGES_WITHOUT_DIGITS = 0.3
# By chance, about a quarter of the characters stand in what could be a word.
_SHARE_IN_WORDS = 0.7
_SHARE_IN_ORDER = 0.9


def is_placeholder(value: str) -> bool:
    """Whether a value only says that there is none, or stands for one."""
    return len(value) < _LONGEST_PLACEHOLDER and bool(_PLACEHOLDER.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether digits, capitals and small letters alternate as they do by chance, and not as in words."""
    classes = [_class_of(character) for character in value if character.isalnum()]
    # A capital before a small letter is how a word starts, and so is no change.
    changes = sum(first != second and (first, second) != ("A", "a") for first, second in itertools.pairwise(classes))
    enough = _CHANGES_WITH_DIGITS if "0" in classes else _CHANGES_WITHOUT_DIGITS
    return len(classes) >= _SHORTEST_RANDOM and changes >= enough * len(classes)


def _is_identifier_of_words(value: str) -> bool:
    """Whether most of a value is words, as in `getUserName2`."""
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}|[A-Z][a-z](?=[A-Z][a-z]{2})", value)))
    return in_words >= _SHARE_IN_WORDS * len(value)


def _is_alphabet(value: str) -> bool:
    """Whether the characters are all but sorted, as in a list of the letters that a program accepts."""
    rises = sum(first <= second for first, second in itertools.pairwise(value.lower()))
    return rises >= _SHARE_IN_ORDER * len(value)


def _is_bare_key(value: str) -> bool:
    """Whether a value can be a key with no prefix or label to say so."""
    return looks_random(value) and not _is_identifier_of_words(value) and not _is_alphabet(value)


def _is_not_words(value: str) -> bool:
    """Whether a value is no identifier made of words. After a provider's prefix, that is enough for a key."""
    if looks_random(value) or len(_digits(value)) >= 4 or _LONG_UNBROKEN_RUN.search(value):
        return True
    capitals = sum(character.isupper() for character in value)
    return 3 <= capitals < len(value) - 6 and not _is_identifier_of_words(value) and value.count("_") < 4


def _class_of(character: str) -> str:
    """One character that stands for all of this one's class: digits, capitals or small letters."""
    if character.isdecimal():
        return "0"
    return "A" if character.isupper() else "a"


def _digits(value: str) -> str:
    return _NO_DIGIT.sub("", value)


def _is_issued_card(value: str) -> bool:
    return bool(_ISSUED_CARD.fullmatch(_digits(value)))


def _passes_luhn(value: str) -> bool:
    return bool(luhn.is_valid(_digits(value)))


def _is_ip_address(value: str) -> bool:
    """Whether a value is an IP address that could be somebody's. It may be defanged, or padded with zeros."""
    plain = value.replace("[.]", ".").replace("-", ".")
    if ":" not in plain:
        plain = re.sub(r"(?<![^.])0+(?=\d)", "", plain)
    try:
        address = ipaddress.ip_address(plain)
    except ValueError:
        return False
    if _WELL_KNOWN_MULTICAST.match(plain):
        return False
    # Short hexadecimal words around `::` are more often code, and a loopback address or a netmask is nobody's.
    return not (address.is_loopback or address.is_unspecified or plain.startswith("255.") or len(_digits(plain)) < 3)


def _has_phone_length(value: str) -> bool:
    return 7 <= len(_digits(_EXTENSION.sub("", value))) <= 15


@lru_cache(4096)
def _phone_validity(number: str, region: str | None) -> str:
    """Say whether a number is `valid` in a region, only `possible` by its length, or neither (an empty string)."""
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return ""
    if not phonenumbers.is_possible_number(parsed):
        return ""
    return "valid" if phonenumbers.is_valid_number(parsed) else "possible"


def _international_validity(value: str) -> str:
    """The `_phone_validity` of a number that starts with its country's code."""
    digits = _digits(_EXTENSION.sub("", value))
    return _phone_validity("+" + digits.removeprefix("00"), None) if _has_phone_length(value) else ""


def _is_national_phone(value: str) -> bool:
    number = _EXTENSION.sub("", value)
    return 9 <= len(_digits(number)) <= 13 and any(
        _phone_validity(number, region) == "valid" for region in _PHONE_REGIONS
    )


def _year_of_date(value: str) -> int | None:
    """The year of a date, or None if no order of its day and month is in the calendar."""
    numbers = [int(number) for number in re.findall(r"\d+", value)]
    is_year_first = numbers[0] > 999
    year, *rest = numbers if is_year_first else numbers[::-1]
    # With a month's name there is only the day to check.
    orders = [rest, rest[::-1]] if len(rest) == 2 else [[1, *rest]]
    for month, day in orders:
        try:
            datetime.date(year or 2000, month, day)
        except ValueError:
            continue
        return year
    return None


def _is_iban(value: str) -> bool:
    from stdnum import iban

    return bool(iban.is_valid(value, check_country=False))


def _is_like_an_iban(value: str) -> bool:
    """Whether a value is a miscopied IBAN: it has a country's code, enough digits, and a digit in its last group."""
    from stdnum import numdb

    is_country = bool(numdb.get("iban").info(value[:2])[0][1])
    return is_country and len(_digits(value)) >= 12 and not value.split()[-1].isalpha()


def _is_national_number(module: str, value: str) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(value))


def _is_identifier(value: str) -> bool:
    """Whether a value has enough digits to identify somebody: six if it is only digits, and otherwise five."""
    digits = len(_digits(value))
    return digits >= (6 if digits == len(value) else 5)


@cache
def _key_patterns() -> list[re.Pattern[str]]:
    """The patterns of providers' keys, from detect-secrets."""
    plugins = [getattr(import_module(f"detect_secrets.plugins.{name}"), kind) for name, kind in _KEY_PLUGINS.items()]
    return [pattern for plugin in plugins for pattern in plugin.denylist]


def _is_providers_key(value: str) -> bool:
    return _is_not_words(value) and any(pattern.match(value) for pattern in _key_patterns())


VALIDATORS: dict[str, Callable[[str], bool]] = {
    "issued card": _is_issued_card,
    "luhn": _passes_luhn,
    "issued card and luhn": lambda value: _is_issued_card(value) and _passes_luhn(value),
    "issued ssn": lambda value: bool(ssn.is_valid(_digits(value))),
    "ip address": _is_ip_address,
    "phone length": _has_phone_length,
    "valid international phone": lambda value: _international_validity(value) == "valid",
    "possible international phone": lambda value: bool(_international_validity(value)),
    "national phone": _is_national_phone,
    "date": lambda value: _year_of_date(value) is not None,
    "adult's birth date": lambda value: _year_of_date(value) in _ADULTS_BIRTH_YEARS,
    "iban": _is_iban,
    "like an iban": _is_like_an_iban,
    "identifier": _is_identifier,
    "random": looks_random,
    "random, and no identifier": _is_bare_key,
    "no words": _is_not_words,
    "unknown word": lambda value: not is_common(value, _HARDLY_A_WORD),
    "provider's key": _is_providers_key,
    "no placeholder": lambda value: not is_placeholder(value) and not is_placeholder(value.rpartition(":")[2]),
    **{name: partial(_is_national_number, name) for name in _NATIONAL_NUMBERS},
}
