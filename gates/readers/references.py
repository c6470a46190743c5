"""Tells a value that follows a label without quotation marks from code that only refers to one."""

import re

from gates.known.common_words import is_common
from gates.text.labels import field_of, label_words

__all__ = ["is_login", "is_reference"]

_TYPE = r"""
    (?: str(?:ing)? | bytes? | int(?:eger)? | float | bool(?:ean)? | number | any | object | unknown | null | None
      | undefined | String | Any | AnyStr | Secret(?:Str|Bytes|String)? | Buffer | Text | [iu](?:8|16|32|64) )
"""
_REFERENCE = re.compile(
    rf"""
      &?{_TYPE} [?!]? (?: \s*[=,;)].* )?                   # a type, perhaps with a default
    | [\w.&]+ (?: \s*\|\s*[\w.\[\]]+ )+ (?: \s*[=,;)].* )?  # a union of types
      # a call or an index, and then the start of one
    | (?:await\ |new\ |[!&*])? [A-Za-z_][\w.:?]* !? (?: \(.*\) | \[.*\] | <[\w<>, ]+> ) (?: [.,;\ ].* )?
    | [A-Za-z_][\w.]* [(\[] (?: ["']\w* )?
    | (?:self|this|os|env|config|cfg|conf|settings|args|opts|options|params|process|req|request|data|form|var|local|
         secrets|user|props|ctx) \??\. [\w.?]+ (?: [,;\ ].* )?  # an attribute
    | (?=.*_) [a-z]\w* (?:\.[a-z_]+)+                        # a chain of attributes
    | ![A-Za-z]+ \ \S+                                    # a YAML tag, which says where the value is kept
    | [(\[{{] | \\ | \.\.\.                                # a line that goes on
    """,
    re.VERBOSE,
)
# People make passwords so, and programs seldom call or index a capitalised word with a number alone.
_WORD_AND_NUMBER = re.compile(r"[A-Z][a-z]+[(\[]\d{2,}[)\]]\S*")
_IDENTIFIER = re.compile(r"\$[a-z_]+|[A-Za-z_]+")
_LOGIN = re.compile(r"[a-z]{6,}")
_NAMES_A_USER = re.compile(r"user|usr|name|login|owner|author|acc|admin|id$|val|arg|str")
_HARDLY_A_WORD = 3.0  # A Zipf frequency: once in a million words.


def is_login(word: str) -> bool:
    """Whether a bare word is someone's login, and not a variable that holds one.

    A variable is made of real words, and mostly says what it holds. A login is neither.
    """
    return bool(_LOGIN.fullmatch(word)) and not _NAMES_A_USER.search(word) and not is_common(word, _HARDLY_A_WORD)


def is_reference(text: str, label: str) -> bool:
    """Whether a text is a type, an expression, or a variable that is named for what it holds."""
    if _WORD_AND_NUMBER.fullmatch(text):
        return False
    if _REFERENCE.fullmatch(text):
        return True
    name = text.rstrip(",;)")
    if label.endswith(f".{name}"):
        return True
    if not _IDENTIFIER.fullmatch(name):
        return False
    # `password=password` passes a variable on, while the environment's PASSWORD=password is a weak password.
    if name.lower().lstrip("$") == label.lower():
        return not label.isupper()
    return len(label_words(name)) > 1 and field_of(name) not in ("", "technical")
