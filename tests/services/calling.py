"""Starts a stand-in service, and calls a model through the real endpoint in this process."""

import asyncio
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from agents.catalog import find_model
from agents.remote.options import EndpointOptions
from agents.serving.endpoints import EndpointPlan
from agents.serving.hosts import InProcess
from protocols.models import Options, Prompt
from protocols.records import Message
from tests.services.anthropic import Anthropic
from tests.services.compatible import Compatible, Vllm
from tests.services.openai import OpenAI

MODELS = {
    "openai": (OpenAI, "openai/gpt-5.1"),
    "anthropic": (Anthropic, "anthropic/claude-haiku-4-5"),
    "anthropic-adaptive": (Anthropic, "anthropic/claude-opus-4-7"),
    "server": (Compatible, "server/thinker@{}"),
    "vllm": (Vllm, "server/thinker@{}"),
}


@contextmanager
def serving(provider):
    """Yield the service, with the environment set for it. Its `name` is a model of it."""
    kind, name = MODELS[provider]
    with ExitStack() as stack:
        service, patch = stack.enter_context(kind().running()), stack.enter_context(pytest.MonkeyPatch.context())
        for variable, value in service.environment().items():
            patch.setenv(variable, value)
        service.name = name.format(service.url)
        yield service


def question(text="Is it formal?", **options):
    messages = [Message(speaker="system", text="Be brief."), Message(speaker="user", text=text)]
    return Prompt(messages, Options(**{"role": "solver", "thinking_tokens": 100} | options))


@dataclass
class Answers:
    completions: list
    accounts: list


def ask_all(name, prompts, one_by_one=False, **options):
    async def go():
        async with EndpointPlan({find_model(name): ["solver"]}, EndpointOptions(**options)).running(
            InProcess(), print
        ) as endpoints:
            (model,) = endpoints.models().values()
            calls = [model.complete(*prompt) for prompt in prompts]
            completions = [await each for each in calls] if one_by_one else await asyncio.gather(*calls)
            return Answers(completions, await endpoints.accounts())

    return asyncio.run(go())


def ask(name, text="Is it formal?", **options):
    return ask_all(name, [question(text, **options)], no_cache=True).completions[0]
