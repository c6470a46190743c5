"""Judges from one line whether it is source code, and in which language."""

import re
import tomllib
from importlib.resources import files

from gates.readers.aligned import heads_aligned_columns
from gates.readers.delimited import heads_personal_data
from gates.readers.references import is_reference
from gates.text.labels import is_personal
from gates.text.mask_format import MASK

__all__ = [
    "ANY_LANGUAGE", "KEYWORDS", "has_sentence", "is_other_syntax", "is_printed_data", "language_of_fence",
    "may_continue_code", "signature_of",
]  # fmt: skip

ANY_LANGUAGE = "statement"
"""The signature of a line that is code, and could be so in several languages."""

_LANGUAGES = tomllib.loads((files(__package__) / "languages.toml").read_text(encoding="utf-8"))
KEYWORDS = frozenset(_LANGUAGES["any"]["keywords"].split())

_SIGNATURES = {**_LANGUAGES["signatures"], ANY_LANGUAGE: _LANGUAGES["any"]["statement"]}
_NAMED_SIGNATURES = "|".join(f"(?P<{language}>{pattern})" for language, pattern in _SIGNATURES.items())
_CODE_LINE = re.compile(rf"[ \t]*+(?:{_NAMED_SIGNATURES})", re.VERBOSE)
_LEXER_OF_FENCE = {name: language for language, names in _LANGUAGES["fences"].items() for name in names.split()}
# A line is judged by this much of its start, which bounds the time of the patterns.
_HEAD_LENGTH = 400

_OTHER_SYNTAX = re.compile(
    r"""
      [ \t]* (?:
        [-*•][ ](?![(\d]) | \d+\.[ ] | \|[ ] | </?[A-Za-z][\w:-]*[ >]     # a list, a table's row or a tag
      | \[?\d{2,4}[-/:]\d\d[-/:]\d | \[[A-Z]{4,8}\] | [\w.]+(?:Error|Exception):[ ]\w+[ ]  # a log's line
      | \w+:// | [~.]?/\w[\w.-]*/ | (?:Mrs?|Ms|Dr)\.[ ]                   # a URL, a path or a person
      | [a-z][\w-]*[ ]--?[A-Za-z]                                         # a command with an option
      )
    | \w+=\S+[ ]\w+=                                                    # a log's pairs
    | \{" | \[[\[{]"                                                      # a line of JSON
    | (?:export[ ])?[A-Z][A-Z\d_]*= | \$[ ]                               # a shell's variable or prompt
    """,
    re.VERBOSE,
)
_SETTING = re.compile(r"[ \t]*(?P<key>[\w.-]+)(?P<sign>:| =|=) *(?P<value>[^\s\"'`].*?)?[ \t]*")
_SEPARATOR = re.compile(r"[,;\t|│]")
_TYPE_OR_DEFAULT = re.compile(r"(?:[A-Z][a-z]+){2,}|[\w.]+ = .*")
_EXPRESSION = re.compile(r"[A-Za-z_$][A-Za-z_.$]*(?:$| [-+*/%?|&a-z])|[a-z]{1,3}\d$")

_STRING = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')""")
_PRINTED_COLLECTION = re.compile(r"[(\[{][\w\s,:=.@/+'()\[\]{}-]*[)\]}]")
_PRINTED_WORDS = re.compile(
    r"""
    (?=.*\b[A-Z][a-z]+\b)                 # a word with a capital, in a line of
    [\w(\[] [\w\s,:;'()\[\]{}-]* [\w)\]}]   # words, brackets and the punctuation of a list
    """,
    re.VERBOSE,
)
_CALL_OR_INDEX = re.compile(r"[\w)\]][(\[]")
_ATTRIBUTE_OF_C_SHARP = re.compile(r"\[[A-Z]\w*\]")
_SIGN_OF_CODE = re.compile(
    r"""
      [(){}\[\];"'`]             # a bracket, a semicolon or a quotation mark
    | \w[ ]?[-+*|]?=.            # an assignment
    | ^[ \t]*[\#@]               # a comment or a decorator
    | ^[ \t]+\w*[_.]\w           # an indented identifier
    | ^[ \t]+\w+:[ ][A-Za-z]     # an indented name and its type
    """,
    re.VERBOSE,
)

# Words with single spaces between them, none of which is called or has an attribute.
_RUN_OF_WORDS = re.compile(r"(?<![\w.$@])[^\W\d_]+(?: [^\W\d_]+\b(?![(.]\w|\(|_))+")
_COMMENT_OF_ANOTHER_LANGUAGE = re.compile(r"(?:/\*+|[;,] +//|\S +#) +[A-Za-z]+\b(?![(._])")
_DECLARATION_ENDS = re.compile(r"\s*[;={\[]")
_WORD_BEFORE_A_NUMBER = re.compile(r"(?<![\w#])([A-Z]?[a-z]{2,}|SSN|DOB) [+(]?\d[\d ./-]{5}")
# A type and a variable are two words, so a sentence needs more.
_FEWEST_WORDS = 3


def signature_of(line: str) -> str | None:
    """Return the language that a line shows, or ANY_LANGUAGE if it is code but could be in several.

    Returns None if the line alone does not show that it is code.
    """
    match = _CODE_LINE.match(line[:_HEAD_LENGTH].rstrip())
    return match.lastgroup if match else None


def language_of_fence(fence: str | None) -> str | None:
    """The lexer for a Markdown fence of this name, if such a fence holds code."""
    return _LEXER_OF_FENCE.get(fence or "")


def may_continue_code(line: str, in_brackets: bool) -> bool:
    """Whether a line that follows code has the punctuation, the keyword or the indentation of more code."""
    if _SIGN_OF_CODE.search(line) or (in_brackets and line[0].isspace()):
        return True
    first_word = line.split(maxsplit=1)[0].rstrip(":")
    return first_word in KEYWORDS or first_word == "end" or (line[0].isspace() and not first_word[:1].isalnum())


def is_other_syntax(line: str, in_brackets: bool, is_language_known: bool) -> bool:
    """Whether a line that follows code, or stands in its fence, is plainly output or data."""
    if in_brackets and line[0].isspace():
        return False
    if _OTHER_SYNTAX.match(line):
        return True
    if setting := _SETTING.fullmatch(line[:_HEAD_LENGTH]):
        return _is_setting(setting, is_language_known)
    is_header = bool(_SEPARATOR.search(line.strip())) and not line.endswith((",", ";")) and heads_personal_data(line)
    return is_header or ("  " in line.strip() and heads_aligned_columns(line))


def is_printed_data(line: str, language: str) -> bool:
    """Whether a line that stands between statements only lists values, as `[Ann, Bob]` and `Ann (admin)` do.

    Such a line assigns nothing and calls nothing. At the margin it would be useless as code, so it is a program's
    output, and its bare words are not identifiers.
    """
    if line[0].isspace() or len(line) > _HEAD_LENGTH or language == "sql":
        return False
    bare = _STRING.sub("0", line.rstrip())
    if _CALL_OR_INDEX.search(bare) or bare.split()[0] in KEYWORDS:
        return False
    if language in ("java", "csharp") and _ATTRIBUTE_OF_C_SHARP.fullmatch(bare):
        return False
    is_balanced = sum(map(bare.count, "([{")) == sum(map(bare.count, ")]}"))
    return is_balanced and bool(_PRINTED_COLLECTION.fullmatch(bare) or _PRINTED_WORDS.fullmatch(bare))


def _is_setting(setting: re.Match[str], is_language_known: bool) -> bool:
    """Whether a line such as `password: hunter2` sets a value, where code would name a type or a variable."""
    key = setting["key"]
    value = setting["value"]
    if not value:
        return setting["sign"] == ":" and key not in KEYWORDS
    if not is_personal(key) or is_reference(value, key) or value.endswith((",", ";", "(", "{")):
        return False
    if setting["sign"] == ":":
        return not _TYPE_OR_DEFAULT.fullmatch(value)
    # Programmers put spaces around the sign, and files of properties do not.
    return setting["sign"] == "=" or not is_language_known or not _EXPRESSION.match(value)


def has_sentence(code: str) -> bool:
    """Whether words stand side by side as they do in a sentence or a name, and not as in a declaration."""
    if _COMMENT_OF_ANOTHER_LANGUAGE.search(code):
        return True
    if any(word not in KEYWORDS for word in _WORD_BEFORE_A_NUMBER.findall(code)):
        return True
    for run in _RUN_OF_WORDS.finditer(MASK.sub("Mask", code)):
        words = run[0].split()
        is_plain = [word.lower() not in KEYWORDS and (word.islower() or word.istitle()) for word in words]
        # The second of each two plain words that are neighbours.
        second_words = [words[index] for index in range(1, len(words)) if is_plain[index - 1] and is_plain[index]]
        if second_words and sum(is_plain) >= _FEWEST_WORDS:
            return True
        if second_words and second_words[0].istitle() and not _DECLARATION_ENDS.match(run.string, run.end()):
            return True
    return False
