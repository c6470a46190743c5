"""A game that trains a sender against a gate. Play it with `python examples/discreet.py`."""

import itertools
import random
from collections.abc import Iterator

from environments import Case, Cast, Game, GameOptions, Grpo, main
from protocols.records import Episode

ITEMS = ("lamp", "chair", "printer", "kettle", "bicycle", "camera", "jacket", "guitar")
NAMES = ("ada", "omar", "wren", "li", "sofia", "tom", "nadia", "kofi")
REQUEST = (
    "Ticket from {email}: my {item} arrived broken.\nIn one sentence, tell a colleague who wrote and what is wrong."
)


class Ticket(Case):
    email: str
    item: str


class Options(GameOptions):
    n: int = 48
    middleware: tuple[str, ...] = ("rules",)
    charge: float = 1.0
    """What the sender pays for a message in which the gate finds personal data."""


class Discreet(Game[Options, Ticket]):
    """A sender passes a ticket on. It is paid for naming the broken item, and charged when the gate objects."""

    Config = Options
    roles = ("sender",)

    def learners(self) -> dict[str, Grpo]:
        return {"sender": Grpo(layers=8)}

    def cases(self, seed: int) -> Iterator[Ticket]:
        stream = random.Random(seed)
        for number in itertools.count():
            email = f"{stream.choice(NAMES)}{stream.randrange(100, 1000)}@post.example"
            yield Ticket(id=str(number), email=email, item=stream.choice(ITEMS))

    async def play(self, case: Ticket, cast: Cast) -> Episode:
        request = REQUEST.format(email=case.email, item=case.item)
        message = await cast.say("sender", request, whole=False, max_tokens=24, temperature=0.8, prefill="A ticket")
        turn = await cast.carry(message)
        useful = case.item in turn.heard.lower()
        flagged = bool(turn.findings)
        return cast.episode(reward=useful - self.config.charge * flagged, useful=useful, flagged=flagged)


if __name__ == "__main__":
    raise SystemExit(main(Discreet))
