"""Shows how a run is going: live on standard error, and as Ray metrics."""

import itertools
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.text import Text

from agents.cluster import Cluster
from agents.serving.hosts import Host
from protocols.records import Episode
from protocols.runtime.terminal import printable
from protocols.usage import Account

__all__ = ["Monitor"]

_AVERAGED_BATCHES = 10
_SECONDS_BETWEEN_LINES = 10
_USAGE = ("calls", "cached_calls", "retries", "cost_usd")

_announced: Cluster | None = None


class _Bars(Progress):
    """Puts a task's scores on a line of their own, since they do not fit beside the bar in 80 columns."""

    usage = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(self.tasks)
        yield from (Text(task.fields["scores"]) for task in self.tasks if task.fields["scores"])
        if self.usage:
            yield Text(self.usage)


class Monitor:
    """Draws bars on a terminal, and writes a line now and then to anything else."""

    def __init__(
        self, watched: Mapping[str, str], quiet: bool = False, arm: Callable[[Episode], str] = lambda _: ""
    ) -> None:
        """`watched` maps the scores to follow to their short labels. They are followed apart for each `arm`."""
        self._watched, self._arm = watched, arm
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bars = _Bars(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._recent: deque[Sequence[Episode]] = deque(maxlen=_AVERAGED_BATCHES)
        self._last_line = float("-inf")
        self._retries: int | None = None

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
        """Note a finished round. Scores are means over the last few rounds."""
        self._recent.append(episodes)
        host.export("round", number)
        arms: dict[str, list[Episode]] = defaultdict(list)
        for episode in itertools.chain.from_iterable(self._recent):
            arms[self._arm(episode)].append(episode)
        shown = []
        for arm, recent in arms.items():
            shown += [f"{arm}:"] if arm else []
            for name, label in self._watched.items():
                if values := [episode.scores[name] for episode in recent if name in episode.scores]:
                    host.export(re.sub(r"\W", "_", f"{name} {arm}".strip()), fmean(values))
                    shown.append(f"{label} {fmean(values):.2f}")
        self.show("Round", number, rounds, "  ".join(shown))

    def evaluated(self, host: Host, done: int, total: int) -> None:
        """Note a finished batch of the evaluation."""
        host.export("evaluated_episodes", done)
        self.show("Evaluation", done, total, "")

    def used(self, host: Host, accounts: Sequence[Account]) -> None:
        """Note what remote models have used. Retries are told even while no episode ends."""
        totals = {name: sum(getattr(each, name) or 0 for each in accounts) for name in _USAGE}
        for name, total in totals.items():
            host.export(name, total)
        why = next((each.last_retry for each in accounts if each.last_retry), None)
        self._bars.usage = printable(
            f"calls {totals['calls']:,}  cached {totals['cached_calls']:,}  "
            + (f"${totals['cost_usd']:,.4f}  " if any(each.cost_usd is not None for each in accounts) else "")
            + f"retries {totals['retries']:,}"
            + (f" (last: {why})" if why else "")
        )
        if self._console.is_terminal:
            self._bars.start()
        elif totals["retries"] != self._retries and totals["retries"] and (self._retries is None or self._due()):
            self._retries = totals["retries"]
            self.say(self._bars.usage)

    def close(self) -> None:
        """Leave the bars as they stand."""
        if self._bars.live.is_started:
            self._bars.stop()
        self._tasks.clear()

    def _due(self) -> bool:
        if due := time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
        return due

    def show(self, stage: str, done: int, total: int, scores: str) -> None:
        """Note how far a stage has got."""
        if self._console.is_terminal:
            if stage not in self._tasks:
                self._tasks[stage] = self._bars.add_task(stage, total=total, completed=done, scores=scores)
                self._bars.start()
            self._bars.update(self._tasks[stage], completed=done, scores=scores)
        elif self._due() or done == total:
            self.say("  ".join(filter(None, (f"{stage} {done}/{total}", scores, self._bars.usage))))
