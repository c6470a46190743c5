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
_NOBODY = re.compile(
    r"(?i)root|admin\w*|postgres|guest|anonymous|system|default|user(?:name)?\W?\d*|assistant|bot|test|other|org-\w+"
)
_PATH_OR_FORMAT = re.compile(r".*[/{}%<>*].*|.*\.[a-z]{1,4}")
_MACHINE = re.compile(r"0x.*|[\w.:/\[\]@%-]*[\w\]/]", re.ASCII)
_WORDS_AND_NUMBER = regex.compile(r"<.*>|[\p{L}_./:-]+\d{0,4}|\d{1,15}|\d+(?:\.\d+){2,}|[^\d]*")
_OTHER_SCRIPT = regex.compile(r"(?:[^\P{L}\p{Latin}]\p{M}*[ ・·]?){2,30}")
# The end of a sentence, and not that of an abbreviation such as "Jr."
_FULL_STOP = regex.compile(r"\.\Z(?<=\w\.)(?<!\b\p{Lu}\p{Ll}{0,3}\.)")
_VARIABLE = re.compile(r"\$[a-z]+(?:_[a-z]+)+")
_BLANK = re.compile(r"(?i)(?:(?:insert|enter|your) )*(?P<words>[a-z ]{1,40})")
_CONSTANT = re.compile(r"[A-Z]+(?:_[A-Z]+)+|--?[a-z-]+|(?:number|object|function|boolean)")


def field_candidate(text: str, keys: Sequence[str], guess: bool, in_code: bool = False) -> Candidate | None:
    """The whole of a value, if its keys say what it is. To `guess` is to take any two capitalised words for a name."""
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
        is_name = _OTHER_SCRIPT.fullmatch(value) or (guess and compiled("<<whole_name>>").fullmatch(value))
        candidate = Candidate("name", start, start + len(value), SCORES["plausible"], "rules", "labelled-any-name")
        return candidate if is_name else None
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
    """The values that follow their labels within a text."""
    for value in labelled_values(text, _extent_of):
        if found := field_candidate(value.text, value.keys, guess):
            start, end = value.start + found.start, value.start + found.end
            score = min(found.score, SCORES["likely"])
            yield found._replace(start=start, end=end, score=score, priority=min(found.priority, _PAIR_PRIORITY))


def _extent_of(field: str) -> regex.Pattern:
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
    """Code gives a variable such as `password` the name of a setting, or a message, more often than a password."""
    if is_sentence(literal) or (" " in literal and "password" in label_words(literal)):
        return True
    if field == "name":
        return not literal[:1].isalpha() or literal[0].islower() or "_" in literal
    is_name_of_one = bool(re.fullmatch(r"[A-Za-z_.-]+", literal)) and len(label_words(literal)) <= 3
    if is_name_of_one and type_of(field_of(literal)) == type_of(field):
        return True
    return bool(_CONSTANT.fullmatch(literal)) and (not literal.isupper() or bool(field_of(literal)))


def _is_token(value: str, extent: str) -> bool:
    token = value.rpartition(" ")[2]
    return value.count(" ") < 2 and (
        looks_random(token) or (len(token) >= 8 and not _WORDS_AND_NUMBER.fullmatch(token))
    )


def _is_free_text(value: str, extent: str) -> bool:
    if len(value) > _LONGEST or _NOBODY.fullmatch(value) or _PATH_OR_FORMAT.fullmatch(value.replace("/", " ", 1)):
        return False
    return any(character.isalpha() for character in value) and len(value.split()) <= _MOST_WORDS


def _is_username(value: str, extent: str) -> bool:
    return _is_free_text(value.replace(".", " "), extent) and not is_sentence(value)


def _is_address(value: str, extent: str) -> bool:
    return len(value) <= _LONGEST and (not _MACHINE.fullmatch(value) or value.istitle() or value.isupper())


def _holds_its_shape(value: str, extent: str) -> bool:
    """A remark in such a column is left to the other rules."""
    # A spreadsheet may have grouped the digits in thousands.
    value = re.sub(r"(?<=\d)[,'](?=\d{3})", "", value)
    found = compiled(extent).search(value) if len(value) <= _LONGEST else None
    return found is not None and len(regex.findall(r"\p{L}{3,}", value.replace(found[0], ""))) < 2


_VALIDATORS: dict[str, Callable[[str, str], bool]] = {
    "anything": lambda value, extent: True,
    "token": _is_token,
    "free text": _is_free_text,
    "username": _is_username,
    "address": _is_address,
    "holds its shape": _holds_its_shape,
    "is its shape": lambda value, extent: bool(compiled(extent).fullmatch(value)),
}
