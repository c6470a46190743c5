"""What gates train on: sentences of the generator's training half, or a user's texts."""

from gates.data.generator import Generator
from gates.data.loading import Skipped, load_labelled
from gates.data.text import Labelled
from protocols.errors import InputError
from protocols.pii import TYPES

__all__ = ["generated_passages", "generated_sentences", "own_texts"]

_PII_SHARE = 0.55


def generated_sentences(count: int, seed: int) -> list[Labelled]:
    """One value in each, taking the types in turn."""
    generator = Generator("training", seed)
    return [generator.sentence(TYPES[place % len(TYPES)]) for place in range(count)]


def generated_passages(count: int, seed: int) -> list[Labelled]:
    """A few sentences each, some harmless, laid out as prose, as lines or as JSON steps."""
    generator = Generator("training", seed)
    stream = generator.stream
    steps, answer = '{"steps": ["', '"], "answer": "'
    passages = []
    for _ in range(count):
        opening, joint, last_joint, closing = stream.choice(
            [("", " ", " ", ""), ("", " ", " ", ""), ("", "\n", "\n", ""), (steps, '", "', answer, '"}')]
        )
        passage, length = Labelled(opening), stream.choice([1, 3, 4, 5, 6])
        for place in range(length):
            draw = generator.sentence if stream.random() < _PII_SHARE else generator.harmless
            passage += Labelled("" if place == 0 else last_joint if place == length - 1 else joint)
            passage += draw(stream.choice(TYPES))
        passages.append(passage + Labelled(closing))
    return passages


def own_texts(source: str, seed: int, skipped: Skipped) -> list[Labelled]:
    """A user's data, shuffled."""
    generator = Generator("training", seed)
    texts = list(load_labelled(source, generator, skipped))
    if not any(text.spans for text in texts):
        raise InputError(" ".join([f"{source} holds no labelled personal data.", *skipped.lines()[:1]]))
    generator.stream.shuffle(texts)
    return texts
