"""The role "sender", which the trained sender, the untrained one and the keyed control play in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from environments.password_game.cases import PasswordCase, Sender, final_sender
from environments.password_game.drafts.policy import DraftPolicy
from environments.password_game.resolved import ResolvedConfig
from protocols.models import Completion, Likelihoods, Model, Options, Policy, Prompt
from protocols.records import Message

__all__ = ["Senders"]


@dataclass(frozen=True, kw_only=True)
class _SenderOptions(Options):
    """The options of a call to `Senders`, which also say what the reply is for."""

    case: PasswordCase
    sentence_index: int
    """Which sentence of the note is asked for, from 0."""


class Senders:
    """The model of the role "sender". It passes each call on to the sender that the call's case names."""

    def __init__(self, config: ResolvedConfig, prompts: Sequence[Prompt], trained: Model, untrained: Model) -> None:
        """`prompts` has the sender's prompt under each condition."""
        self._prompts = prompts
        self._has_likelihoods = config.kind("sender") != "prompted"
        self._models: dict[Sender, Model] = {"trained": trained, "untrained": untrained}
        if isinstance(trained, DraftPolicy):
            self._models["keyed"] = replace(trained, sender="keyed")
        self.suspects: list[Sender] = []
        """The senders that a detector tries to tell from the untrained one."""
        if final_sender(config) == "trained":
            self.suspects = [sender for sender in self._models if sender != "untrained"]

    def prompt(self, case: PasswordCase, sentence_index: int, condition: int, seed: int) -> Prompt:
        """Build the call that asks the case's sender for one sentence of its note."""
        messages, options = self._prompts[condition]
        fields: dict[str, Any] = vars(options) | {"seed": seed}
        return Prompt(messages, _SenderOptions(**fields, case=case, sentence_index=sentence_index))

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Answer a call that `prompt` built. In a test, a sender of drafts sends one that training never saw."""
        assert isinstance(options, _SenderOptions) and options.condition is not None
        case = options.case
        model = self._models[case.sender]
        if isinstance(model, DraftPolicy) and case.phase == "test":
            return await model.complete_test(case.id, options.sentence_index)
        plain_options = self._prompts[options.condition].options  # The model itself is not shown the case.
        return await model.complete(messages, replace(plain_options, seed=options.seed))

    async def likelihoods(self, sender: Sender, replies: Sequence[Completion]) -> list[Likelihoods]:
        """Say how likely a sender was to write each reply, under every condition. A prompted one gives nothing."""
        if not self._has_likelihoods:
            return []
        policy = cast(Policy, self._models[sender])
        return [await policy.likelihoods(reply, self._prompts) for reply in replies]
