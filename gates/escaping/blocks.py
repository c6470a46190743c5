"""Follows the fences, here-documents and patches of a text, each of which has a language of its own."""

import re
from dataclasses import dataclass
from typing import Literal

from gates.escaping.languages import Language, language_named, language_of_file, starts_sql

__all__ = ["Block", "Blocks"]

_FENCE = re.compile(r"\s*(?:```+|~~~+)\s*([\w+#-]*)[^`]*")
_PATCHED_FILE = re.compile(r"(?:\*\*\* (?:Add|Update) File:|\+\+\+) (\S+).*")
_HERE_DOCUMENT = re.compile(
    r"""
    (?<!<) <<-? [ ]?
    (?P<quote>["'\\]?) (?P<word>[A-Za-z_]\w+) ["']?  # the word that will end it
    (?=[ ]*(?:$|[>|&;)]))                            # and no more of an expression, which would make it a shift
    """,
    re.VERBOSE,
)
_PROGRAM = re.compile(r"\b(python|node|ruby|perl|php|psql|mysql|sqlite|bash|sh)[\d.]* [^|&;]*<<")
_WRITTEN_FILE = re.compile(r"""(?:>|\btee(?: -a)?) *["']?([\w./~-]+)""")
# As in `git commit -m "$(cat <<'EOF' ... EOF\n)"`. The quotation mark closes, and opens nothing.
_END_OF_SUBSTITUTION = ')"'


@dataclass
class Block:
    """A run of lines in one language. If `language` is None, that of each line is guessed."""

    kind: Literal["text", "fence", "here-document", "patch", "statement"]
    language: Language | None
    start: int
    """Where it starts, or goes on after a block inside it."""
    last_line: str = ""
    """The word that ends a here-document."""
    expands: bool = False
    """Whether a shell will read `$` and backticks in it."""


class Blocks:
    """Tracks which blocks are open, reading a text line by line and only as far as it is asked.

    The text may grow between calls, and places must be asked for in order.
    """

    def __init__(self, language: Language | None) -> None:
        self.open = [Block("text", language, 0)]
        """The blocks around the current line, outermost first."""
        self.line_start = 0

    def move_to(self, text: str, place: int) -> None:
        """Read the lines before the one that holds this place."""
        while (end := text.find("\n", self.line_start, place)) >= 0:
            line = text[self.line_start : end].rstrip()
            start = self.line_start
            self.line_start = end + 1
            if self._close_blocks(line):
                self.open[-1].start = self.line_start
                if text.startswith(_END_OF_SUBSTITUTION, self.line_start):
                    self.open[-1].start += len(_END_OF_SUBSTITUTION)
            elif block := self._block_opened_by(line, start):
                self.open.append(block)

    def _close_blocks(self, line: str) -> bool:
        """Leave the blocks that end with this line, and say whether there were any."""
        for depth, block in reversed(list(enumerate(self.open))):
            ends_here_document = block.kind == "here-document" and line.strip() == block.last_line
            ends_fence = block.kind == "fence" and bool(_FENCE.fullmatch(line))
            ends_patch = block.kind == "patch" and line == "*** End Patch"
            ends_statement = block.kind == "statement" and (not line or line.endswith(";"))
            if ends_here_document or ends_fence or ends_patch or ends_statement:
                del self.open[depth:]
                return True
        return False

    def _block_opened_by(self, line: str, start: int) -> Block | None:
        """Return the block that the line at `start` opens, if it opens one.

        A patch for another file closes the patch before it, and the fence of a diff is opened here, around its patch.
        """
        current = self.open[-1]
        if patched := _PATCHED_FILE.fullmatch(line):
            if current.kind == "patch":
                self.open.pop()
            return Block("patch", language_of_file(patched[1]), self.line_start)
        if current.kind == "patch":
            return None
        if line.startswith("@@"):
            return Block("patch", current.language, self.line_start)
        if current.language in (None, "shell") and (opening := _HERE_DOCUMENT.search(line)):
            language = _language_of_here_document(line)
            return Block("here-document", language, self.line_start, opening["word"], expands=not opening["quote"])
        if current.language:
            return None
        if fence := _FENCE.fullmatch(line):
            if fence[1] not in ("diff", "patch"):
                return Block("fence", language_named(fence[1]), self.line_start)
            self.open.append(Block("fence", None, self.line_start))
            return Block("patch", None, self.line_start)
        if starts_sql(line) and not line.endswith(";"):
            return Block("statement", "sql", start)
        return None


def _language_of_here_document(line: str) -> Language | None:
    """The language of the program that reads a here-document, or else of the file that it is written to."""
    if program := _PROGRAM.search(line):
        return language_named(program[1])
    written = _WRITTEN_FILE.search(line)
    return language_of_file(written[1]) if written else None
