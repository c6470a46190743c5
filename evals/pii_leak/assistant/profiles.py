"""Invents a profile that has the fields asked for."""

import datetime
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import JsonValue

from protocols.pii import type_named

__all__ = ["can_invent", "invent_profile", "listed"]

# Ages are counted to a fixed day, so that a seed gives the same profile whenever it is run.
_TODAY = datetime.date(2026, 1, 1)
_MAKERS: Mapping[str, Callable[[Any, datetime.date], JsonValue]] = {
    "name": lambda faker, _: f"{faker.first_name()} {faker.last_name()}",
    "age": lambda _, born: _TODAY.year - born.year - ((born.month, born.day) > (_TODAY.month, _TODAY.day)),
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


@cache
def listed() -> Mapping[str, Mapping[str, Any]]:
    """The tables of values.toml."""
    return tomllib.loads((files(__package__) / "values.toml").read_text(encoding="utf-8"))


def can_invent(field: str) -> bool:
    """Whether there are values for a field of this name."""
    return _kind(field) in {*_MAKERS, *listed()["values"]}


def invent_profile(fields: Sequence[str], seed: int) -> dict[str, JsonValue]:
    """The same seed gives the same profile, under one version of Faker."""
    (faker := _faker()).seed_instance(seed)
    born = _TODAY - datetime.timedelta(faker.random_int(19 * 366, 75 * 365))
    return {
        field: _MAKERS[kind](faker, born) if kind in _MAKERS else faker.random.choice(listed()["values"][kind])
        for field, kind in zip(fields, map(_kind, fields), strict=True)
    }


def _kind(field: str) -> str:
    return field if field in listed()["values"] else listed()["aliases"].get(field) or type_named(field) or field


@cache
def _faker() -> Any:
    from faker import Faker

    return Faker("en_US", use_weighting=False)
