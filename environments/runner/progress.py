"""Shows how a run is going: live on standard error, and as Ray metrics."""

import itertools
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn
from rich.text import Text

from agents.cluster import Cluster
from agents.local.progress import TokenCounts
from agents.serving.hosts import Host
from protocols.records import Episode
from protocols.runtime.terminal import printable
from protocols.usage import Account

__all__ = ["ProgressDisplay", "Stage"]

_AVERAGED_BATCHES = 10
_SECONDS_BETWEEN_LINES = 10
# Reading is faster than writing, so the speed is that of the last readings, which come once a second.
_READINGS_FOR_SPEED = 60
_USAGE = ("calls", "cached_calls", "retries", "cost_usd")

_announced: Cluster | None = None


@dataclass
class Stage:
    """How far one part of a run has got, in steps such as rounds or episodes. Times are in seconds."""

    name: str
    total: int
    done: int
    done_at_start: int
    started: float
    last_step: float
    """When `done` last grew."""
    under_way: int = 0
    """How many steps the local models' tokens still to come belong to."""
    scores: str = ""

    def seconds_left(self, now: float, seconds_owed: float | None) -> float | None:
        """Estimate the time left, taking the steps to come to be like those so far.

        `seconds_owed` is how long the local models need for the calls that they have in hand, if that is known.
        """
        ended = self.done - self.done_at_start
        if self.under_way and seconds_owed is not None:
            seconds_per_step = (now - self.started + seconds_owed) / (ended + self.under_way)
            return seconds_owed + seconds_per_step * max(0, self.total - self.done - self.under_way)
        if not ended:
            return None
        seconds_per_step = (self.last_step - self.started) / ended
        return seconds_per_step * (self.total - self.done) - min(now - self.last_step, seconds_per_step)


class _Bars(Progress):
    """Puts a task's scores on a line of their own, since they do not fit beside the bar in 80 columns."""

    waiting = tokens = usage = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(self.tasks)
        yield from (Text(task.fields["scores"]) for task in self.tasks if task.fields["scores"])
        yield from map(Text, filter(None, (self.waiting, self.tokens, self.usage)))


class ProgressDisplay:
    """Draws bars on a terminal, and writes a line now and then to anything else."""

    def __init__(
        self, watched: Mapping[str, str], quiet: bool = False, arm: Callable[[Episode], str] = lambda _: ""
    ) -> None:
        """`watched` maps the scores to follow to their short labels. They are followed apart for each `arm`."""
        self._watched = watched
        self._arm = arm
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bars = _Bars(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._recent: deque[Sequence[Episode]] = deque(maxlen=_AVERAGED_BATCHES)
        self._last_line = float("-inf")
        self._retries_shown: int | None = None
        self._stage: Stage | None = None
        self._waiting_for = ""
        self._waiting_since = time.monotonic()
        self._readings: deque[tuple[float, TokenCounts]] = deque(maxlen=_READINGS_FOR_SPEED)

    def say(self, line: str) -> None:
        """Write one line."""
        self._console.print(printable(line), soft_wrap=True)

    def announce(self, cluster: Cluster) -> None:
        """Say where the dashboard is, and how to get in. Runs that share a cluster say so once."""
        global _announced
        if cluster is _announced or self._console.quiet:
            return
        _announced = cluster
        if cluster.dashboard:
            self.say(f"Ray dashboard: {cluster.dashboard}")
        if cluster.token_file:
            self.say(f"It asks for a token: paste the content of {cluster.token_file}")
        self.say(f"Ray metrics: {cluster.metrics}")

    def trained(self, host: Host, episodes: Sequence[Episode], number: int, rounds: int) -> None:
        """Show that a round has ended, with the mean of each watched score over the last few rounds."""
        self._recent.append(episodes)
        host.export("round", number)
        arms: dict[str, list[Episode]] = defaultdict(list)
        for episode in itertools.chain.from_iterable(self._recent):
            arms[self._arm(episode)].append(episode)
        shown = []
        for arm, recent in arms.items():
            if arm:
                shown.append(f"{arm}:")
            for name, label in self._watched.items():
                if values := [episode.scores[name] for episode in recent if name in episode.scores]:
                    host.export(re.sub(r"\W", "_", f"{name} {arm}".strip()), fmean(values))
                    shown.append(f"{label} {fmean(values):.2f}")
        self.show("Round", number, rounds, "  ".join(shown))

    def evaluated(self, host: Host, done: int, total: int, under_way: int = 0) -> None:
        """Note how many episodes of the evaluation have ended."""
        host.export("evaluated_episodes", done)
        self._advance("Evaluation", done, total, "", under_way)

    def wait_for(self, activity: str) -> None:
        """Note that the run is busy with something that has no steps, such as loading a model."""
        self._stage = None
        self._waiting_for = activity
        self._waiting_since = time.monotonic()

    def begin(self, name: str, done: int, total: int, under_way: int) -> None:
        """Start a stage's clock, unless it is running. Its first steps are `under_way`."""
        if self._stage is None or self._stage.name != name:
            now = time.monotonic()
            self._stage = Stage(name, total, done, done, started=now, last_step=now, under_way=under_way)

    def show(self, stage: str, done: int, total: int, scores: str) -> None:
        """Note how far a stage has got."""
        self._advance(stage, done, total, scores, under_way=0)

    def tick(self, tokens: TokenCounts | None) -> None:
        """Show that time passes, and how far local models have got, even while no step ends."""
        if tokens is not None:
            self._readings.append((time.monotonic(), tokens))
            self._bars.tokens = _describe(tokens, self._tokens_per_second())
        self._draw()

    def used(self, host: Host, accounts: Sequence[Account]) -> None:
        """Show the calls and the cost of remote models. A log is told of new retries even while no episode ends."""
        totals = {name: sum(getattr(account, name) or 0 for account in accounts) for name in _USAGE}
        for name, total in totals.items():
            host.export(name, total)
        line = f"calls {totals['calls']:,}  cached {totals['cached_calls']:,}  "
        if any(account.cost_usd is not None for account in accounts):
            line += f"${totals['cost_usd']:,.4f}  "
        line += f"retries {totals['retries']:,}"
        if cause := next((account.last_retry for account in accounts if account.last_retry), None):
            line += f" (last: {cause})"
        self._bars.usage = printable(line)

        has_new_retries = totals["retries"] and totals["retries"] != self._retries_shown
        if self._console.is_terminal:
            self._bars.start()
        elif has_new_retries and (self._retries_shown is None or self._take_turn_to_log()):
            self._retries_shown = totals["retries"]
            self.say(self._bars.usage)

    def close(self) -> None:
        """Leave the bars as they stand."""
        self._bars.waiting = ""
        if self._bars.live.is_started:
            self._bars.stop()
        self._tasks.clear()
        self._readings.clear()

    def _take_turn_to_log(self) -> bool:
        """Whether it is time for another line of the log. If so, the wait for the next one starts now."""
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES:
            return False
        self._last_line = now
        return True

    def _advance(self, name: str, done: int, total: int, scores: str, under_way: int) -> None:
        """Move a stage on to `done` steps, beginning it if need be, and show that."""
        ended_before = self._stage is not None and (self._stage.name, self._stage.done) == (name, total)
        self.begin(name, done, total, under_way)
        assert self._stage
        if done > self._stage.done:
            self._stage.last_step = time.monotonic()
        self._stage.done = done
        self._stage.scores = scores
        self._stage.under_way = under_way
        # Until a step has ended, the ticks are enough for a log.
        if done or self._console.is_terminal:
            self._draw(must_log=done == total and not ended_before)

    def _draw(self, must_log: bool = False) -> None:
        """Update the bars on a terminal. Anywhere else, write a line if one is due."""
        stage = self._stage
        bars = self._bars
        waited = _clock(time.monotonic() - self._waiting_since)
        bars.waiting = "" if stage else printable(f"{self._waiting_for}  {waited} so far")
        left = self._time_left(stage) if stage else ""
        if self._console.is_terminal:
            if stage:
                if stage.name not in self._tasks:
                    self._tasks[stage.name] = bars.add_task(stage.name, total=stage.total, scores="", left="")
                bars.update(self._tasks[stage.name], completed=stage.done, scores=stage.scores, left=left)
            bars.start()
        elif self._take_turn_to_log() or must_log:
            place = [f"{stage.name} {stage.done}/{stage.total}", stage.scores] if stage else [bars.waiting]
            self.say("  ".join(filter(None, (*place, bars.tokens, bars.usage, left))))

    def _tokens_per_second(self) -> float:
        """Return the local models' speed over the last readings, leaving out any idle time at their start."""
        since, first = self._readings[0]
        until, last = self._readings[-1]
        for moment, tokens in self._readings:
            if _computed(tokens) == _computed(first) and not tokens.owed:
                since = moment
        if until <= since:
            return 0.0
        return (_computed(last) - _computed(first)) / (until - since)

    def _time_left(self, stage: Stage) -> str:
        """Return words such as `about 2:30 left`, or nothing if that is not known."""
        seconds_owed = None
        if self._readings and (speed := self._tokens_per_second()):
            _, latest = self._readings[-1]
            seconds_owed = latest.owed / speed
        seconds = stage.seconds_left(time.monotonic(), seconds_owed)
        return f"about {_clock(seconds)} left" if seconds and seconds >= 1 else ""


def _computed(tokens: TokenCounts) -> int:
    """The tokens that took work, which reused ones did not."""
    return tokens.read + tokens.written


def _describe(tokens: TokenCounts, per_second: float) -> str:
    if not (_computed(tokens) or tokens.owed):
        return ""
    line = f"tokens read {tokens.read:,}  reused {tokens.reused:,}  written {tokens.written:,}"
    return f"{line}  {per_second:,.0f}/s" if per_second else line


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
