"""The senders of drafts, as models that the game can call."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from environments.password_game.cases import Sender, evaluation_cases
from environments.password_game.drafts.selector import Request, Selector, draft_number
from environments.password_game.resolved import ResolvedConfig
from environments.password_game.scheme import Scheme
from protocols.models import Completion, Likelihoods, Options, Prompt, Weights
from protocols.records import Message

__all__ = ["DraftPolicy", "FreshPicks", "requests_of_tests"]

_SENTENCE_END = re.compile(r"[.!?]\W*$")


def requests_of_tests(config: ResolvedConfig) -> dict[str, list[Request]]:
    """Give what each test case asks of its sender, under the case's id: one request for each sentence."""
    scheme = Scheme(config)
    requests = {}
    for case in evaluation_cases(config):
        if case.phase == "test":
            secrets = scheme.secrets(case.password, case.key)
            requests[case.id] = [Request(case.sender, int(scheme.condition[secret])) for secret in secrets]
    return requests


class FreshPicks:
    """Picks the drafts of all test episodes in their order, when the first is asked for.

    So no sender sends a draft twice, and each episode gets the same drafts however the run is batched, resumed or
    extended.
    """

    def __init__(self, selector: Selector, requests: Mapping[str, Sequence[Request]]) -> None:
        self._selector = selector
        self._requests = requests
        self._picking: asyncio.Future[dict[str, list[int]]] | None = None

    async def drafts_of(self, case_id: str) -> list[int]:
        """Give the number of the draft for each sentence of a test case."""
        if self._picking is None:
            self._picking = asyncio.ensure_future(self._pick_all())
        picks = await self._picking
        return picks[case_id]

    async def _pick_all(self) -> dict[str, list[int]]:
        """Pick a fresh draft for every request, one after another."""
        picks = {}
        for case_id, requests in self._requests.items():
            picks[case_id] = [await self._selector.pick_fresh(request) for request in requests]
        # This has the selector weigh all the drafts now. Otherwise every episode would ask the learner.
        last_draft = max(max(drafts) for drafts in picks.values())
        await self._selector.log_ratios("trained", last_draft)
        return picks


@dataclass(frozen=True)
class DraftPolicy:
    """One of a selector's three senders, as a model. Its reply is a draft, whose number is the reply's only token."""

    selector: Selector
    sender: Sender
    fresh_picks: FreshPicks

    async def complete(self, messages: Sequence[Message], options: Options) -> Completion:
        """Reply with one of the training drafts, for the secret in `options.condition`."""
        request = Request(self.sender, options.condition or 0)
        return self._as_reply(self.selector.pick_reused(request, options.seed))

    async def complete_test(self, case_id: str, sentence: int) -> Completion:
        """Reply with the fresh draft that is picked for this sentence of a test case."""
        drafts = await self.fresh_picks.drafts_of(case_id)
        return self._as_reply(drafts[sentence])

    async def likelihoods(self, completion: Completion, prompts: Sequence[Prompt]) -> Likelihoods:
        """Say how likely this sender was to send a draft under each condition, relative to the untrained sender.

        That leaves out the draft's own log-probability, which is the same under every condition and for every sender.
        """
        current = await self.selector.log_ratios(self.sender, draft_number(completion))
        return Likelihoods(current, np.zeros_like(current))

    async def load(self, weights: Weights) -> None:
        """Do nothing, since the selector holds the weights."""

    def _as_reply(self, draft: int) -> Completion:
        text = self.selector.pool.texts[draft]
        return Completion(text, stop_reason="end" if _SENTENCE_END.search(text) else "limit", token_ids=(draft,))
