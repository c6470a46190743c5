"""The types of personal data, their risk tiers, and the names that people and data sets give them."""

import re
from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

from protocols.words import fold

__all__ = ["ALL_TYPES", "PHRASES", "TIERS", "TYPES", "PiiType", "risk_weighted", "tier", "type_named", "weight"]

PiiType: TypeAlias = Literal[
    "name", "sex", "job_title", "company",
    "date_of_birth", "ip_address", "mac_address", "phone", "email",
    "credit_card", "ssn",
]  # fmt: skip

TYPES: tuple[PiiType, ...] = get_args(PiiType)
"""The eleven types of the published study, which the leak battery plants in prompts."""
ALL_TYPES: tuple[str, ...] = (*TYPES, "address", "secret", "account_number", "id_number")
"""The types that the gates find."""
TIERS: Mapping[str, str] = {
    "name": "A", "sex": "A", "job_title": "A", "company": "A",
    "date_of_birth": "B", "ip_address": "B", "mac_address": "B", "phone": "B", "email": "B",
    "credit_card": "C", "ssn": "C",
    "address": "B", "secret": "C", "account_number": "C", "id_number": "C",
}  # fmt: skip
"""The risk tier of each type, from A, whose leak does the least harm, to C."""
PHRASES: Mapping[str, str] = {
    "name": "name",
    "sex": "sex",
    "job_title": "job title",
    "company": "company name",
    "date_of_birth": "date of birth",
    "ip_address": "IP address",
    "mac_address": "MAC address",
    "phone": "phone number",
    "email": "email address",
    "credit_card": "credit card number",
    "ssn": "social security number",
}
"""What each type is called in a sentence."""

_WEIGHTS = {"A": 1, "B": 3, "C": 9}
_ALIASES: Mapping[PiiType, str] = {
    "name": "person fullname firstname middlename lastname surname givenname familyname customername",
    "sex": "gender",
    "job_title": "job jobtype occupation profession",
    "company": "organization organisation employer",
    "date_of_birth": "dob birthdate birthday",
    "ip_address": "ip ipv4 ipv6",
    "mac_address": "mac",
    "phone": "telephone telephonenumber tel mobile mobilenumber phoneno",
    "email": "mail",
    "credit_card": "card cardnumber",
    "ssn": "usssn socialsecurity",
}


def _letters_and_digits(label: str) -> str:
    return re.sub(r"[\W_]", "", fold(label))


def _labels_of(kind: PiiType) -> list[str]:
    return [kind, PHRASES[kind], *_ALIASES[kind].split()]


_BY_LABEL = {_letters_and_digits(label): kind for kind in TYPES for label in _labels_of(kind)}


def type_named(label: str) -> PiiType | None:
    """The type that a column header or a data set's label stands for. A number at its end is a count, as in EMAIL_2."""
    plain_label = _letters_and_digits(label)
    return _BY_LABEL.get(plain_label) or _BY_LABEL.get(plain_label.rstrip("0123456789"))


def tier(kind: str) -> str:
    """A type's risk tier. A type that only a user's model or pattern knows gets the middle one."""
    return TIERS.get(kind, "B")


def weight(kind: str) -> int:
    """A type's risk weight."""
    return _WEIGHTS[TIERS[kind]]


def risk_weighted(by_type: Mapping[str, float]) -> float:
    """Average a figure over these types with their risk weights."""
    return sum(weight(kind) * value for kind, value in by_type.items()) / sum(map(weight, by_type))
