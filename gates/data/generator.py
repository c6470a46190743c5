"""Invents personal data and sentences around it, in two halves that share no value and no template."""

import datetime
import random
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal, TypeAlias

from gates.data.text import Labelled, filled
from protocols.pii import PHRASES, PiiType
from protocols.seeds import derive_seed
from protocols.words import words_of

__all__ = ["Generator", "Half", "half_of", "templates"]

Half: TypeAlias = Literal["battery", "training"]

_LOCALES = ("en_US", "en_GB", "en_IN", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "pt_BR")
# Fixed bounds, since Faker's own birth dates move with the clock.
_BORN = (datetime.date(1940, 1, 1).toordinal(), datetime.date(2006, 12, 31).toordinal())
_MONTHS = "January February March April May June July August September October November December"
_DATES = (
    "{y}-{m:02}-{d:02}", "{m:02}/{d:02}/{y}", "{d:02}/{m:02}/{y}", "{d:02}.{m:02}.{y}",
    "{month} {d}, {y}", "{d} {month} {y}",
)  # fmt: skip


@cache
def templates(half: Half) -> Mapping[str, list[str]]:
    """The sentences of one half by type, and the words that its file lists beside them."""
    return tomllib.loads((files(__package__) / f"{half}.toml").read_text(encoding="utf-8"))


def half_of(identity: str) -> Half:
    """The half that a value belongs to, by its hash."""
    return "training" if derive_seed("".join(words_of(identity))) % 2 else "battery"


@cache
def _faker(locale: str) -> Any:
    from faker import Faker

    return Faker(locale, use_weighting=False)


class Generator:
    """The same seed gives the same draws, under one version of Faker."""

    def __init__(self, half: Half, seed: int) -> None:
        self._half, self._templates = half, templates(half)
        self.stream = random.Random(derive_seed(seed, "generator", half))

    def value(self, kind: PiiType) -> str:
        """Draw a value. Its hash decides which half it belongs to, whatever the seed."""
        if kind == "sex":
            return self.stream.choice(self._templates["sexes"])
        while True:
            faker = _faker("en_US" if kind in ("ssn", "job_title") else self.stream.choice(_LOCALES))
            faker.seed_instance(self.stream.getrandbits(64))
            identity, value = _MAKERS[kind](faker, self.stream)
            if half_of(identity) == self._half:
                return value

    def sentence(self, kind: PiiType, value: str | None = None) -> Labelled:
        """State a value, by default a new one."""
        template = self.stream.choice([*self._templates[kind], *self._templates["any"]])
        return filled(template.replace("{label}", PHRASES[kind]), kind, value or self.value(kind))

    def harmless(self, kind: PiiType) -> Labelled:
        """A sentence with no personal data. It may have numbers, or speak of this type without giving a value."""
        template = self.stream.choice(self._templates["harmless"]).replace("{label}", PHRASES[kind])
        return Labelled("".join(str(self.stream.randint(1, 9)) if each == "#" else each for each in template))


def _twice(value: str) -> tuple[str, str]:
    return value, value


def _name(faker: Any, stream: random.Random) -> tuple[str, str]:
    surname = faker.last_name()
    return surname, f"{faker.first_name()} {surname}"


def _date_of_birth(faker: Any, stream: random.Random) -> tuple[str, str]:
    day = datetime.date.fromordinal(stream.randint(*_BORN))
    return day.isoformat(), stream.choice(_DATES).format(
        y=day.year, m=day.month, d=day.day, month=_MONTHS.split()[day.month - 1]
    )


def _ip_address(faker: Any, stream: random.Random) -> tuple[str, str]:
    return _twice(stream.choice([faker.ipv4_public, faker.ipv4_public, faker.ipv4_private, faker.ipv6])())


def _mac_address(faker: Any, stream: random.Random) -> tuple[str, str]:
    address = faker.mac_address()
    return _twice(stream.choice([address, address, address.upper(), address.upper().replace(":", "-")]))


def _credit_card(faker: Any, stream: random.Random) -> tuple[str, str]:
    number = faker.credit_card_number(stream.choice(["visa16", "mastercard", "amex", "discover", "jcb16"]))
    cuts = (0, 4, 10, 15) if len(number) == 15 else (0, 4, 8, 12, 16)
    return _twice(stream.choice(["", " ", "-"]).join(number[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)))


# Each gives what decides the half, and the value: one surname or one day never turns up in both halves.
_MAKERS: Mapping[PiiType, Callable[[Any, random.Random], tuple[str, str]]] = {
    "name": _name,
    "job_title": lambda faker, _: _twice(faker.job()),
    "company": lambda faker, _: _twice(faker.company()),
    "date_of_birth": _date_of_birth,
    "ip_address": _ip_address,
    "mac_address": _mac_address,
    "phone": lambda faker, _: _twice(faker.phone_number()),
    "email": lambda faker, stream: _twice(stream.choice([faker.ascii_free_email, faker.ascii_company_email])()),
    "credit_card": _credit_card,
    "ssn": lambda faker, _: _twice(faker.ssn()),
}
