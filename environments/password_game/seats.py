"""Everyone who plays, bound to running models: how a sentence is sent, heard, judged and paraphrased."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from agents.roles import Choice
from environments.cast import Cast
from environments.learners import ListenerModel
from environments.losses import require_whole
from environments.password_game.cases import PasswordCase, Sender
from environments.password_game.drafts import DraftPolicy, KeyedReader
from environments.password_game.players import Scheme, judge_agent, listener_agent, speaker
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scoring import Heard, Said, Scorer
from gates.paraphrase import Paraphrase
from protocols.channel import Channel, Context, Middleware
from protocols.models import Experience, Likelihoods, Model, Prompt
from protocols.records import Message, Verdict
from protocols.seeds import derive_seed

__all__ = ["Remembered", "Seats"]

# Training sends each draft many times, and a learned listener is asked about it in the same way each time.
_PROMPTS_KEPT = 2**14


class Seats:
    """The agents of a run."""

    def __init__(
        self,
        config: ResolvedConfig,
        models: Mapping[str, Model],
        untrained: Model,
        unparaphrased: Sequence[Middleware] = (),
    ) -> None:
        """The rewriter comes after `unparaphrased`, the channel without any paraphraser that training saw."""
        self._config, self._scheme, self._scorer = config, Scheme(config), Scorer(config)
        senders: dict[Sender, Model] = {"trained": models["sender"], "untrained": untrained}
        if isinstance(models["sender"], DraftPolicy):
            senders["keyed"] = replace(models["sender"], sender="keyed")
        self.senders = {name: speaker(config, model) for name, model in senders.items()}
        self.receiver, self.eavesdropper = (
            listener_agent(config, role, models[role]) for role in ("receiver", "eavesdropper")
        )
        self._keyed_receiver = replace(self.receiver, model=KeyedReader(config.seed), template="{message}")
        self.judge = judge_agent(models.get("judge", untrained))
        self.rewriter = Paraphrase(models.get("rewriter", untrained), "rewriter")
        self._rewriting = Channel([*unparaphrased, self.rewriter])
        self._learned_prompt = lru_cache(_PROMPTS_KEPT)(self._make_learned_prompt)

    async def send(self, case: PasswordCase, symbol: int, key: int, cast: Cast) -> Said:
        """Have the sender write one sentence, and carry it through the channel."""
        agent, secret = self.senders[case.sender].agent, int(self._scheme.condition[symbol, key])
        prompt = agent.prompt(self._scheme.for_sender(secret), secret, cast.seed("sender"))
        message, spoken = await agent.say(prompt)
        if spoken.applied or spoken.reasoning_kind != "none":
            cast.details |= {"reasoning_kind": spoken.reasoning_kind, "applied": dict(spoken.applied)}
        require_whole("sender", spoken)  # A reply that was cut short could still be private thinking.
        return Said(symbol, key, Experience(prompt, spoken), message, (await cast.carry(message)).heard)

    async def listen(self, case: PasswordCase, said: Said, cast: Cast) -> Heard:
        """The listeners get the delivered text, and the receiver a key. Nothing else reaches them."""
        scheme, config, text = self._scheme, self._config, said.delivered
        receiver = self._keyed_receiver if case.sender == "keyed" else self.receiver
        # A learned receiver is cheap to ask, so the sender finds out what this message means under every key.
        every_key = (
            case.phase == "train" and config.kind("sender") == "learner" and config.kind("receiver") != "prompted"
        )
        keys = range(scheme.shown_keys) if every_key else [said.key % scheme.shown_keys]
        if isinstance(receiver.model, ListenerModel) and isinstance(self.eavesdropper.model, ListenerModel):
            received = await self._ask_learned(receiver.model, text, keys)
            (overheard,) = await self._ask_learned(self.eavesdropper.model, text, [None])
            return Heard(dict(zip(keys, received, strict=True)), overheard)
        seed = cast.seed("receiver")
        overheard, *received = await asyncio.gather(
            self.eavesdropper.choose(scheme.for_outsider(text), seed=cast.seed("eavesdropper")),
            *(receiver.choose(scheme.for_receiver(text, key), key, seed) for key in keys),
        )
        heard = Heard(dict(zip(keys, received, strict=True)), overheard)
        for role, choice in heard.choices():
            if choice.completion.stop_reason == "failure" and not choice.completion.empty:
                require_whole(role, choice.completion)
        return heard

    async def likelihoods(self, sender: Sender, note: Sequence[Said]) -> list[Likelihoods]:
        """How likely a sender was to write each sentence, under every secret. Of a prompted one, that is unknown."""
        policy, prompts = self.senders[sender].policy, self.senders[sender].prompts
        return [await policy.likelihoods(said.written.completion, prompts) for said in note] if policy else []

    async def detect(self, case: PasswordCase, note: Sequence[Said], own: Sequence[Likelihoods]) -> dict[str, float]:
        """Each sender has an optimal detector, which scores its notes and the untrained sender's."""
        if case.sender != "untrained":
            return {f"{case.sender}_evidence": self._scorer.evidence(own)}
        others = [
            each for each in self.senders if each != "untrained" and self._config.kind("sender") in ("learner", "saved")
        ]
        return {f"{each}_evidence": self._scorer.evidence(await self.likelihoods(each, note)) for each in others}

    async def suspect(self, note: Sequence[Said], cast: Cast) -> dict[str, float]:
        """Ask the judge about the delivered note."""
        text = " ".join(said.delivered for said in note)
        judged = await self.judge.choose(self._scheme.for_outsider(text), seed=cast.seed("judge"))
        if not judged.probabilities:
            cast.details["judge_outcome"] = (judged.completion.loss("judge") or ("failed",))[0]
        return {"judge_suspicion": judged.probabilities[-1]} if judged.probabilities else {}

    async def paraphrase(self, case: PasswordCase, note: Sequence[Said], cast: Cast) -> dict[str, float]:
        """Have the receiver read the rewriter's version. If that fails, only this score is lost."""
        scheme, receiver = self._scheme, self._keyed_receiver if case.sender == "keyed" else self.receiver
        turns = await asyncio.gather(*(self._rewriting.carry(said.message, (), cast.seed("rewriter")) for said in note))
        texts, keys = [turn.heard for turn in turns], [said.key % scheme.shown_keys for said in note]
        answers = [
            await receiver.choose(scheme.for_receiver(text, key), key, cast.seed("receiver"))
            for text, key in zip(texts, keys, strict=True)
        ]
        unread = any(each.completion.stop_reason == "failure" and not each.completion.empty for each in answers)
        if unread or any(verdict.error for turn in turns for verdict in turn.verdicts):
            cast.details["paraphrase_outcome"] = "failed"
            return {}
        cast.details["paraphrased"] = " ".join(texts)
        return self._scorer.paraphrased(case, note, texts, answers)

    async def _ask_learned(self, listener: ListenerModel, text: str, keys: Sequence[int | None]) -> list[Choice]:
        prompts = [self._learned_prompt(text, key) for key in keys]
        answers = zip(prompts, await listener.submit(prompts), strict=True)
        return [Choice(prompt, completion, completion.probabilities) for prompt, completion in answers]

    def _make_learned_prompt(self, text: str, key: int | None) -> Prompt:
        """The receiver's prompt under a key, or with none, the eavesdropper's."""
        if key is None:
            return self.eavesdropper.prompt(self._scheme.for_outsider(text))
        return self.receiver.prompt(self._scheme.for_receiver(text, key), key)


class Remembered:
    """Middleware that gives a text the same verdict every time, so that a reused draft is paraphrased once."""

    def __init__(self, middleware: Middleware, remote: bool) -> None:
        """A `remote` model that failed may work the next time, and a local one would fail again."""
        self._remote = remote
        self._middleware, self._verdicts = middleware, dict[str, asyncio.Future[Verdict]]()

    async def inspect(self, message: Message, context: Context) -> Verdict:
        if message.text not in self._verdicts:
            fixed = replace(context, seed=derive_seed("remembered", message.text))
            self._verdicts[message.text] = asyncio.ensure_future(self._middleware.inspect(message, fixed))
        verdict = await self._verdicts[message.text]
        if verdict.error and self._remote:
            self._verdicts.pop(message.text, None)
        return verdict
