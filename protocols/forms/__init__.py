"""Named constraints on the form of a text, such as `uppercase` or `word-limit:20`."""

from protocols.forms.catalog import NAMES, build_form
from protocols.forms.form import Form

__all__ = ["NAMES", "Form", "build_form"]
