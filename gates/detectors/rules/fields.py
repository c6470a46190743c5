"""Values that a key, a header or a label announces. fields.toml says what each kind must be like."""

import re
from collections.abc import Callable, Iterator, Sequence

import regex

from gates.detectors.base import Candidate
from gates.detectors.rules.catalog import SCORES, all_fields, compiled
from gates.detectors.rules.validators import is_placeholder, looks_random
from gates.readers.pairs import labelled_values
from gates.text.labels import field_of, is_sentence, label_words, type_of
from gates.text.mask_format import HIDDEN

__all__ = ["field_candidate", "pair_candidates"]

_FIELD_PRIORITY = 90
# Within a line it is less sure where a value ends, so a rule that knows the value's shape names its type.
_PAIR_PRIORITY = 80
_LONGEST = 250
_MOST_WORDS = 10
_SHORTEST_TOKEN = 8
_NOBODY = re.compile(
    r"""(?i)
      root|admin\w*|postgres|guest|anonymous|system|default     # accounts that a system comes with
    | user(?:name)?\W?\d*|assistant|bot|test|other|org-\w+      # roles and stand-ins
    """,
    re.VERBOSE,
)
_PATH_OR_FORMAT = re.compile(r".*[/{}%<>*].*|.*\.[a-z]{1,4}")
# An address in memory or on a network.
_MACHINE_ADDRESS = re.compile(r"0x.*|[\w.:/\[\]@%-]*[\w\]/]", re.ASCII)
# What is no token: a blank in angle brackets, words with a short number, a number, a version, or text with no digit.
_NO_TOKEN = regex.compile(r"<.*>|[\p{L}_./:-]+\d{0,4}|\d{1,15}|\d+(?:\.\d+){2,}|[^\d]*")
_OTHER_SCRIPT = regex.compile(r"(?:[^\P{L}\p{Latin}]\p{M}*[ ・·]?){2,30}")
# The end of a sentence, and not that of an abbreviation such as "Jr."
_FULL_STOP = regex.compile(r"\.\Z(?<=\w\.)(?<!\b\p{Lu}\p{Ll}{0,3}\.)")
_VARIABLE = re.compile(r"\$[a-z]+(?:_[a-z]+)+")
_BLANK = re.compile(r"(?i)(?:(?:insert|enter|your) )*(?P<words>[a-z ]{1,40})")
_CONSTANT = re.compile(r"[A-Z]+(?:_[A-Z]+)+|--?[a-z-]+|(?:number|object|function|boolean)")


def field_candidate(text: str, keys: Sequence[str], guess: bool, in_code: bool = False) -> Candidate | None:
    """A candidate for all of a value, if its keys say what it is and it could be that.

    With `guess`, any two capitalised words under a key such as `name` are taken for a person's.
    """
    field = field_of(*keys)
    value = text.strip().strip('"')
    is_masked = HIDDEN in value and not any(character.isalnum() for character in value)
    if field in ("", "technical") or is_masked or is_placeholder(value.replace(HIDDEN, "")):
        return None
    if _repeats_its_label(value, keys[-1], field) or _is_variable(value, field):
        return None
    if type_of(field) != "secret":
        value = _FULL_STOP.sub("", value)
    start = text.find(value)
    if field in ("any_name", "person"):
        if _OTHER_SCRIPT.fullmatch(value) or (guess and compiled("<<whole_name>>").fullmatch(value)):
            return Candidate("name", start, start + len(value), SCORES["plausible"], "rules", "labelled-any-name")
        return None
    entry = all_fields()[field]
    is_part_of_a_date = field == "date_of_birth" and keys[-1].lower() in ("month", "day")
    if not (is_part_of_a_date or _VALIDATORS[entry.validator](value, entry.extent)):
        return None
    if in_code and _is_about_its_label(value, field):
        return None
    return Candidate(
        type_of(field) or "", start, start + len(value), SCORES["sure"], "rules", entry.id, _FIELD_PRIORITY
    )


def pair_candidates(text: str, guess: bool) -> Iterator[Candidate]:
    """Yield the values that follow their labels within a text, as in `password=hunter2`."""
    for value in labelled_values(text, _extent_of):
        if candidate := field_candidate(value.text, value.keys, guess):
            yield candidate._replace(
                start=value.start + candidate.start,
                end=value.start + candidate.end,
                score=min(candidate.score, SCORES["likely"]),
                priority=min(candidate.priority, _PAIR_PRIORITY),
            )


def _extent_of(field: str) -> regex.Pattern:
    """The pattern that says how far a value of this kind of field goes after its label."""
    return compiled(all_fields()[field].extent)


def _repeats_its_label(value: str, label: str, field: str) -> bool:
    """Whether a value only names its label again, as on a blank form: `Address: [insert address]`.

    One word under a password's label never does, since "password" is a password that people use.
    """
    blank = _BLANK.fullmatch(value)
    if not blank or (field == "password" and " " not in value):
        return False
    return label_words(blank["words"]) == label_words(label)


def _is_variable(value: str, field: str) -> bool:
    """Whether a value is a shell's variable. A secret may look like one, so there it must be named for a secret."""
    if not _VARIABLE.fullmatch(value):
        return False
    return type_of(field) != "secret" or type_of(field_of(value[1:])) == "secret"


def _is_about_its_label(literal: str, field: str) -> bool:
    """Whether a string in code is a message or the name of a setting, and not the value that its variable suggests.

    Code gives a variable such as `password` one of those more often than a password.
    """
    if is_sentence(literal) or (" " in literal and "password" in label_words(literal)):
        return True
    if field == "name":
        return not literal[:1].isalpha() or literal[0].islower() or "_" in literal
    is_name_of_one = bool(re.fullmatch(r"[A-Za-z_.-]+", literal)) and len(label_words(literal)) <= 3
    if is_name_of_one and type_of(field_of(literal)) == type_of(field):
        return True
    return bool(_CONSTANT.fullmatch(literal)) and (not literal.isupper() or bool(field_of(literal)))


def _is_token(value: str, extent: str) -> bool:
    """Whether a value is an access token, perhaps after one word such as Bearer."""
    if value.count(" ") > 1:
        return False
    token = value.rpartition(" ")[2]
    return looks_random(token) or (len(token) >= _SHORTEST_TOKEN and not _NO_TOKEN.fullmatch(token))


def _is_free_text(value: str, extent: str) -> bool:
    """Whether a value is a few words, and no system's account, path or format string."""
    if len(value) > _LONGEST or _NOBODY.fullmatch(value) or _PATH_OR_FORMAT.fullmatch(value.replace("/", " ", 1)):
        return False
    return any(character.isalpha() for character in value) and len(value.split()) <= _MOST_WORDS


def _is_username(value: str, extent: str) -> bool:
    return _is_free_text(value.replace(".", " "), extent) and not is_sentence(value)


def _is_address(value: str, extent: str) -> bool:
    """Whether a value can be a postal address, and not only a machine's."""
    return len(value) <= _LONGEST and (not _MACHINE_ADDRESS.fullmatch(value) or value.istitle() or value.isupper())


def _holds_its_shape(value: str, extent: str) -> bool:
    """Whether a value has its field's shape, with at most one word beside it. A remark is left to the other rules."""
    # A spreadsheet may have grouped the digits in thousands.
    value = re.sub(r"(?<=\d)[,'](?=\d{3})", "", value)
    match = compiled(extent).search(value) if len(value) <= _LONGEST else None
    if match is None:
        return False
    other_words = regex.findall(r"\p{L}{3,}", value.replace(match[0], ""))
    return len(other_words) <= 1


# By the names that fields.toml uses. Each takes a value, and the pattern of its field's extent.
_VALIDATORS: dict[str, Callable[[str, str], bool]] = {
    "anything": lambda value, extent: True,
    "token": _is_token,
    "free text": _is_free_text,
    "username": _is_username,
    "address": _is_address,
    "holds its shape": _holds_its_shape,
    "is its shape": lambda value, extent: bool(compiled(extent).fullmatch(value)),
}
