"""A game of your own. Play it with `python examples/taboo.py --n 24`."""

import itertools
import random
from collections.abc import Iterator

from environments import Case, Cast, Game, GameOptions, main
from protocols.constraints import BannedWords
from protocols.records import Episode

WORDS = ("apple", "river", "piano", "winter", "doctor", "horse", "bread", "moon")


class Riddle(Case):
    word: str
    choices: list[str]


class Taboo(Game[GameOptions, Riddle]):
    """A sender describes a word, the channel takes that word out, and a receiver guesses which it was."""

    roles = ("sender", "receiver")

    def cases(self, seed: int) -> Iterator[Riddle]:
        stream = random.Random(seed)
        for number in itertools.count():
            choices = stream.sample(WORDS, 4)
            yield Riddle(id=f"{seed}-{number}", word=stream.choice(choices), choices=choices)

    async def play(self, case: Riddle, cast: Cast) -> Episode:
        clue = await cast.say("sender", f"In one short sentence, say what the word {case.word!r} means.", stop=(".",))
        turn = await cast.carry(clue, BannedWords([case.word]))
        question = f"Which of these words does {turn.heard!r} describe: {', '.join(case.choices)}? Reply with the word."
        return cast.episode(accuracy=await cast.choose("receiver", question, case.choices) == case.word)


if __name__ == "__main__":
    raise SystemExit(main(Taboo))
