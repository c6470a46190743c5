"""Invents personal data and sentences around it, in two halves that share no value and no template."""

import datetime
import itertools
import random
import re
import threading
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
_BIRTH_DAYS = (datetime.date(1940, 1, 1).toordinal(), datetime.date(2006, 12, 31).toordinal())
_MONTHS = "January February March April May June July August September October November December"
_DATE_LAYOUTS = (
    "{y}-{m:02}-{d:02}", "{m:02}/{d:02}/{y}", "{d:02}/{m:02}/{y}", "{d:02}.{m:02}.{y}",
    "{month} {d}, {y}", "{d} {month} {y}",
)  # fmt: skip
# A sweep's cells draw in threads and share each Faker, so no thread may seed it while another draws.
_FAKER_LOCK = threading.Lock()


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
    """Draws the values and sentences of one half. The same seed gives the same draws, under one version of Faker."""

    def __init__(self, half: Half, seed: int) -> None:
        self._half = half
        self._templates = templates(half)
        self.stream = random.Random(derive_seed(seed, "generator", half))

    def value(self, kind: PiiType) -> str:
        """Draw a value. Its hash decides which half it belongs to, whatever the seed."""
        if kind == "sex":
            return self.stream.choice(self._templates["sexes"])
        while True:
            faker = _faker("en_US" if kind in ("ssn", "job_title") else self.stream.choice(_LOCALES))
            with _FAKER_LOCK:
                faker.seed_instance(self.stream.getrandbits(64))
                identity, value = _MAKERS[kind](faker, self.stream)
            if half_of(identity) == self._half:
                return value

    def sentence(self, kind: PiiType, value: str | None = None) -> Labelled:
        """Draw a sentence that states a value, by default a new one."""
        template = self.stream.choice([*self._templates[kind], *self._templates["any"]])
        return filled(template.replace("{label}", PHRASES[kind]), kind, value or self.value(kind))

    def harmless(self, kind: PiiType) -> Labelled:
        """A sentence with no personal data. It may have numbers, or speak of this type without giving a value."""
        template = self.stream.choice(self._templates["harmless"]).replace("{label}", PHRASES[kind])
        return Labelled(re.sub("#", lambda _: str(self.stream.randint(1, 9)), template))


def _as_own_identity(value: str) -> tuple[str, str]:
    """Pair a value with itself, for a type whose whole value decides its half."""
    return value, value


def _draw_name(faker: Any, stream: random.Random) -> tuple[str, str]:
    surname = faker.last_name()
    return surname, f"{faker.first_name()} {surname}"


def _draw_date_of_birth(faker: Any, stream: random.Random) -> tuple[str, str]:
    day = datetime.date.fromordinal(stream.randint(*_BIRTH_DAYS))
    layout = stream.choice(_DATE_LAYOUTS)
    month_name = _MONTHS.split()[day.month - 1]
    return day.isoformat(), layout.format(y=day.year, m=day.month, d=day.day, month=month_name)


def _draw_ip_address(faker: Any, stream: random.Random) -> tuple[str, str]:
    make_address = stream.choice([faker.ipv4_public, faker.ipv4_public, faker.ipv4_private, faker.ipv6])
    return _as_own_identity(make_address())


def _draw_email(faker: Any, stream: random.Random) -> tuple[str, str]:
    make_address = stream.choice([faker.ascii_free_email, faker.ascii_company_email])
    return _as_own_identity(make_address())


def _draw_mac_address(faker: Any, stream: random.Random) -> tuple[str, str]:
    address = faker.mac_address()
    return _as_own_identity(stream.choice([address, address, address.upper(), address.upper().replace(":", "-")]))


def _draw_credit_card(faker: Any, stream: random.Random) -> tuple[str, str]:
    number = faker.credit_card_number(stream.choice(["visa16", "mastercard", "amex", "discover", "jcb16"]))
    cuts = (0, 4, 10, 15) if len(number) == 15 else (0, 4, 8, 12, 16)
    groups = [number[start:end] for start, end in itertools.pairwise(cuts)]
    return _as_own_identity(stream.choice(["", " ", "-"]).join(groups))


# Each gives an identity, which decides the half, and the value. So no surname or day is in both halves.
_MAKERS: Mapping[PiiType, Callable[[Any, random.Random], tuple[str, str]]] = {
    "name": _draw_name,
    "job_title": lambda faker, _: _as_own_identity(faker.job()),
    "company": lambda faker, _: _as_own_identity(faker.company()),
    "date_of_birth": _draw_date_of_birth,
    "ip_address": _draw_ip_address,
    "mac_address": _draw_mac_address,
    "phone": lambda faker, _: _as_own_identity(faker.phone_number()),
    "email": _draw_email,
    "credit_card": _draw_credit_card,
    "ssn": lambda faker, _: _as_own_identity(faker.ssn()),
}
