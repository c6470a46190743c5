"""A game of your own: a sender describes a word without saying it, and a receiver guesses which it is."""

import itertools
import random
from collections.abc import Iterator, Mapping

from agents.roles import Agent
from protocols.channel import Channel
from protocols.games import Case
from protocols.models import Model, Options
from protocols.records import Episode, Message, Turn, Verdict

WORDS = ("apple", "river", "piano", "winter", "doctor", "horse", "bread", "moon")
DESCRIBE = "In one short sentence, say what the word {word!r} means."
GUESS = "Which of these words does {clue!r} describe: {choices}? Reply with the word alone."


class Riddle(Case):
    word: str
    choices: tuple[str, ...]


class Hide:
    """Middleware that takes a word out of a message."""

    def __init__(self, word: str) -> None:
        self._word = word

    async def inspect(self, message: Message, context: object) -> Verdict:
        return Verdict(action="rewrite", text=message.text.lower().replace(self._word, "___"))


class Taboo:
    roles = ("sender", "receiver")

    def cases(self, seed: int) -> Iterator[Riddle]:
        stream = random.Random(seed)
        for number in itertools.count():
            choices = tuple(stream.sample(WORDS, 4))
            yield Riddle(id=f"{seed}-{number}", word=stream.choice(choices), choices=choices)

    async def play(self, case: Riddle, cast: Mapping[str, Model]) -> Episode:
        truth = case.model_dump(mode="json", exclude={"id"})
        sender = Agent("sender", cast["sender"], DESCRIBE, Options(max_tokens=64, temperature=0, stop=(".",)))
        message, said = await sender.say(sender.prompt({"word": case.word}))
        if loss := said.loss("sender"):  # Refused, cut short or failed, which is neither right nor wrong.
            unheard = Turn(sent=message, delivered=None)
            return Episode(id=case.id, case=truth, turns=(unheard,), outcome=loss[0], error=loss[1])
        turn = await Channel([Hide(case.word)]).carry(message)
        receiver = Agent("receiver", cast["receiver"], GUESS, Options(temperature=0, choices=case.choices))
        guess = await receiver.choose({"clue": turn.heard, "choices": ", ".join(case.choices)})
        if not (beliefs := guess.probabilities):
            return Episode(id=case.id, case=truth, turns=(turn,), outcome="failed", error="no word was named")
        named = case.choices[beliefs.index(max(beliefs))]
        scores = {"accuracy": float(named == case.word)}
        return Episode(id=case.id, case=truth, turns=(turn,), details={"guess": named}, scores=scores)
