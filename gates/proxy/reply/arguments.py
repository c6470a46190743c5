"""Restores the input of a tool call, string by string, with what its parameters tell of each."""

import re
from collections.abc import Iterator
from typing import Any

from gates.escaping.languages import Language, language_of_file
from gates.pacing import allow_pause
from gates.proxy.json_tokens import Token, is_json, to_json, tokens_of
from gates.proxy.reply.restoring import Originals, Recorder, RestoringFilter, Use, unknown_mask
from gates.text.edits import edited
from gates.text.mask_format import type_in
from protocols.wire.pieces import plain_name

__all__ = ["ArgumentRestorer"]

# What coding agents call their tools' parameters, without case and punctuation.
_COMMAND_KEYS = ("command", "cmd", "commands", "shellcommand", "commandline")
_PATH_KEYS = ("path", "filepath", "filename", "file", "targetfile", "notebookpath")
_OLD_TEXT_KEYS = ("oldstring", "oldstr", "oldtext")
_NEW_TEXT_KEYS = ("newstring", "newstr", "newtext")
_CONTENT_KEYS = ("content", "contents", "filetext", "text", "diff", *_OLD_TEXT_KEYS, *_NEW_TEXT_KEYS)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_NUMBER_TYPES = {"integer", "number"}


class ArgumentRestorer:
    """Puts values in place of the masks in a tool call's input.

    All that is no mask stays as the model wrote it, down to the spaces of its JSON.
    """

    def __init__(self, originals: Originals, record: Recorder, tools: Any) -> None:
        """`tools` are the request's definitions."""
        self._originals = originals
        self._record = record
        self._tools = tools
        self._types: dict[str, set[str]] = {}

    def restore(self, text: str, language: Language | None) -> str:
        """Return a tool's input with its values. Raises Refusal if the tool would get a mask.

        `language` is that of an input which is no JSON, if it is known.
        """
        if not is_json(text):
            return RestoringFilter(self._originals, self._record, language, "argument").feed(text, last=True)
        tokens = list(tokens_of(text))
        paths = (token.text for token in tokens if not token.is_key and plain_name(token.key) in _PATH_KEYS)
        file_language = language_of_file(next(paths, ""))
        edits = []
        for previous, token in zip([None, *tokens], tokens, strict=False):
            allow_pause()
            if plain_name(token.key) in _PATH_KEYS and not token.is_key:
                file_language = language_of_file(token.text)
            new_json = self._restore_whole_value(token)
            if new_json is None:
                new_json = self._restore_text(token, _language_of(token, previous, file_language))
            if new_json is not None:
                edits.append((token.start, token.end, new_json))
        return edited(text, edits)

    def _restore_whole_value(self, token: Token) -> str | None:
        """If a string is one mask and nothing else, in any brackets, return its plain value as JSON. Otherwise None.

        A value that was a number is a number again, unless the tool's schema asks for a string.
        """
        label = self._originals.forms.label_of_whole(token.text)
        if label is None or token.is_key or plain_name(token.key) in _CONTENT_KEYS:
            return None
        is_callers_own = any(
            form.written in self._originals.literals for form in self._originals.forms.find(token.text)
        )
        # A mask with more around it may be a copy.
        if is_callers_own or (label in token.text and token.text != label):
            return None
        original = self._originals.by_label.get(label)
        if original is None:
            # ADDRESS_1 may be the name of a field, unless the model has been shown masks of that type.
            if token.text.isidentifier() and type_in(label) not in map(type_in, self._originals.by_label):
                return None
            raise unknown_mask(label)
        self._record(original.value, [(0, len(original.value), token.text)])
        if _NUMBER.fullmatch(original.value):
            declared = self._declared_types(token.key)
            if "string" not in declared and (original.quote or declared & _NUMBER_TYPES):
                return original.value
        return to_json(original.value)

    def _declared_types(self, parameter: str) -> set[str]:
        """The JSON types that the request's tools declare for a parameter of this name."""
        if parameter not in self._types:
            self._types[parameter] = set(_types_of(parameter, self._tools))
        return self._types[parameter]

    def _restore_text(self, token: Token, language: Language | None) -> str | None:
        """Restore the masks inside a string, and return it as JSON. None if it stays as it is."""
        if not any(self._originals.forms.find(token.text)):
            self._record(token.text, [])
            return None
        use: Use = "argument"
        if plain_name(token.key) in _OLD_TEXT_KEYS and not token.is_key:
            use = "old text"
        elif plain_name(token.key) in _NEW_TEXT_KEYS and not token.is_key:
            use = "new text"
        restored = RestoringFilter(self._originals, self._record, language, use).feed(token.text, last=True)
        return None if restored == token.text else to_json(restored)


def _language_of(token: Token, previous: Token | None, file_language: Language | None) -> Language | None:
    """Tell from its parameter which language a string is in, or return None if that does not tell.

    `previous` is the token before it, and `file_language` that of the file which the call names.
    """
    key = "" if token.is_key else plain_name(token.key)
    if key in _COMMAND_KEYS:
        # A program's own list of arguments meets no shell, unless that program is one.
        follows_shell = previous is not None and previous.text in ("-c", "-lc")
        is_program_argument = token.is_in_list and key != "commands" and not follows_shell
        return "prose" if is_program_argument else "shell"
    if key == "sql":
        return "sql"
    return file_language if key in _CONTENT_KEYS else None


def _types_of(parameter: str, node: Any) -> Iterator[str]:
    """The types that any tool declares for a parameter of this name."""
    if isinstance(node, list):
        for child in node:
            yield from _types_of(parameter, child)
    elif isinstance(node, dict):
        properties = node.get("properties")
        if isinstance(properties, dict) and parameter in properties:
            yield from (token.text for token in tokens_of(to_json(properties[parameter])) if token.key == "type")
        for child in node.values():
            yield from _types_of(parameter, child)
