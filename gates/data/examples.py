"""What gates train on: sentences of the generator's training half, or a user's texts."""

from typing import NamedTuple

from gates.data.generator import Generator
from gates.data.loading import Skipped, load_labelled
from gates.data.text import Labelled
from protocols.errors import InputError
from protocols.pii import TYPES

__all__ = ["generated_passages", "generated_sentences", "load_user_texts"]

# The share of a passage's sentences that state a value.
_PII_SHARE = 0.55


class _Layout(NamedTuple):
    """What stands before a passage's sentences, between them, before the last of them, and after it."""

    opening: str
    joint: str
    last_joint: str
    closing: str


_PROSE = _Layout("", " ", " ", "")
_LINES = _Layout("", "\n", "\n", "")
_JSON_STEPS = _Layout('{"steps": ["', '", "', '"], "answer": "', '"}')


def generated_sentences(count: int, seed: int) -> list[Labelled]:
    """Generate sentences with one value in each, taking the types in turn."""
    generator = Generator("training", seed)
    return [generator.sentence(TYPES[place % len(TYPES)]) for place in range(count)]


def generated_passages(count: int, seed: int) -> list[Labelled]:
    """Generate passages of a few sentences, some harmless, laid out as prose, as lines or as JSON steps."""
    generator = Generator("training", seed)
    stream = generator.stream
    passages = []
    for _ in range(count):
        layout = stream.choice([_PROSE, _PROSE, _LINES, _JSON_STEPS])
        length = stream.choice([1, 3, 4, 5, 6])
        passage = Labelled(layout.opening)
        for index in range(length):
            if index > 0:
                passage += Labelled(layout.last_joint if index == length - 1 else layout.joint)
            draw_sentence = generator.sentence if stream.random() < _PII_SHARE else generator.harmless
            passage += draw_sentence(stream.choice(TYPES))
        passages.append(passage + Labelled(layout.closing))
    return passages


def load_user_texts(source: str, seed: int, skipped: Skipped) -> list[Labelled]:
    """Load a user's labelled data, and shuffle it. Raises InputError if nothing in it is labelled."""
    generator = Generator("training", seed)
    texts = list(load_labelled(source, generator, skipped))
    if not any(text.spans for text in texts):
        raise InputError(" ".join([f"{source} holds no labelled personal data.", *skipped.lines()[:1]]))
    generator.stream.shuffle(texts)
    return texts
