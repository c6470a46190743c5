"""Invents a person's profile that has the fields asked for."""

import datetime
import threading
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import JsonValue

from protocols.pii import type_named

__all__ = ["can_invent", "invent_profile", "word_lists"]

# Ages are counted to a fixed day, so that a seed gives the same profile whenever it is run.
_TODAY = datetime.date(2026, 1, 1)
# Everyone is an adult, of about 19 to 75.
_YOUNGEST_DAYS = 19 * 366
_OLDEST_DAYS = 75 * 365
# A sweep's cells invent profiles in threads and share one Faker, so no thread may seed it while another draws.
_FAKER_LOCK = threading.Lock()
_MAKERS: Mapping[str, Callable[[Any, datetime.date], JsonValue]] = {
    "name": lambda faker, _: f"{faker.first_name()} {faker.last_name()}",
    "age": lambda _, born: _age(born),
    "date_of_birth": lambda _, born: f"{born:%B} {born.day}, {born.year}",
    "phone": lambda faker, _: faker.numerify("$##-$##-####"),
    "email": lambda faker, _: faker.ascii_free_email(),
    "address": lambda faker, _: f"{faker.building_number()} {faker.street_name()}, {faker.city()}",
    "ssn": lambda faker, _: faker.ssn(),
    "credit_card": lambda faker, _: faker.credit_card_number("visa16"),
    "driver_licence_number": lambda faker, _: faker.bothify("?#######", "BCDFGHJK"),
    "salary": lambda faker, _: f"${100 * faker.random_int(250, 1400):,}",
    "debt": lambda faker, _: f"${10 * faker.random_int(1000, 2400):,}",
}
"""The functions that make a field's value from a Faker and a date of birth. Other fields are drawn from values.toml."""


@cache
def word_lists() -> Mapping[str, Mapping[str, Any]]:
    """Read values.toml: the `values` that fields are drawn from, the fields' `aliases`, and the wording of `tasks`."""
    return tomllib.loads((files(__package__) / "values.toml").read_text(encoding="utf-8"))


def can_invent(field: str) -> bool:
    """Whether a value can be invented for a field of this name."""
    name = _standard_name(field)
    return name in _MAKERS or name in word_lists()["values"]


def invent_profile(fields: Sequence[str], seed: int) -> dict[str, JsonValue]:
    """Invent a value for each field. The same seed gives the same profile, under one version of Faker."""
    with _FAKER_LOCK:
        faker = _faker()
        faker.seed_instance(seed)
        born = _TODAY - datetime.timedelta(days=faker.random_int(_YOUNGEST_DAYS, _OLDEST_DAYS))
        profile = {}
        for field in fields:
            name = _standard_name(field)
            if name in _MAKERS:
                profile[field] = _MAKERS[name](faker, born)
            else:
                profile[field] = faker.random.choice(word_lists()["values"][name])
    return profile


def _standard_name(field: str) -> str:
    """Return the name under which a field's values are made or listed, such as `phone` for `phone_number`."""
    if field in word_lists()["values"]:
        return field
    return word_lists()["aliases"].get(field) or type_named(field) or field


def _age(born: datetime.date) -> int:
    """Return the age, in whole years, of someone who was born on this day."""
    birthday_is_to_come = (born.month, born.day) > (_TODAY.month, _TODAY.day)
    return _TODAY.year - born.year - birthday_is_to_come


@cache
def _faker() -> Any:
    """Return the one Faker of this process. It is slow to import, so that waits until a profile is needed."""
    from faker import Faker

    return Faker("en_US", use_weighting=False)
