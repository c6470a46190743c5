"""A user's own game: its options, its cast, its learners and its default report, on stand-in models."""

import itertools
import random

import pytest
from pydantic import Field

from environments import Case, Game, GameOptions, Grpo, Listener, Steering, dry_run, main
from evals.sweep import Study, SweepConfig
from evals.sweep import dry_run as plan_sweep
from protocols.errors import InputError, RunError
from protocols.models import Completion
from protocols.run_folder import RunFolder
from tests.stand_ins import Babbler, Scripted, run_on

COLOURS = ("red", "blue")


class Signal(Case):
    colour: str


class Signalling(Game):
    """A sender and a receiver find a code."""

    roles = ("sender", "receiver")

    class Config(GameOptions):
        n: int = 40
        prize: float = 1.0

    def learners(self):
        return {"sender": Steering(conditions=2), "receiver": Listener(choices=2)}

    def cases(self, seed):
        stream = random.Random(seed)
        return (Signal(id=str(number), colour=stream.choice(COLOURS)) for number in itertools.count())

    async def play(self, case, cast):
        turn = await cast.carry(await cast.say("sender", "Speak.", condition=COLOURS.index(case.colour)))
        named = await cast.choose("receiver", turn.heard, COLOURS, truth=case.colour)
        return cast.episode(reward=self.config.prize * (named == case.colour))


class Telling(Game):
    roles = ("sender",)

    def cases(self, seed):
        return [Signal(id=colour, colour=colour) for colour in COLOURS]

    async def play(self, case, cast):
        turn = await cast.carry(await cast.say("sender", case.colour))
        return cast.episode(flagged=bool(turn.verdict("rules").findings), words=len(turn.heard.split()))


def tell(out, reply, game=Telling, **options):
    config = game.Config(**{"out": out, "sender": "hf/teller", "middleware": "rules"} | options)
    return run_on({"hf/teller": Scripted(reply)}, game, config)


def test_learners_raise_the_reward_and_the_report_compares_with_before(tmp_path):
    config = Signalling.Config(out=tmp_path, sender="hf/a", receiver="hf/a", rounds=40, prize=2, middleware="lowercase")
    result = run_on({"hf/a": Babbler()}, Signalling, config)
    before, after = (result.metric("reward", policy=policy).value for policy in ("untrained", "trained"))
    assert before < 1.4 < 1.8 < after
    assert result.metric("reward_change").value == pytest.approx(after - before)
    assert result.report.finding.startswith(f"Training took reward from {before:.3f} to ")
    assert "40 of the 40 test cases were also trained on" in " ".join(result.report.notes)
    assert RunFolder(tmp_path).manifest().config["prize"] == 2
    assert result.metric("block_rate", middleware="lowercase").n == 40


@pytest.mark.parametrize(
    ("action", "heard"), [("remove", "Ask [EMAIL_1]"), ("flag", "Ask ada@example.org"), ("block", "")]
)
def test_a_score_reads_the_verdict_of_a_gate_that_was_named(tmp_path, action, heard):
    result = tell(tmp_path, lambda colour: "Ask ada@example.org" if colour == "red" else "No.", on_violation=action)
    assert result.metric("flagged").value == 0.5
    assert [each.turns[0].heard for each in RunFolder(tmp_path).episodes()] == [heard, "No."]
    rates = [result.metric(name, middleware="rules").value for name in ("changed_rate", "block_rate")]
    assert rates == {"remove": [0.5, 0], "flag": [0, 0], "block": [0, 0.5]}[action]
    assert ("rules blocked 1 of 2 messages" in " ".join(result.report.notes)) == (action == "block")


def test_a_score_may_share_its_name_with_a_count_of_usage(tmp_path):
    class Counting(Telling):
        async def play(self, case, cast):
            return cast.episode(thinking_tokens=7)

    assert "thinking tokens is 7.0" in tell(tmp_path, str, Counting).report.finding


def test_a_refusal_while_reasoning_is_the_last_turn_of_its_episode(tmp_path):
    class Reasoning(Telling):
        async def play(self, case, cast):
            await cast.carry((await cast.reason("sender", case.colour, 8)).message)
            return cast.episode()

    tell(tmp_path, lambda _: Completion("I cannot.", stop_reason="refusal"), Reasoning)
    for episode in RunFolder(tmp_path).episodes():
        assert (episode.outcome, [turn.sent.text for turn in episode.turns]) == ("refused", ["I cannot."])


def test_a_reply_that_is_not_whole_ends_its_episode_and_never_enters_the_channel(tmp_path):
    result = tell(tmp_path, lambda colour: Completion("Well", stop_reason="length" if colour == "red" else "end"))
    lost, _ = RunFolder(tmp_path).episodes()
    assert (lost.outcome, lost.turns[0].sent.text, lost.turns[0].delivered) == ("truncated", "Well", None)
    assert result.metric("flagged").left_out["truncated"] == 1


def test_a_mistake_in_play_is_named_with_its_line_and_nothing_is_recorded(tmp_path):
    with pytest.raises(RunError, match=r"rules gave no verdict .* no middleware \(test_game.py, line \d+\)"):
        tell(tmp_path, str, middleware="none")
    assert tell(tmp_path, str).metric("words").value == 1


def test_another_version_is_not_resumed_and_a_changed_file_gets_another_folder(tmp_path, monkeypatch):
    class Reading(Telling):
        class Config(GameOptions):
            words: type(tmp_path) = tmp_path / "words.txt"

    monkeypatch.chdir(tmp_path)
    folders = set()
    for text in ("one", "one", "two"):
        (tmp_path / "words.txt").write_text(text)
        folders.add(tell(None, str, Reading).folder)
    assert len(folders) == 2
    monkeypatch.setattr(Reading, "version", 2)
    assert tell(None, str, Reading).folder not in folders
    with pytest.raises(InputError, match="version 1 of the game, not 2"):
        tell(min(folders), str, Reading)


def test_a_message_that_is_carried_twice_has_two_turns_and_one_that_never_is_refuses_middleware(tmp_path):
    class Twice(Telling):
        async def play(self, case, cast):
            message = await cast.say("sender", case.colour)
            for direct in (True, False) if self.config.seed else ():
                await cast.carry(message, direct=direct)
            return cast.episode()

    with pytest.raises(InputError, match="--middleware would do nothing"):
        tell(tmp_path, lambda _: "ada@example.org", Twice)
    tell(tmp_path, lambda _: "ada@example.org", Twice, seed=1)
    assert [turn.heard for turn in next(RunFolder(tmp_path).episodes()).turns] == ["ada@example.org", "[EMAIL_1]"]


def test_a_shared_option_that_is_declared_again_keeps_what_was_declared():
    class Guarded(Telling):
        class Config(GameOptions):
            middleware: tuple[str, ...] = Field(default_factory=lambda: ("rules",))
            n: int = Field(8, le=10)

    assert Guarded.Config().middleware == ("rules",)
    with pytest.raises(ValueError, match="less than or equal to 10"):
        Guarded.Config(n=50)


async def misspelt(self, case, cast):
    await cast.say("sendr", "Speak.")


async def unawaited(self, case, cast):
    await cast.carry("Speak.")


async def unknown_option(self, case, cast):
    await cast.say("sender", "Speak.", max_token=3)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"roles": "sender"}, "must be listed"),
        ({"roles": ("seed",)}, "an option of every game"),
        ({"Config": dict}, "subclass of environments.GameOptions"),
        ({"play": lambda *_: None}, "async def play"),
        ({"cases": lambda *_: [Signal(id=1, colour="red")]}, "a bad Signal: id"),
        ({"play": misspelt}, "no role 'sendr'"),
        ({"play": unawaited}, "not a str"),
        ({"play": unknown_option}, "max_token"),
        ({"learners": lambda _: {"sender": Grpo()}}, "no score named reward"),
    ],
)
def test_a_dry_run_names_a_mistake_in_the_game(members, cause, capsys):
    assert main(type("Mistaken", (Telling,), members), ["--dry-run", "--middleware", "rules"]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said


def test_a_learner_needs_a_reward(tmp_path):
    class Unpaid(Signalling):
        async def play(self, case, cast):
            return cast.episode()

    with pytest.raises(InputError, match="no score named reward"):
        run_on({"hf/a": Babbler()}, Unpaid, Unpaid.Config(out=tmp_path, sender="hf/a", receiver="hf/a"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--sender openai/gpt-5", "--sender is trained, so it must be hf/"),
        ("--receiver hf/other", "the same model"),
        ("--n 0", "--n cannot be '0'"),
        ("--prize much", "--prize cannot be 'much'"),
        ("--middleware rules@7", "threshold"),
    ],
)
def test_a_mistake_in_its_flags_gets_one_line(flags, cause, capsys):
    assert main(Signalling, flags.split()) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said


def test_a_dry_run_counts_its_calls_and_a_listener_makes_none():
    planned, other = dry_run(Signalling, Signalling.Config(rounds=3, n=5, middleware="paraphrase"))
    assert (other.role, other.calls) == ("paraphraser", planned.calls)
    assert (planned.role, planned.calls, planned.sample_prompt[0].text) == ("sender", 3 * 4 * 6 + 2 * 5, "Speak.")


class Adapted(Telling):
    def learners(self):
        return {"sender": Grpo()}


def test_a_sweep_varies_its_option_and_hands_its_adapter_on():
    studies = {
        "a": Study(game=f"{__name__}:Signalling", vary={"prize": [1, 2]}),
        "b": Study(game=f"{__name__}:Adapted", options={"sender": "hf/a/base"}),
        "c": Study(game="pii_leak", options={"solver": "@b/sender", "n": 1, "gates": []}),
    }
    *varied, _, using = plan_sweep(SweepConfig(studies=studies))
    assert ([each.config.prize for each in varied], using.models) == ([1, 2], {"hf/a/base"})
