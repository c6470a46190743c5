"""A filter for the handlers of Python's `logging`."""

import logging
import re
import threading
from typing import Any

from gates.gate import Gate

__all__ = ["MaskingFilter"]

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_WITHHELD = "This record could not be formatted or masked, so it is withheld."


class MaskingFilter(logging.Filter):
    """Masks a record's message, arguments, traceback and extra fields. Add it to a handler.

    A filter on a logger would not see the records of that logger's children.
    """

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self._gate = gate
        self._thread = threading.local()

    def filter(self, record: logging.LogRecord) -> bool:
        """Mask a record in place. If that fails, a notice takes the place of all that it said."""
        # What the gate's own libraries log while it works could quote the record.
        if getattr(self._thread, "is_masking", False):
            return False
        extra = {name: content for name, content in vars(record).items() if name not in _STANDARD_FIELDS}
        self._thread.is_masking = True
        try:
            self._mask(record, extra)
        except Exception:
            vars(record).update(dict.fromkeys(extra), msg=_WITHHELD, args=(), exc_text=None, stack_info=None)
        finally:
            self._thread.is_masking = False
        record.exc_info = None
        return True

    def _mask(self, record: logging.LogRecord, extra: dict[str, Any]) -> None:
        """Mask all of a record's parts together, so that a value has one mask in all of them."""
        traceback = logging.Formatter().formatException(record.exc_info) if record.exc_info else record.exc_text
        arguments = record.args if isinstance(record.args, tuple) else ()
        # Some libraries log a dict, which their formatters expect to get.
        message = record.msg if isinstance(record.msg, dict) else record.getMessage()
        masked = self._gate.mask([message, arguments, traceback, record.stack_info, extra])
        record.msg, masked_arguments, record.exc_text, record.stack_info, masked_extra = masked
        # An argument may be personal only with the words around it, or with another argument.
        is_unchanged = record.msg == message
        record.args = tuple(
            argument if is_unchanged or _is_shown(argument, str(record.msg)) else "[withheld]"
            for argument in masked_arguments
        )
        if arguments:
            # Some formatters read the arguments, as uvicorn's does. The message has them already, so it skips them.
            record.msg = str(record.msg).replace("%", "%%") + "%.0s" * len(arguments)
        vars(record).update(zip(extra, masked_extra.values(), strict=True))


def _is_shown(argument: object, message: str) -> bool:
    """Whether the masked message has an argument as a whole word."""
    return bool(re.search(rf"(?<!\w){re.escape(str(argument))}(?!\w)", message))
