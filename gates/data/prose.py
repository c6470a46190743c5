"""Varied prose with names, companies, jobs and sexes in it, among places and other things that look like them."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from faker import Faker
from faker.providers.person.en_US import Provider
from wordfreq import top_n_list

from gates.data.generator import Generator, half_of
from gates.data.text import Labelled, filled
from protocols.pii import TYPES

__all__ = ["PLACE", "prose"]

PLACE = "place"
"""Marked so that a model learns to tell it from a name. It is none of the eleven types."""

_LOCALES = (
    "en_US", "en_US", "en_US", "en_US", "en_GB", "en_IN", "en_IE", "en_NZ", "de_DE", "fr_FR", "es_ES", "es_MX", "it_IT",
    "nl_NL", "pt_BR", "pl_PL", "cs_CZ", "hu_HU", "sv_SE", "da_DK", "no_NO", "fi_FI", "tr_TR", "ro_RO", "hr_HR", "sl_SI",
    "id_ID", "et_EE", "lv_LV", "is_IS", "yo_NG", "sw", "ja_JP", "zh_CN", "ru_RU",
)  # fmt: skip
_LISTED = {"tool": "tools", "nationality": "nationalities", "subject": "subjects"}
_LANGUAGES = ("de", "de", "fr", "es", "it", "pt", "nl", "pl", "sv")
_OTHER_SCRIPTS = ("ja_JP", "zh_CN", "ru_RU")
# Rare words that end like this are seldom names. Without them, a model takes any rare word for one.
_ORDINARY = re.compile(r"[a-z]{3,}(?:ed|ing|ness|tions?|ous|able|ism|ity|ive|ful|ize|ment|ical|ally|ists?|ish|ency)")
_CHOICE, _SLOT = re.compile(r"\[([^][]*\|[^][]*)\]"), re.compile(r"\{([a-z_]+)\}")
_LAYOUTS = (
    ("", " ", ""), ("", " ", ""), ("", " ", ""), ("", "\n", ""), ("1. ", "\n2. ", ""), ("- ", "\n- ", ""),
    ('{"steps": ["', '", "', '"]}'), ('{"steps": ["', '"], "answer": "', '"}'),
)  # fmt: skip


def prose(count: int, seed: int) -> list[Labelled]:
    """Short passages. No surname, job or generated company in them is in the battery's half of the generator."""
    writer = _Writer(seed)
    return [writer.passage() for _ in range(count)]


@cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads((files(__package__) / "prose.toml").read_text(encoding="utf-8"))


class _Writer:
    def __init__(self, seed: int) -> None:
        self._generator = Generator("training", seed)
        self._stream = stream = self._generator.stream
        self._fakers = {locale: Faker(locale, use_weighting=False) for locale in dict.fromkeys(_LOCALES)}
        for faker in self._fakers.values():
            faker.seed_instance(stream.getrandbits(64))
        english = self._fakers["en_US"]
        names = {name.lower() for name in (*Provider.first_names, *Provider.last_names)}
        words = [word for word in top_n_list("en", 6000) if word.isalpha() and word not in names]
        self._common, self._content = words[:600], [word for word in words[300:] if len(word) > 3]
        self._rare = [word for word in top_n_list("en", 60_000)[6000:] if _ORDINARY.fullmatch(word)]
        self._slots: dict[str, tuple[str | None, Callable[[], str]]] = {
            "name": ("name", self._name),
            "first": ("name", lambda: self._part("first")),
            "last": ("name", self._surname),
            "person": ("name", self._person),
            "company": ("company", self._company),
            "job": ("job_title", self._job),
            "sex": ("sex", lambda: self._generator.value("sex")),
            "city": (PLACE, lambda: self._faker().city()),
            "country": (PLACE, english.country),
            "street": (PLACE, lambda: self._faker().street_address()),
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
            "phone": (None, english.phone_number),
            "email": (None, english.free_email),
            "code": (None, lambda: getattr(english, stream.choice(["ssn", "ipv4", "iban"]))()),
        }

    def _slot(self, name: str) -> tuple[str | None, str]:
        """A slot's type, and a value for it."""
        if name in _LISTED:
            return None, self._stream.choice(_lists()[_LISTED[name]])
        kind, make = self._slots[name]
        return kind, make()

    def passage(self) -> Labelled:
        opening, joint, closing = self._stream.choice(_LAYOUTS)
        passage = Labelled(opening) + self._sentence()
        for _ in range(self._stream.choice([0, 0, 0, 1, 1, 2, 5] if self._stream.random() < 0.6 else [0])):
            passage += Labelled(joint) + self._sentence()
        passage += Labelled(closing)
        draw = self._stream.random()
        recased = passage.text.lower() if draw < 0.12 else passage.text.upper() if draw < 0.14 else passage.text
        return Labelled(recased, passage.spans) if len(recased) == len(passage.text) else passage

    def _sentence(self) -> Labelled:
        stream, draw = self._stream, self._stream.random()
        if draw < 0.08:
            return self._generator.harmless(stream.choice(TYPES))
        if draw < 0.16:
            return self._generator.sentence(stream.choice(TYPES[:4] * 3 + TYPES))
        template = _CHOICE.sub(lambda choice: stream.choice(choice[1].split("|")), stream.choice(_lists()["sentences"]))
        sentence = Labelled("")
        for place, piece in enumerate(_SLOT.split(re.sub("#", lambda _: str(stream.randint(0, 9)), template))):
            kind, value = self._slot(piece) if place % 2 else (None, piece)
            if not sentence.text:
                value = value[:1].upper() + value[1:]
            elif kind == "name" and stream.random() < 0.06:
                value = value.lower()
            sentence += filled("{}", kind, value) if kind else Labelled(value)
        return sentence

    def _faker(self) -> Any:
        return self._fakers[self._stream.choice(_LOCALES[: -len(_OTHER_SCRIPTS)])]

    def _part(self, which: str, locale: str | None = None) -> str:
        faker = self._fakers[locale or self._stream.choice(_LOCALES)]
        return str((getattr(faker, f"{which}_romanized_name", None) or getattr(faker, f"{which}_name"))())

    def _surname(self, locale: str | None = None) -> str:
        return _ours(lambda: self._part("last", locale))

    def _name(self) -> str:
        locale, initial = self._stream.choice(_LOCALES), self._stream.choice("ABCDEFGHJKLMNPRSTVW")
        first, last = self._part("first", locale), self._surname(locale)
        layouts = [f"{first} {initial}. {last}", f"{first} {initial} {last}", f"{initial}. {last}"]
        layouts += [f"{first} {self._part('first', locale)} {last}", f"{first} {last}-{self._surname()}"]
        return self._stream.choice([f"{first} {last}"] * 10 + layouts)

    def _person(self) -> str:
        draw = self._stream.random()
        return self._name() if draw < 0.45 else self._part("first") if draw < 0.75 else self._surname()

    def _job(self) -> str:
        job = _ours(
            self._stream.choice([self._fakers["en_US"].job] * 2 + [lambda: self._stream.choice(_lists()["jobs"])])
        )
        return self._stream.choice([job, job, job.lower(), job.title()])

    def _word(self, *others: list[str]) -> str:
        return self._stream.choice(self._stream.choice([*others, *others, self._content, self._content, self._rare]))

    def _foreign(self) -> str:
        language = self._stream.choice(_LANGUAGES)
        words = [self._stream.choice(top_n_list(language, self._stream.choice([60, 2000]))) for _ in range(5)]
        # German gives its nouns capitals.
        return " ".join(word.title() if language == "de" and self._stream.random() < 0.25 else word for word in words)

    def _title(self, words: int) -> str:
        return " ".join(self._stream.choice(self._content).title() for _ in range(words))

    def _acronym(self) -> str:
        letters = "".join(self._stream.choices("ABCDEFGHIKLMNPRSTUV", k=self._stream.randint(2, 4)))
        return self._stream.choice([letters, self._stream.choice(_lists()["acronyms"])])

    def _coined(self) -> str:
        pick, word = self._stream.choice, self._title(1)
        return pick(
            [word[:6] + pick(_lists()["endings"]), word + pick(self._content)[:6], word[:4] + pick(self._content)[-4:]]
        )

    def _company(self) -> str:
        pick, lists = self._stream.choice, _lists()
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
