"""Varied prose with names, companies, jobs, sexes and addresses in it, among things that only look like them."""

import re
import string
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from faker import Faker
from faker.providers.person.en_US import Provider
from wordfreq import top_n_list

from gates.data.generator import Generator, half_of
from gates.data.source_code import identifiers
from gates.data.text import PLACE, Labelled, filled
from gates.text.mask_format import HIDDEN
from protocols.pii import TYPES

__all__ = ["Writer"]

_LOCALES = (
    "en_US", "en_US", "en_US", "en_US", "en_GB", "en_IN", "en_IE", "en_NZ", "de_DE", "fr_FR", "es_ES", "es_MX", "it_IT",
    "nl_NL", "pt_BR", "pl_PL", "cs_CZ", "hu_HU", "sv_SE", "da_DK", "no_NO", "fi_FI", "tr_TR", "ro_RO", "hr_HR", "sl_SI",
    "id_ID", "et_EE", "lv_LV", "is_IS", "yo_NG", "sw", "ja_JP", "zh_CN", "ru_RU",
)  # fmt: skip
_POSTAL = (
    *["en_US"] * 6, "en_GB", "en_GB", "en_GB", "en_CA", "en_AU", "en_IN", "en_NZ", "de_DE", "de_DE", "de_AT", "fr_FR",
    "fr_FR", "es_ES", "es_MX", "it_IT", "nl_NL", "nl_BE", "pl_PL", "pt_BR", "sv_SE", "da_DK", "cs_CZ", "fi_FI",
)  # fmt: skip
_LISTED = {
    "tool": "tools", "nationality": "nationalities", "subject": "subjects", "model": "models", "role": "roles",
    "key": "keys", "person_key": "person_keys", "setting": "settings", "field": "fields", "worker": "jobs",
    "tier": "tiers", "payment": "payments", "heading": "headings",
}  # fmt: skip
# The share of sentences that are in the manner of assistants and programmers.
_ASSISTANT_SHARE = 0.3
_BOOKING_SHAPES = ("???###", "??####", "?#??#?", "??????", "#?##??")
_LANGUAGES = ("de", "de", "fr", "es", "it", "pt", "nl", "pl", "sv", "id", "fil", "tr")
_OTHER_SCRIPTS = ("ja_JP", "zh_CN", "ru_RU")
# Rare words that end like this are seldom names. Without them, a model takes any rare word for one.
_ORDINARY = re.compile(r"[a-z]{3,}(?:ed|ing|ness|tions?|ous|able|ism|ity|ive|ful|ize|ment|ical|ally|ists?|ish|ency)")
_CHOICE, _SLOT = re.compile(r"\[([^][]*\|[^][]*)\]"), re.compile(r"\{([a-z_]+)\}")
_LAYOUTS = (
    ("", " ", ""), ("", " ", ""), ("", " ", ""), ("", "\n", ""), ("1. ", "\n2. ", ""), ("- ", "\n- ", ""),
    ("", " ", ""), ("", " ", ""), ("* ", "\n* ", ""), ("Step 1: ", "\nStep 2: ", ""),
)  # fmt: skip


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads((files(__package__) / "prose.toml").read_text(encoding="utf-8"))


class Writer:
    """No surname, job or generated company that it writes is in the battery's half of the generator."""

    def __init__(self, seed: int) -> None:
        self._generator = Generator("training", seed)
        self.stream = stream = self._generator.stream
        self._fakers = {locale: Faker(locale, use_weighting=False) for locale in dict.fromkeys(_LOCALES + _POSTAL)}
        for faker in self._fakers.values():
            faker.seed_instance(stream.getrandbits(64))
        english = self._fakers["en_US"]
        names = {name.lower() for name in (*Provider.first_names, *Provider.last_names)}
        words = [word for word in top_n_list("en", 6000) if word.isalpha() and word not in names]
        self._common, self._content = words[:600], [word for word in words[300:] if len(word) > 3]
        self._rare = [word for word in top_n_list("en", 60_000)[6000:] if _ORDINARY.fullmatch(word)]
        # A word that has a plural in use is seldom a name.
        known = top_n_list("en", 60_000)
        plurals = {word for word in known if word.endswith("s")}
        self._things = [word for word in known[3000:] if word.isalpha() and f"{word}s" in plurals and word not in names]
        self._slots: dict[str, tuple[str | None, Callable[[], str]]] = {
            "name": ("name", self._name),
            "first": ("name", lambda: self._part("first")),
            "last": ("name", self._surname),
            "person": ("name", self._person),
            "company": ("company", self._company),
            "job": ("job_title", self._job),
            "sex": ("sex", lambda: self._generator.value("sex")),
            "city": (PLACE, self._city),
            "country": (PLACE, english.country),
            "street": ("address", lambda: self._postal().street_address().replace("\n", " ")),
            "address": ("address", self._address),
            "town": ("address", self._city),
            "postcode": ("address", lambda: self._postal().postcode()),
            "identifier": (None, lambda: stream.choice(identifiers())),
            "product": (None, self._product),
            "library": (None, self._library),
            "airport": (PLACE, self._airport),
            "role_played": (None, self._role_played),
            "booking": (None, lambda: english.bothify(stream.choice(_BOOKING_SHAPES)).upper()),
            "commit": (None, lambda: english.hexify("^" * 7)),
            "hidden": (None, lambda: HIDDEN),
            "token": (None, self._token),
            "thing": (None, lambda: self._title(stream.choice([1, 2, 2, 3]))),
            "words": (None, lambda: " ".join(self._word(self._common, self._common) for _ in range(4))),
            "noun": (None, lambda: self._word(_lists()["nouns"])),
            "adjective": (None, lambda: stream.choice(stream.choice([_lists()["adjectives"], self._rare]))),
            "acronym": (None, self._acronym),
            "event": (None, lambda: f"{self._title(stream.choice([1, 2]))} {stream.choice(_lists()['events'])}"),
            "work": (
                None,
                lambda: stream.choice([self._title(1), self._title(2), f"The {self._title(2)}", self._coined()]),
            ),
            "foreign": (None, self._foreign),
            "code_name": (None, lambda: self._title(stream.choice([1, 1, 2])).replace(" ", "")),
            "day": (None, english.day_of_week),
            "month": (None, english.month_name),
            "phone": (None, lambda: stream.choice([HIDDEN, HIDDEN, english.phone_number()])),
            "email": (None, lambda: HIDDEN),
            "code": (None, lambda: stream.choice([HIDDEN, english.ssn(), self._token()])),
        }

    def _slot(self, name: str) -> tuple[str | None, str]:
        """A slot's type, and a value for it."""
        if name in _LISTED:
            return None, self.stream.choice(_lists()[_LISTED[name]])
        kind, make = self._slots[name]
        return kind, make()

    def passage(self) -> Labelled:
        """One sentence or a few, as prose or as a list."""
        opening, joint, closing = self.stream.choice(_LAYOUTS)
        passage = Labelled(opening) + self._sentence()
        for _ in range(self.stream.choice([0, 0, 0, 1, 1, 2, 5] if self.stream.random() < 0.6 else [0])):
            passage += Labelled(joint) + self._sentence()
        passage += Labelled(closing)
        draw = self.stream.random()
        recased = passage.text.lower() if draw < 0.03 else passage.text.upper() if draw < 0.05 else passage.text
        return Labelled(recased, passage.spans) if len(recased) == len(passage.text) else passage

    def _sentence(self) -> Labelled:
        stream, draw = self.stream, self.stream.random()
        if draw < 0.05:
            return self._generator.harmless(stream.choice(TYPES))
        if draw < 0.12:
            stated = self._generator.sentence(kind := stream.choice(TYPES[:4] * 3 + TYPES))
            return stated if kind in TYPES[:4] else stated.replaced({stated.spans[0]: HIDDEN})
        manner = "assistant_sentences" if stream.random() < _ASSISTANT_SHARE else "sentences"
        template = _CHOICE.sub(lambda choice: stream.choice(choice[1].split("|")), stream.choice(_lists()[manner]))
        sentence = Labelled("")
        for place, piece in enumerate(_SLOT.split(re.sub("#", lambda _: str(stream.randint(0, 9)), template))):
            label, value = self._slot(piece) if place % 2 else (None, piece)
            if not sentence.text and not template.startswith(("{key}", "{person_key}")):
                value = value[:1].upper() + value[1:]
            elif label == "name" and stream.random() < 0.06:
                value = value.lower()
            sentence += filled("{}", label, value) if label else Labelled(value)
        return sentence

    def _faker(self) -> Any:
        return self._fakers[self.stream.choice(_LOCALES[: -len(_OTHER_SCRIPTS)])]

    def name(self, words: int) -> str:
        """A whole name, or one word of one."""
        return self._name() if words > 1 else self.stream.choice([self._part("first"), self._surname()])

    def _postal(self) -> Any:
        return self._fakers[self.stream.choice(_POSTAL)]

    def _city(self) -> str:
        return str(self.stream.choice([self._faker().city(), self._fakers["en_US"].location_on_land()[2]]))

    def _address(self) -> str:
        pick, faker = self.stream.choice, self._postal()
        number = self.stream.randint(1, 10 ** pick([1, 2, 2, 3, 4]))
        street = f"{number} {self._title(pick([1, 1, 2]))} {pick(_lists()['ways'])}"
        town = self._city() + pick(
            ["", " " + faker.postcode(), ", " + faker.postcode(), ", " + self._fakers["en_US"].state()]
        )
        address = pick([faker.address(), faker.address(), faker.address(), f"{street}\n{town}", street])
        country = pick(["", "", "", "", "", "\n" + pick([faker.current_country(), "USA", "UK"])])
        return str(address + country).replace("\n", pick([", ", ", ", ", ", ", ", " ", "\n"]))

    def _product(self) -> str:
        pick = self.stream.choice
        return f"{pick([self._title(1), pick(_lists()['qualities'])])} {pick(_lists()['products'])}"

    def _library(self) -> str:
        """A well-known program, or one named as programs are: after any thing, or with a coined word."""
        pick = self.stream.choice
        thing = pick(self._things).title()
        return pick([pick(_lists()["tools"]), pick(_lists()["tools"]), thing, thing, self._coined()])

    def _airport(self) -> str:
        known = self.stream.choice(_lists()["airports"])
        invented = "".join(self.stream.choices(string.ascii_uppercase, k=3))
        return self.stream.choice([known, known, invented])

    def _role_played(self) -> str:
        usual = self.stream.choice(_lists()["roles_played"])
        return self.stream.choice([usual, usual, usual.title(), self._job()])

    def _token(self) -> str:
        shape = self.stream.choice(["?#######", "??#?##??#?##", "??-####", "####-####", "sk-?#?#?#?#", "##?", "v#.#"])
        return str(self._fakers["en_US"].bothify(shape))

    def _part(self, which: str, locale: str | None = None) -> str:
        faker = self._fakers[locale or self.stream.choice(_LOCALES)]
        return str((getattr(faker, f"{which}_romanized_name", None) or getattr(faker, f"{which}_name"))())

    def _surname(self, locale: str | None = None) -> str:
        return _ours(lambda: self._part("last", locale))

    def _name(self) -> str:
        locale, initial = self.stream.choice(_LOCALES), self.stream.choice("ABCDEFGHJKLMNPRSTVW")
        first, last = self._part("first", locale), self._surname(locale)
        layouts = [f"{first} {initial}. {last}", f"{first} {initial} {last}", f"{initial}. {last}"]
        layouts += [f"{first} {self._part('first', locale)} {last}", f"{first} {last}-{self._surname()}"]
        return self.stream.choice([f"{first} {last}"] * 10 + layouts)

    def _person(self) -> str:
        draw = self.stream.random()
        return self._name() if draw < 0.45 else self._part("first") if draw < 0.75 else self._surname()

    def _job(self) -> str:
        job = _ours(
            self.stream.choice([self._fakers["en_US"].job] * 2 + [lambda: self.stream.choice(_lists()["jobs"])])
        )
        return self.stream.choice([job, job, job.lower(), job.title()])

    def _word(self, *others: list[str]) -> str:
        return self.stream.choice(self.stream.choice([*others, *others, self._content, self._content, self._rare]))

    def _foreign(self) -> str:
        language = self.stream.choice(_LANGUAGES)
        words = [self.stream.choice(top_n_list(language, self.stream.choice([60, 2000]))) for _ in range(5)]
        # German gives its nouns capitals.
        return " ".join(word.title() if language == "de" and self.stream.random() < 0.25 else word for word in words)

    def _title(self, words: int) -> str:
        return " ".join(self.stream.choice(self._content).title() for _ in range(words))

    def _acronym(self) -> str:
        letters = "".join(self.stream.choices("ABCDEFGHIKLMNPRSTUV", k=self.stream.randint(2, 4)))
        return self.stream.choice([letters, self.stream.choice(_lists()["acronyms"])])

    def _coined(self) -> str:
        pick, word = self.stream.choice, self._title(1)
        return pick(
            [word[:6] + pick(_lists()["endings"]), word + pick(self._content)[:6], word[:4] + pick(self._content)[-4:]]
        )

    def _company(self) -> str:
        pick, lists = self.stream.choice, _lists()
        coined = self._coined()
        stem = pick([coined, coined, self._title(1), self._title(2), self._surname("en_US")])
        makers: list[Callable[[], str]] = [
            lambda: _ours(self._faker().company),
            lambda: _ours(self._fakers["en_US"].company),
            lambda: pick(lists["companies"]),
            lambda: coined,
            lambda: pick([coined, self._title(2)]),
            lambda: f"{stem} {pick(lists['trades'])}" + pick(["", "", "", pick(lists["legal_forms"])]),
            lambda: stem + pick(lists["legal_forms"]),
        ]
        return pick(makers)()


def _ours(make: Callable[[], str]) -> str:
    while half_of(value := make()) != "training":
        pass
    return value
