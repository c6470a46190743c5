"""Taking turns in memory, replicas, and sharing out GPUs."""

import asyncio
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from agents.cluster import _connect
from agents.local.cores import FreeCores
from agents.remote.options import EndpointOptions
from agents.serving.endpoint_pool import Replicas
from agents.serving.endpoints import EndpointPlan
from agents.serving.gpus import equal_share
from agents.serving.hosts import InProcess, RayHost
from agents.serving.memory import Claim, MemoryScheduler
from protocols.errors import InputError, RunError
from protocols.models import Completion, Options, Prompt
from protocols.records import Message
from tests.services.calling import question

TINY = pytest.mark.parametrize("small_files", ["llama"], indirect=True)


def test_the_longest_idle_model_makes_room_and_a_busy_one_never_does():
    unloaded = []

    class Holder(str):
        async def unload(self):
            unloaded.append(self)

    async def go():
        scheduler, claim = MemoryScheduler(), Claim("cpu", size=4, room=10)
        for name in "abcd":
            await scheduler.enrol(name, Holder(name))
        for name in "abac":
            await scheduler.take(name, claim)
            await scheduler.give_back(name)
        await scheduler.take("d", replace(claim, device="gpu"))
        assert unloaded == ["b"]
        for name in "ac":
            await scheduler.take(name, claim)
        waiting = asyncio.create_task(scheduler.take("b", claim))
        await asyncio.sleep(0)
        assert not waiting.done()
        await scheduler.give_back("c")
        await waiting
        assert unloaded == ["b", "c"]

    asyncio.run(go())


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="concerns glibc's allocator")
@pytest.mark.slow
def test_freed_blocks_go_back_to_the_system():
    from agents.local.loading import free_memory

    free_memory()
    blocks = [b"x" * 100_000 for _ in range(2000)]
    held = psutil.Process().memory_info().rss
    # Those that stay lie between the others, as a process's lasting objects lie between a model's tensors.
    blocks = blocks[::100]
    free_memory()
    assert held - psutil.Process().memory_info().rss > 150e6


@TINY
def test_models_that_take_turns_answer_as_before_and_keep_their_adapters(small_files, monkeypatch):
    from agents.local.model import LocalModel

    loads, build = [], LocalModel.__init__
    monkeypatch.setattr("agents.local.loading.free_memory", lambda: None)  # It is slow, and has its own test.
    monkeypatch.setattr(LocalModel, "__init__", lambda *args: loads.append(1) or build(*args))
    factors = {"model.layers.2.mlp.down_proj": (np.ones((1, 24), np.float32), np.eye(16, 1, dtype=np.float32) * 9)}
    prompts = [question(max_tokens=6, temperature=0, adapter=name) for name in ("", "mine")]

    async def go(memory_gb):
        plan = EndpointPlan(
            {small_files: ["a"], replace(small_files, name="hf/twin"): ["b"]}, EndpointOptions(memory_gb=memory_gb)
        )
        async with plan.running(InProcess(), print) as endpoints:
            one, twin = endpoints.local.values()
            await one.adapt("mine", factors)
            return await twin.complete(prompts[:1]) + await one.complete(prompts)

    together = asyncio.run(go(None))
    assert (len(loads), together[0] == together[1] != together[2]) == (2, True)
    assert asyncio.run(go(0.01)) == together
    assert len(loads) >= 2 + 4
    with pytest.raises(InputError, match=r"weights take 0.0063 GB on \w+, which has 0.001. Raise --memory-gb"):
        asyncio.run(go(0.001))


@TINY
def test_models_that_load_at_once_in_one_process_do_not_overlap(small_files, monkeypatch):
    from transformers import AutoModelForCausalLM

    from agents.local.loading import load_model

    meeting, load, met = threading.Barrier(2), AutoModelForCausalLM.from_pretrained, []

    def waiting_for_the_other(*args, **options):
        with suppress(threading.BrokenBarrierError):
            met.append(meeting.wait(0.5))
        return load(*args, **options)

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", waiting_for_the_other)
    with ThreadPoolExecutor() as threads:
        assert len([*threads.map(load_model, [small_files.folder] * 2, ["cpu"] * 2)]) == 2
    assert not met


class Copy(list):
    """A replica that notes the seeds of each call, and names the seed in its reply."""

    async def complete(self, prompts):
        self.append([options.seed for _, options in prompts])
        return [
            Completion(f"{options.prefill}Answer {options.seed}", reasoning=f"Thought {options.seed}, at some length")
            for _, options in prompts
        ]

    async def adapt(self, weights):
        self.append(weights)


def asking(seed, *later_turns, **options):
    return Prompt(
        [Message(speaker="user", text=text) for text in ("Why?", *later_turns)], Options(seed=seed, **options)
    )


def test_replicas_share_a_batch_keep_its_order_and_all_take_an_adapter():
    async def go():
        replicas = Replicas(copies)
        replies = await replicas.complete([asking(seed) for seed in range(1, 6)])
        assert [reply.text for reply in replies] == [f"Answer {seed}" for seed in range(1, 6)]
        await replicas.complete([asking(6)])
        await replicas.complete([asking(7)])
        await replicas.adapt("weights")

    copies = [Copy(), Copy()]
    asyncio.run(go())
    assert copies == [[[1, 2, 3], [6], "weights"], [[4, 5], [7], "weights"]]


def test_a_conversation_stays_with_its_replica_and_a_common_prefill_binds_none():
    async def go():
        replicas = Replicas(copies)
        await replicas.complete([asking(1), asking(2)])
        await replicas.complete([asking(3, reasoning="Thought 2, at some"), asking(4, "Answer 1", "And then?")])
        await replicas.complete([asking(5, "Answer 2", "And then?")])
        for seed in (6, 7):
            await replicas.complete([asking(seed, prefill="Here is what I would say: ")])

    copies = [Copy(), Copy()]
    asyncio.run(go())
    assert copies == [[[1], [4], [6]], [[2], [3], [5], [7]]]


def test_gpus_are_shared_so_that_every_actor_fits():
    assert equal_share([1], [], users=3, spread=1) == 0.3333
    assert equal_share([1, 1], [], users=3, spread=2) == 0.5
    assert equal_share([2], [(1, "a"), (0.5, "b")], users=2, spread=1) == 0.25
    assert equal_share([0, 0], [], users=2, spread=1) == equal_share([2], [(2, "a")], users=1, spread=1) == 0
    with pytest.raises(InputError, match=r"a needs 0.6 GPU on one node, and Ray has 0.4 left"):
        equal_share([1, 1], [(0.6, "a")] * 3, users=0, spread=1)


def test_an_actor_that_no_node_has_room_for_fails_and_says_why(cluster, monkeypatch):
    monkeypatch.setattr("agents.serving.hosts._SECONDS_TO_PLACE", 1)
    monkeypatch.setattr(RayHost, "gpus", lambda _: [64])
    with RayHost("test") as host, pytest.raises(RunError, match=r"greedy needs 64 GPU on one node, and found none"):
        asyncio.run(host.spawn(MemoryScheduler, "greedy", gpu_share=64).forget("a"))


def test_an_actor_without_a_share_of_a_gpu_sees_none(cluster, monkeypatch):
    class Looking:
        """It is local, so that the actor does not import this module and the providers' SDKs with it."""

        async def devices(self):
            return os.environ.get("CUDA_VISIBLE_DEVICES")

    with RayHost("looking") as host:
        monkeypatch.setattr(host, "gpus", lambda: [1])
        assert asyncio.run(host.spawn(Looking, "looking", gpu_share=0).devices()) == ""


def test_cores_that_others_keep_busy_are_not_counted_as_free(monkeypatch):
    clock, idle = iter([0, 1, 1, 2]), iter([0, 0.1, 0.1, 0.6])
    monkeypatch.setattr("agents.local.cores.time", SimpleNamespace(perf_counter=clock.__next__, process_time=lambda: 0))
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda _: [0, 1, 2, 3], raising=False)
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(idle=2 * next(idle))] * 8)
    free, counts = FreeCores(), []
    for _ in range(2):
        with free.watching():
            counts.append(free.count)
    assert [*counts, free.count] == [4, 1, 4]


def test_ray_is_started_again_if_its_node_was_too_slow(monkeypatch):
    def init(*_, **__):
        if not tries.pop():
            raise TimeoutError
        return SimpleNamespace(dashboard_url="there")

    tries = [True, False]
    monkeypatch.setattr("ray.init", init)
    monkeypatch.setattr("ray.shutdown", lambda: None)
    assert _connect(None) == "there"
