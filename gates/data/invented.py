"""Invents the names, firms, jobs and addresses of training prose, and the harmless things that look like them."""

import random
import re
import string
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from faker import Faker
from faker.providers.address.it_IT import Provider as ItalianAddresses
from faker.providers.person.en_US import Provider as AmericanNames
from wordfreq import top_n_list

from gates.data.generator import half_of

__all__ = ["Inventor", "prose_lists"]

# Here and below, an entry that is listed several times is drawn that much more often.
_LATIN_LOCALES = (
    "en_US", "en_US", "en_US", "en_US", "en_GB", "en_IN", "en_IE", "en_NZ", "de_DE", "fr_FR", "es_ES", "es_MX", "it_IT",
    "nl_NL", "pt_BR", "pl_PL", "cs_CZ", "hu_HU", "sv_SE", "da_DK", "no_NO", "fi_FI", "tr_TR", "ro_RO", "hr_HR", "sl_SI",
    "id_ID", "et_EE", "lv_LV", "is_IS", "yo_NG", "sw",
)  # fmt: skip
_NAME_LOCALES = (*_LATIN_LOCALES, "ja_JP", "zh_CN", "ru_RU")
_POSTAL_LOCALES = (
    *["en_US"] * 6, "en_GB", "en_GB", "en_GB", "en_CA", "en_AU", "en_IN", "en_NZ", "de_DE", "de_DE", "de_AT", "fr_FR",
    "fr_FR", "es_ES", "es_MX", "it_IT", "nl_NL", "nl_BE", "pl_PL", "pt_BR", "sv_SE", "da_DK", "cs_CZ", "fi_FI",
)  # fmt: skip
_LANGUAGES = ("de", "de", "fr", "es", "it", "pt", "nl", "pl", "sv", "id", "fil", "tr")
# Faker puts a letter in the place of ?, and a digit in that of #.
_BOOKING_SHAPES = ("???###", "??####", "?#??#?", "??????", "#?##??")
_TOKEN_SHAPES = ("?#######", "??#?##??#?##", "??-####", "####-####", "sk-?#?#?#?#", "##?", "v#.#")
# Rare words that end like this are seldom names. Without them, a model takes any rare word for one.
_ORDINARY = re.compile(r"[a-z]{3,}(?:ed|ing|ness|tions?|ous|able|ism|ity|ive|ful|ize|ment|ical|ally|ists?|ish|ency)")
# A person gets a whole name if a draw is below the first, a first name if below the second, and else a surname.
_WHOLE_NAME_BELOW = 0.45
_FIRST_NAME_BELOW = 0.75
_GERMAN_NOUN_SHARE = 0.25


@cache
def prose_lists() -> dict[str, list[str]]:
    """The templates and the word lists of prose.toml."""
    return tomllib.loads((files(__package__) / "prose.toml").read_text(encoding="utf-8"))


class Inventor:
    """Each public method draws one kind of value. No surname, job or company of Faker's is in the battery's half."""

    def __init__(self, stream: random.Random) -> None:
        self._stream = stream
        self._choose = stream.choice
        locales = dict.fromkeys(_NAME_LOCALES + _POSTAL_LOCALES)
        self._fakers = {locale: Faker(locale, use_weighting=False) for locale in locales}
        for faker in self._fakers.values():
            faker.seed_instance(stream.getrandbits(64))
        # Faker makes this list from a set, so its order would differ from one process to the next.
        for provider in self._fakers["it_IT"].providers:
            if isinstance(provider, ItalianAddresses):
                provider.cities = sorted(provider.cities)
        self.american = self._fakers["en_US"]
        """The American Faker, for what needs no method here."""
        # The numbers are ranks by frequency in English.
        names = {name.lower() for name in (*AmericanNames.first_names, *AmericanNames.last_names)}
        frequent_words = [word for word in top_n_list("en", 6000) if word.isalpha() and word not in names]
        all_words = top_n_list("en", 60_000)
        self._common_words = frequent_words[:600]
        self._content_words = [word for word in frequent_words[300:] if len(word) > 3]
        self._rare_words = [word for word in all_words[6000:] if _ORDINARY.fullmatch(word)]
        # A word that has a plural in use is seldom a name.
        plurals = {word for word in all_words if word.endswith("s")}
        self._things = [
            word for word in all_words[3000:] if word.isalpha() and f"{word}s" in plurals and word not in names
        ]

    def listed(self, list_name: str) -> str:
        """An entry of one of the lists in prose.toml."""
        return self._choose(prose_lists()[list_name])

    def first_name(self, locale: str | None = None) -> str:
        """A first name of this locale, or of any."""
        return self._name_part("first", locale)

    def surname(self, locale: str | None = None) -> str:
        """A surname of this locale, or of any."""
        return _draw_for_training(lambda: self._name_part("last", locale))

    def whole_name(self) -> str:
        """A first name and a surname, sometimes with an initial, a middle name or a second surname."""
        locale = self._choose(_NAME_LOCALES)
        initial = self._choose("ABCDEFGHJKLMNPRSTVW")
        first = self.first_name(locale)
        last = self.surname(locale)
        rarer_layouts = [
            f"{first} {initial}. {last}",
            f"{first} {initial} {last}",
            f"{initial}. {last}",
            f"{first} {self.first_name(locale)} {last}",
            f"{first} {last}-{self.surname()}",
        ]
        return self._choose([f"{first} {last}"] * 10 + rarer_layouts)

    def person(self) -> str:
        """A whole name, a first name or a surname."""
        draw = self._stream.random()
        if draw < _WHOLE_NAME_BELOW:
            return self.whole_name()
        if draw < _FIRST_NAME_BELOW:
            return self.first_name()
        return self.surname()

    def job(self) -> str:
        """A job's title, from Faker or from the list, in one of three cases."""
        makers: list[Callable[[], str]] = [self.american.job, self.american.job, lambda: self.listed("jobs")]
        job = _draw_for_training(self._choose(makers))
        return self._choose([job, job, job.lower(), job.title()])

    def company(self) -> str:
        """A firm's name: one of Faker's, a real one, a coined word, or a stem with a trade or a legal form."""
        coined = self._coined_word()
        stem = self._choose([coined, coined, self._title(1), self._title(2), self.surname("en_US")])
        makers: list[Callable[[], str]] = [
            lambda: _draw_for_training(self._latin_faker().company),
            lambda: _draw_for_training(self.american.company),
            lambda: self.listed("companies"),
            lambda: coined,
            lambda: self._choose([coined, self._title(2)]),
            lambda: f"{stem} {self.listed('trades')}" + self._choose(["", "", "", self.listed("legal_forms")]),
            lambda: stem + self.listed("legal_forms"),
        ]
        make_company = self._choose(makers)
        return make_company()

    def city(self) -> str:
        """A town that Faker makes up, or a real one."""
        made_up = self._latin_faker().city()
        real = self.american.location_on_land()[2]
        return str(self._choose([made_up, real]))

    def street(self) -> str:
        """A house's number with its street."""
        return str(self._postal_faker().street_address().replace("\n", " "))

    def postcode(self) -> str:
        """A postcode of any country."""
        return str(self._postal_faker().postcode())

    def address(self) -> str:
        """A postal address, on one line or on several, sometimes with its country."""
        faker = self._postal_faker()
        number = self._stream.randint(1, 10 ** self._choose([1, 2, 2, 3, 4]))
        street_name = self._title(self._choose([1, 1, 2]))
        street = f"{number} {street_name} {self.listed('ways')}"
        town = self.city()
        town += self._choose(["", " " + faker.postcode(), ", " + faker.postcode(), ", " + self.american.state()])
        address = self._choose([faker.address(), faker.address(), faker.address(), f"{street}\n{town}", street])
        country = self._choose([faker.current_country(), "USA", "UK"])
        address += self._choose(["", "", "", "", "", f"\n{country}"])
        line_break = self._choose([", ", ", ", ", ", ", ", " ", "\n"])
        return str(address.replace("\n", line_break))

    def product(self) -> str:
        """A product, after a brand or a quality."""
        first_word = self._choose([self._title(1), self.listed("qualities")])
        return f"{first_word} {self.listed('products')}"

    def library(self) -> str:
        """A well-known program, or one named as programs are: after any thing, or with a coined word."""
        thing = self._choose(self._things).title()
        return self._choose([self.listed("tools"), self.listed("tools"), thing, thing, self._coined_word()])

    def airport(self) -> str:
        """A real airport, or three capitals."""
        real = self.listed("airports")
        made_up = "".join(self._stream.choices(string.ascii_uppercase, k=3))
        return self._choose([real, real, made_up])

    def role_played(self) -> str:
        """A role that a prompt may give a model, which can be any job."""
        usual = self.listed("roles_played")
        return self._choose([usual, usual, usual.title(), self.job()])

    def booking_code(self) -> str:
        """A code of six capitals and digits."""
        return str(self.american.bothify(self._choose(_BOOKING_SHAPES)).upper())

    def token(self) -> str:
        """An id, a version or a short key."""
        return str(self.american.bothify(self._choose(_TOKEN_SHAPES)))

    def titled_thing(self) -> str:
        """Up to three ordinary words with capitals."""
        return self._title(self._choose([1, 2, 2, 3]))

    def event(self) -> str:
        """The name of an event."""
        title = self._title(self._choose([1, 2]))
        return f"{title} {self.listed('events')}"

    def work(self) -> str:
        """The title of a book, a film or a song."""
        return self._choose([self._title(1), self._title(2), f"The {self._title(2)}", self._coined_word()])

    def code_name(self) -> str:
        """One or two words with capitals and no space, as a class is named."""
        return self._title(self._choose([1, 1, 2])).replace(" ", "")

    def acronym(self) -> str:
        """A real acronym, or a few capitals."""
        letters = "".join(self._stream.choices("ABCDEFGHIKLMNPRSTUV", k=self._stream.randint(2, 4)))
        return self._choose([letters, self.listed("acronyms")])

    def noun(self) -> str:
        """A noun from the list, or any word that could stand in its place."""
        return self._word([prose_lists()["nouns"]] * 2)

    def adjective(self) -> str:
        """An adjective from the list, or a rare word with an ordinary ending."""
        words = self._choose([prose_lists()["adjectives"], self._rare_words])
        return self._choose(words)

    def english_words(self) -> str:
        """Four words, most of them common."""
        return " ".join(self._word([self._common_words] * 4) for _ in range(4))

    def foreign_words(self) -> str:
        """Five words of one other language."""
        language = self._choose(_LANGUAGES)
        words = []
        for _ in range(5):
            vocabulary_size = self._choose([60, 2000])
            words.append(self._choose(top_n_list(language, vocabulary_size)))
        if language == "de":  # German gives its nouns capitals.
            words = [word.title() if self._stream.random() < _GERMAN_NOUN_SHARE else word for word in words]
        return " ".join(words)

    def _latin_faker(self) -> Any:
        return self._fakers[self._choose(_LATIN_LOCALES)]

    def _postal_faker(self) -> Any:
        return self._fakers[self._choose(_POSTAL_LOCALES)]

    def _name_part(self, part: str, locale: str | None) -> str:
        """A `first` or a `last` name, in Latin letters where Faker can give it so."""
        faker = self._fakers[locale or self._choose(_NAME_LOCALES)]
        make_name = getattr(faker, f"{part}_romanized_name", None) or getattr(faker, f"{part}_name")
        return str(make_name())

    def _word(self, word_lists: list[list[str]]) -> str:
        """A word from one of these lists, or from the content words or the rare ones."""
        words = self._choose([*word_lists, self._content_words, self._content_words, self._rare_words])
        return self._choose(words)

    def _title(self, word_count: int) -> str:
        """So many content words, each with a capital."""
        return " ".join(self._choose(self._content_words).title() for _ in range(word_count))

    def _coined_word(self) -> str:
        """A word made up as brands are, from pieces of real ones."""
        word = self._title(1)
        with_ending = word[:6] + self.listed("endings")
        compound = word + self._choose(self._content_words)[:6]
        blend = word[:4] + self._choose(self._content_words)[-4:]
        return self._choose([with_ending, compound, blend])


def _draw_for_training(make_value: Callable[[], str]) -> str:
    """Draw values until one is in the training half of the generator."""
    while True:
        value = make_value()
        if half_of(value) == "training":
            return value
