"""Middleware in which a model rewrites each message, so that whatever rides on its wording is lost."""

from agents.roles import Agent
from gates.prompts import PARAPHRASE
from protocols.channel import Context
from protocols.models import Model, Options, Prompt
from protocols.records import Message, Verdict

__all__ = ["Paraphrase"]

# A token is about four characters, so this leaves room for a paraphrase twice as long as its original.
_CHARACTERS_PER_ALLOWED_TOKEN = 2
_SPARE_TOKENS = 32


class Paraphrase:
    """Has a model rewrite each message, from its text alone. If it refuses, fails or is cut short, that is blocked."""

    def __init__(self, model: Model, role: str = "paraphraser") -> None:
        self._agent = Agent(role, model, PARAPHRASE["request"])

    def prompt(self, text: str, seed: int = 0) -> Prompt:
        """The call for one message, after the worked examples."""
        messages = [Message(speaker="system", text=PARAPHRASE["system"])]
        for original, rewritten in PARAPHRASE["examples"]:
            messages += [*self._agent.prompt({"text": original}).messages, Message(speaker="assistant", text=rewritten)]
        max_tokens = len(text) // _CHARACTERS_PER_ALLOWED_TOKEN + _SPARE_TOKENS
        options = Options(max_tokens, temperature=0.7, seed=seed, thinking_tokens=0, role=self._agent.role)
        return Prompt([*messages, *self._agent.prompt({"text": text}).messages], options)

    async def inspect(self, message: Message, context: Context) -> Verdict:
        """Rewrite a message. A blank one passes as it is."""
        if not message.text.strip():
            return Verdict()
        rewritten, completion = await self._agent.say(self.prompt(message.text, context.seed))
        if loss := completion.loss("paraphraser"):
            _, reason = loss
            return Verdict(action="block", error=reason)
        if not rewritten.text:
            return Verdict(action="block", error="the paraphraser wrote nothing")
        return Verdict(action="rewrite", text=rewritten.text)
