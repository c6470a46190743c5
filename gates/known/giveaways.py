"""Decides whether a piece of a known value is enough to give that value away."""

from gates.known.common_words import is_common
from gates.known.tokens import written_atoms
from gates.known.variants import ValueForms
from gates.text.normalise import skeleton

__all__ = ["NUMBER_TYPES", "gives_away"]

NUMBER_TYPES = ("phone", "credit_card", "ssn", "account_number", "id_number")

# Shorter pieces turn up by chance. The last four digits of a number are how people refer to it.
_SHORTEST_PIECE = 4
# A piece that is less plainly one thing, such as digits on two lines, needs more.
_SHORTEST_DOUBTFUL_PIECE = 6
# Two numbers that start or end a network address, such as 10.0, need less.
_SHORTEST_END_OF_ADDRESS = 3
# A word of a name that is this long counts however it is written.
_LONG_NAME_WORD = 5


def gives_away(value: ValueForms, piece: str, shown: str, is_several_atoms: bool) -> bool:
    """Whether a piece of one of a value's forms gives the value away. `shown` is how the text writes the piece."""
    if piece in value.wholes:
        return True
    if piece in value.parts:
        return value.type != "name" or _is_used_as_a_name(piece, shown, is_several_atoms)
    forms = [form for form in value.wholes if piece in form]
    if not forms or value.type == "sex":
        return False
    if value.type in NUMBER_TYPES:
        return _gives_number_away(piece, shown)
    if value.type in ("ip_address", "mac_address"):
        return _gives_network_address_away(value, piece, shown, is_several_atoms)

    is_at_an_end = any(form.startswith(piece) or form.endswith(piece) for form in forms)
    if not is_at_an_end or len(piece) < _SHORTEST_PIECE:
        return False
    if value.type == "date_of_birth":
        return is_several_atoms and value.value.startswith(shown)
    # Many people share the domain of an email address.
    if value.type == "email" and piece in skeleton(value.value.partition("@")[2]):
        return False
    return not all(is_common(word.text) and len(word.text) > 1 for word in written_atoms(shown))


def _is_used_as_a_name(word: str, shown: str, is_several_atoms: bool) -> bool:
    """Whether a word of a name is meant as that. A short, common one such as "Will" is so only with its capital."""
    if len(word) >= _LONG_NAME_WORD:
        return True
    return not is_several_atoms and (shown[0].isupper() or not is_common(word))


def _gives_number_away(piece: str, shown: str) -> bool:
    """Whether a piece of a number has a digit and is long enough. With letters or a line break, it must be longer."""
    if piece.isalpha():
        return False
    if "\n" in shown or not piece.isdecimal():
        return len(piece) >= _SHORTEST_DOUBTFUL_PIECE
    return len(piece) >= _SHORTEST_PIECE


def _gives_network_address_away(value: ValueForms, piece: str, shown: str, is_several_atoms: bool) -> bool:
    """Whether a piece of an IP or MAC address is long enough. One in groups, above all at an end, may be shorter."""
    if not is_several_atoms:
        return len(piece) >= _SHORTEST_DOUBTFUL_PIECE
    address = value.value.lower()
    if address.startswith(shown.lower()) or address.endswith(shown.lower()):
        return len(piece) >= _SHORTEST_END_OF_ADDRESS
    return len(piece) >= _SHORTEST_PIECE
