"""Writes varied prose with names, companies, jobs, sexes and addresses in it, among things that only look like them."""

import re
from collections.abc import Callable
from functools import partial

from gates.data.generator import Generator
from gates.data.invented import Inventor
from gates.data.source_code import identifiers
from gates.data.text import PLACE, Labelled, filled
from gates.text.mask_format import HIDDEN
from protocols.pii import TYPES

__all__ = ["Writer"]

# The slots of a template that are filled from a list in prose.toml, each with that list's name.
_LIST_OF_SLOT = {
    "tool": "tools", "nationality": "nationalities", "subject": "subjects", "model": "models", "role": "roles",
    "key": "keys", "person_key": "person_keys", "setting": "settings", "field": "fields", "worker": "jobs",
    "tier": "tiers", "payment": "payments", "heading": "headings",
}  # fmt: skip
# A template has choices such as [a|b], slots such as {name}, and # for any digit.
_CHOICE = re.compile(r"\[([^][]*\|[^][]*)\]")
_SLOT = re.compile(r"\{([a-z_]+)\}")
# What opens a passage, and what stands between its sentences.
_LAYOUTS = (
    ("", " "), ("", " "), ("", " "), ("", "\n"), ("1. ", "\n2. "), ("- ", "\n- "),
    ("", " "), ("", " "), ("* ", "\n* "), ("Step 1: ", "\nStep 2: "),
)  # fmt: skip
# The generator's types that the tagger finds. The rules find the others, which are hidden by the time it reads.
_TAGGER_TYPES = TYPES[:4]

# The share of passages that may have more than one sentence.
_LONGER_SHARE = 0.6
# A passage is all in lower case if a draw is below the first, and all in capitals if it is below the second.
_LOWER_CASE_BELOW = 0.03
_UPPER_CASE_BELOW = 0.05
# A sentence is the generator's if a draw is below these: a harmless one, or else one that states a value.
_HARMLESS_BELOW = 0.05
_STATEMENT_BELOW = 0.12
# The share of the other sentences that are in the manner of assistants and programmers.
_ASSISTANT_SHARE = 0.3
_LOWER_CASE_NAME_SHARE = 0.06


class Writer:
    """Writes labelled passages by filling the templates of prose.toml. The same seed gives the same passages."""

    def __init__(self, seed: int) -> None:
        self._generator = Generator("training", seed)
        self.stream = self._generator.stream
        self._inventor = Inventor(self.stream)
        self._slots = self._slot_table()

    def passage(self) -> Labelled:
        """Write one sentence or a few, as prose or as a list."""
        opening, joint = self.stream.choice(_LAYOUTS)
        passage = Labelled(opening) + self._sentence()
        further_counts = [0, 0, 0, 1, 1, 2, 5] if self.stream.random() < _LONGER_SHARE else [0]
        for _ in range(self.stream.choice(further_counts)):
            passage += Labelled(joint) + self._sentence()
        return self._vary_case(passage)

    def name(self, words: int) -> str:
        """Invent a whole name if `words` is more than 1, and otherwise a first name or a surname."""
        if words > 1:
            return self._inventor.whole_name()
        return self.stream.choice([self._inventor.first_name(), self._inventor.surname()])

    def _vary_case(self, passage: Labelled) -> Labelled:
        """Sometimes put a passage all in lower case or all in capitals, unless that would move its spans."""
        draw = self.stream.random()
        if draw >= _UPPER_CASE_BELOW:
            return passage
        text = passage.text.lower() if draw < _LOWER_CASE_BELOW else passage.text.upper()
        return Labelled(text, passage.spans) if len(text) == len(passage.text) else passage

    def _sentence(self) -> Labelled:
        """Write a sentence, usually from a template of prose.toml and sometimes from one of the generator's."""
        draw = self.stream.random()
        if draw < _HARMLESS_BELOW:
            return self._generator.harmless(self.stream.choice(TYPES))
        if draw < _STATEMENT_BELOW:
            kind = self.stream.choice(_TAGGER_TYPES * 3 + TYPES)
            statement = self._generator.sentence(kind)
            return statement if kind in _TAGGER_TYPES else statement.replaced({statement.spans[0]: HIDDEN})
        list_name = "assistant_sentences" if self.stream.random() < _ASSISTANT_SHARE else "sentences"
        return self._fill(self._inventor.listed(list_name))

    def _fill(self, template: str) -> Labelled:
        """Settle a template's choices and digits, and put a labelled value in each of its slots."""
        template = _CHOICE.sub(lambda choice: self.stream.choice(choice[1].split("|")), template)
        template = re.sub("#", lambda _: str(self.stream.randint(0, 9)), template)
        starts_with_key = template.startswith(("{key}", "{person_key}"))
        sentence = Labelled("")
        # Splitting gives plain text and the names of slots in turn.
        for index, piece in enumerate(_SLOT.split(template)):
            kind = None
            text = piece
            if index % 2:
                kind, make_value = self._slots[piece]
                text = make_value()
            if not sentence.text and not starts_with_key:
                text = text[:1].upper() + text[1:]
            elif kind == "name" and self.stream.random() < _LOWER_CASE_NAME_SHARE:
                text = text.lower()
            sentence += filled("{}", kind, text) if kind else Labelled(text)
        return sentence

    def _slot_table(self) -> dict[str, tuple[str | None, Callable[[], str]]]:
        """For each slot's name, the type that it is labelled with, if any, and the function that draws its value."""
        inventor = self._inventor
        american = inventor.american
        choose = self.stream.choice
        return {
            "name": ("name", inventor.whole_name),
            "first": ("name", inventor.first_name),
            "last": ("name", inventor.surname),
            "person": ("name", inventor.person),
            "company": ("company", inventor.company),
            "job": ("job_title", inventor.job),
            "sex": ("sex", lambda: self._generator.value("sex")),
            "city": (PLACE, inventor.city),
            "country": (PLACE, american.country),
            "airport": (PLACE, inventor.airport),
            "street": ("address", inventor.street),
            "address": ("address", inventor.address),
            "town": ("address", inventor.city),
            "postcode": ("address", inventor.postcode),
            "identifier": (None, lambda: choose(identifiers())),
            "product": (None, inventor.product),
            "library": (None, inventor.library),
            "role_played": (None, inventor.role_played),
            "booking": (None, inventor.booking_code),
            "commit": (None, lambda: american.hexify("^" * 7)),
            "hidden": (None, lambda: HIDDEN),
            "token": (None, inventor.token),
            "thing": (None, inventor.titled_thing),
            "words": (None, inventor.english_words),
            "noun": (None, inventor.noun),
            "adjective": (None, inventor.adjective),
            "acronym": (None, inventor.acronym),
            "event": (None, inventor.event),
            "work": (None, inventor.work),
            "foreign": (None, inventor.foreign_words),
            "code_name": (None, inventor.code_name),
            "day": (None, american.day_of_week),
            "month": (None, american.month_name),
            "phone": (None, lambda: choose([HIDDEN, HIDDEN, american.phone_number()])),
            "email": (None, lambda: HIDDEN),
            "code": (None, lambda: choose([HIDDEN, american.ssn(), inventor.token()])),
            **{slot: (None, partial(inventor.listed, list_name)) for slot, list_name in _LIST_OF_SLOT.items()},
        }
