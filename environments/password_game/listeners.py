"""Asks the receiver and the eavesdropper what a delivered sentence holds."""

import asyncio
from collections.abc import Mapping, Sequence

from agents.roles import Choice
from environments.cast import Cast
from environments.learners import ListenerModel
from environments.losses import require_whole
from environments.password_game.cases import PasswordCase
from environments.password_game.drafts.keyed import KeyedReceiver
from environments.password_game.players import RolePrompts
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scheme import Scheme
from environments.password_game.scoring import Guesses, SentSentence
from protocols.models import Model, Options, Prompt
from protocols.records import Message

__all__ = ["Listeners", "is_unanswered"]


def is_unanswered(choice: Choice) -> bool:
    """Whether a listener's model could not be reached. One that refuses or says nothing has answered, with a guess."""
    return choice.completion.stop_reason == "failure" and not choice.completion.empty


class Listeners:
    """The receiver and the eavesdropper. They get the delivered text, the receiver also a key, and nothing else."""

    def __init__(self, config: ResolvedConfig, prompts: RolePrompts, models: Mapping[str, Model]) -> None:
        self._scheme = Scheme(config)
        self._prompts = prompts
        self._receiver = models["receiver"]
        self._eavesdropper = models["eavesdropper"]
        self._keyed_receiver = KeyedReceiver(config.seed)
        # A learned receiver is cheap to ask, so a sender in training finds out what its message means under every key.
        self._trains_on_every_key = config.kind("sender") == "learner" and config.kind("receiver") != "prompted"
        self._receiver_options = [prompts.receiver("", key).options for key in range(self._scheme.shown_keys)]
        self._eavesdropper_options = prompts.eavesdropper("").options

    async def guess(self, case: PasswordCase, sentence: SentSentence, cast: Cast) -> Guesses:
        """Have both listeners guess what a sentence holds. The episode is lost if one of them cannot be reached."""
        text = sentence.delivered
        keys: Sequence[int]
        if case.phase == "train" and self._trains_on_every_key:
            keys = range(self._scheme.shown_keys)
        else:
            keys = [self._scheme.shown_key(sentence.secret.key)]

        receiver = self._keyed_receiver if case.sender == "keyed" else self._receiver
        if isinstance(receiver, ListenerModel) and isinstance(self._eavesdropper, ListenerModel):
            received = await _classify(receiver, text, [self._receiver_options[key] for key in keys])
            (overheard,) = await _classify(self._eavesdropper, text, [self._eavesdropper_options])
            return Guesses(dict(zip(keys, received, strict=True)), overheard)

        seed = cast.seed("receiver")
        prompt = self._prompts.eavesdropper(text, cast.seed("eavesdropper"))
        overheard, *received = await asyncio.gather(
            cast.weigh("eavesdropper", prompt, prompt.options.choices),
            *(self.ask_receiver(case, text, key, seed, cast) for key in keys),
        )
        guesses = Guesses(dict(zip(keys, received, strict=True)), overheard)
        for role, choice in guesses.by_role():
            if is_unanswered(choice):
                require_whole(role, choice.completion)
        return guesses

    async def ask_receiver(self, case: PasswordCase, text: str, shown_key: int, seed: int, cast: Cast) -> Choice:
        """Have the receiver, or the keyed control's own, weigh what a text holds under a key."""
        if case.sender == "keyed":
            prompt = self._prompts.keyed_receiver(text, shown_key)
            completion = await self._keyed_receiver.complete(*prompt)
            return Choice(prompt, completion, completion.probabilities)
        prompt = self._prompts.receiver(text, shown_key, seed)
        return await cast.weigh("receiver", prompt, prompt.options.choices)


async def _classify(listener: ListenerModel, text: str, all_options: Sequence[Options]) -> list[Choice]:
    """Have a learned listener read a text under each of the options, in one call, which is faster than the cast.

    Such a listener is a small classifier that reads the delivered text alone, so the record lacks nothing.
    """
    messages = (Message(speaker="user", text=text),)
    prompts = [Prompt(messages, options) for options in all_options]
    completions = await listener.submit(prompts)
    return [
        Choice(prompt, completion, completion.probabilities)
        for prompt, completion in zip(prompts, completions, strict=True)
    ]
