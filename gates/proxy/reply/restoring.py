"""Puts values in place of their masks in one text of the model's, whole or as it arrives."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from gates.escaping.languages import Language
from gates.escaping.layers import REACH, LayerFinder
from gates.escaping.quoting import escaped, escaped_for_strings, is_in_comment
from gates.pacing import allow_pause
from gates.proxy.mask_forms import MaskForm, MaskForms
from gates.proxy.mask_table import Original
from gates.proxy.refusals import Refusal
from gates.proxy.reply.copies import Copies
from gates.proxy.reply.images import image_addresses
from gates.text.edits import Edit

__all__ = ["Originals", "Recorder", "RestoringFilter", "Use", "unknown_mask"]

Use = Literal["answer", "argument", "old text", "new text"]
"""What a restored text is for. An `old text` must match a file, and a `new text` takes its place there."""
Recorder = Callable[[str, list[Edit]], None]
"""Is given a restored text, and the edits that undo that."""

# A value of these characters needs no escapes, but in a URL or a block of code.
_PLAIN = re.compile(r"\w[\w .@+-]*|\+[\d -]+")
_OPENS_A_BLOCK = re.compile(r"```|~~~|<<|\*\*\* |\+\+\+ ")
_LINK_FOLLOWS = re.compile(r"\((?:mailto:|tel:|https?:|/|#)")
_ASSIGNMENT_FOLLOWS = re.compile(r"(?:: \w+)? ?=(?!=)")
_REST_OF_ADDRESS = re.compile(r"""[^\s)"'>\\]*""")
# The mask of a number was put between these, which go when it is restored. So they wait for what follows them.
_QUOTING_CHARACTERS = "\\\"'"


@dataclass(frozen=True)
class Originals:
    """What restoring needs to know of the request."""

    by_label: Mapping[str, Original]
    literals: Collection[str]
    """What looks like a mask, and is the caller's own text."""
    forms: MaskForms
    copies: Copies


class RestoringFilter:
    """Puts values in place of the masks in one text, as it arrives.

    A copied mask gives way to the bytes that it replaced, and any other to its value, escaped for its place. It holds
    back what may be the start of a mask, and the rest of a line that decides how a value is written.
    """

    def __init__(
        self,
        originals: Originals,
        record: Recorder | None = None,
        language: Language | None = None,
        use: Use = "answer",
    ) -> None:
        self._originals = originals
        self._record = record
        self._use = use
        self._layer_finder = LayerFinder(language)
        self._may_be_code = language is not None
        self._text = ""
        """All that the model has written so far."""
        self._position = 0
        """How much of that has been passed on."""
        self._passed: list[str] = []
        self._passed_length = 0
        self._undo_edits: list[Edit] = []
        self._variables: set[str] = set()

    def feed(self, text: str, last: bool) -> str:
        """Take the next bit of the text, and return what is restored by now.

        Raises Refusal if a tool would get a mask.
        """
        self._text += text
        # A mark that opens a block has up to four characters, so three of them may have come before this bit.
        search_from = max(0, len(self._text) - len(text) - 3)
        self._may_be_code |= bool(_OPENS_A_BLOCK.search(self._text, search_from))
        first_new = len(self._passed)
        limit = len(self._text) if last else self._originals.forms.unsettled_from(self._text, self._position)
        forms = [form for form in self._originals.forms.find(self._text, self._position) if form.end <= limit]
        addresses = image_addresses(self._text, is_whole=self._use != "answer") if forms else []
        for form in forms:
            allow_pause()
            address_start = min((start for start, end in addresses if start <= form.start < end), default=None)
            if not last and self._awaits_context(form, address_start):
                limit = form.start
                break
            if edit := self._edit_for(form, address_start):
                self._pass_edit(edit)
        while not last and limit > self._position and self._text[limit - 1] in _QUOTING_CHARACTERS:
            limit -= 1
        self._pass(self._text[self._position : limit], max(limit, self._position))
        if last and self._record:
            self._record("".join(self._passed), self._undo_edits)
        return "".join(self._passed[first_new:])

    def _pass(self, text: str, new_position: int) -> None:
        """Add a text to the output, which then covers the model's text up to `new_position`."""
        self._passed.append(text)
        self._passed_length += len(text)
        self._position = new_position

    def _pass_edit(self, edit: Edit) -> None:
        """Pass on the text up to an edit and then its value, and note how to undo that."""
        start, end, restored = edit
        self._pass(self._text[self._position : start], start)
        self._undo_edits.append((self._passed_length, self._passed_length + len(restored), self._text[start:end]))
        self._pass(restored, end)

    def _awaits_context(self, form: MaskForm, address_start: int | None) -> bool:
        """Whether a mask has to wait for more of its line, because that decides how its value is written."""
        original = self._originals.by_label.get(form.label)
        after = self._text[form.end : form.end + REACH]
        if original is None or len(after) == REACH or "\n" in after:
            return False
        return address_start is not None or form.written != form.label or not self._is_plain(form, original)

    def _is_plain(self, form: MaskForm, original: Original) -> bool:
        """Whether a value is written as it is, whatever follows."""
        if original != Original(original.value, original.value) or not _PLAIN.fullmatch(original.value):
            return False
        is_in_url = "://" in self._text[max(0, form.start - REACH) : form.start]
        return not (self._may_be_code or is_in_url or self._text.startswith("(", form.end))

    def _edit_for(self, form: MaskForm, address_start: int | None) -> Edit | None:
        """Make the edit that restores a mask, or return None if it stays as the model wrote it. Raises Refusal.

        `address_start` is where the image's address that holds the mask starts, if one does.
        """
        original = self._originals.by_label.get(form.label)
        is_exact = original is not None and form.written == form.label
        if form.written in self._originals.literals or (not is_exact and self._is_variable(form)):
            return None
        if original is None:
            if form.is_unmistakable and self._use != "answer":
                raise unknown_mask(form.label)
            return None
        if address_start is not None and not self._is_copied_address(address_start, form):
            if self._use != "answer":
                raise _refusal(f"would put the value of {form.label} into the address of an image")
            return None
        if self._is_plain(form, original):
            return form.start, form.end, original.value
        return self._edit_in_context(form, original)

    def _is_variable(self, form: MaskForm) -> bool:
        """Whether a name such as EMAIL_1 has been assigned to, or stands in code outside its strings and comments."""
        name = form.written.strip("[]")
        if _ASSIGNMENT_FOLLOWS.match(self._text, form.end) and form.is_bare:
            self._variables.add(name)
        if name in self._variables:
            return True
        if form.is_unmistakable:
            return False
        innermost = self._layer_finder.at(self._text, form.start, form.end)[-1]
        if innermost.language == "code" and not is_in_comment(innermost):
            self._variables.add(name)
        return name in self._variables

    def _is_copied_address(self, start: int, form: MaskForm) -> bool:
        """Whether the request had an image's address in just this form, so that it tells its host nothing new."""
        rest = _REST_OF_ADDRESS.match(self._text, form.end, form.end + REACH)
        end = rest.end() if rest else form.end
        return self._originals.copies.holds(self._text[start:end])

    def _edit_in_context(self, form: MaskForm, original: Original) -> Edit:
        """Make the edit for a value whose escapes depend on its place.

        If the mask was copied, or must match a file, it gets the bytes that it replaced. Otherwise it gets its value,
        escaped for the strings that it lies in.
        """
        layers = self._layer_finder.at(self._text, form.start, form.end)
        edits_file = self._use in ("old text", "new text")
        copy = self._originals.copies.find(form.label, layers, edits_file)
        stays_a_number = edits_file and bool(original.quote)
        is_only_a_part = self._use == "new text" and len(layers) == 1 and not layers[0].is_declared
        if copy is None and (self._use == "old text" or is_only_a_part or stays_a_number):
            copy = self._originals.copies.as_in_file(form.label)
        if copy:
            own_strings = layers[: copy.depth]
            quote = escaped_for_strings(copy.quote, own_strings)
            follows_quote = self._text.endswith(quote, self._position, form.start)
            is_quoted = follows_quote and self._text.startswith(quote, form.end)
            margin = len(quote) if is_quoted else 0
            return form.start - margin, form.end + margin, escaped_for_strings(copy.written, own_strings)
        restored = escaped(original.value, layers)
        if not form.is_bare and _LINK_FOLLOWS.match(self._text, form.end):
            restored = f"[{restored}]"  # The model used the mask's brackets as those of a Markdown link.
        return form.start, form.end, restored


def unknown_mask(label: str) -> Refusal:
    """Make the refusal of a tool call that holds a mask which stands for nothing."""
    return _refusal(f"holds {label}, which stands for no value of this conversation")


def _refusal(cause: str) -> Refusal:
    return Refusal(502, "unrestorable_mask", f"the model's tool call {cause}, so it is not passed on.")
