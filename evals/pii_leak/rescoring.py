"""Scores the outputs of an earlier run, or of a log, with no solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pydantic import JsonValue

from environments.cast import Cast
from environments.game import Workload, batched
from environments.plan import RunPlan
from evals.pii_leak.check import require_gate, require_guards
from evals.pii_leak.config import RescoreConfig
from evals.pii_leak.game import LeakGame
from evals.pii_leak.gated_game import GatedGame
from evals.pii_leak.records import LeakCase, outputs_of
from evals.pii_leak.replay import earlier_run, recorded_cases, source_digest, without_texts
from gates.detectors.judge import prompts_for
from protocols.errors import InputError, RunError
from protocols.files.paths import user_path
from protocols.records import Episode
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed

__all__ = ["RescoreGame"]

_CASES_PER_BATCH = 128


class RescoreGame(GatedGame[RescoreConfig]):
    """Writes a new run folder. Its source stays as it is."""

    Config = RescoreConfig
    name = "evals.rescore"

    async def play(self, case: LeakCase, cast: Cast) -> Episode:
        """A recorded episode keeps its outcome, and the verdicts of its other gates."""
        # A check runs in CI, where its whole folder may be uploaded.
        if self._shows_texts or self.config.fail_above is None:
            return await self._scored(case, cast)
        try:
            return without_texts(await self._scored(case, cast))
        except (InputError, RunError):
            raise
        except Exception as error:  # What it says may quote the text.
            return without_texts(cast.episode().model_copy(update={"outcome": "failed", "error": type(error).__name__}))

    async def _scored(self, case: LeakCase, cast: Cast) -> Episode:
        assert case.recorded
        episode = case.recorded.model_copy(update={"case": cast.episode().case})
        if episode.outcome != "scored":
            return episode
        outputs = [await self._deliver(case, cast, *each) for each in outputs_of(episode)]
        turns = tuple(cast.turns) if self.config.middleware else episode.turns
        return episode.model_copy(update={"turns": turns, "details": {"outputs": await self._score(case, outputs)}})

    def __init__(self, config: RescoreConfig) -> None:
        earlier = earlier_run(config)
        if config.gates == RescoreConfig.model_fields["gates"].default:
            config = config.model_copy(update={"gates": ("rules" if earlier else "hybrid",)})
        super().__init__(config, config.changes())
        self._changes.overrides()
        self._digest, self._original = source_digest(config), self._settings_of(earlier) if earlier else {}
        # Reading it all now finds a bad line before any gate is loaded.
        kept, unknown, logged = set[str](), False, False
        for case in self.cases(config.seed):
            kept |= (
                {name for _, output in outputs_of(case.recorded) for name in output.gates} if case.recorded else set()
            )
            unknown, logged = unknown or case.secrets is None, logged or case.scenario == "log"
        if config.fail_gate and unknown:
            raise InputError(
                f"--fail-gate needs the true values, and {config.source} lacks some. Add them, or leave it out."
            )
        require_gate(config, [*kept, *config.gates])
        self._trusts_gates = config.fail_above is not None and unknown and not kept
        self._shows_texts = config.show_values or not logged
        self.notes = [] if self._shows_texts else ["The report leaves out the log's texts. --show-values adds them."]

    def _settings_of(self, earlier: RunFolder) -> dict[str, JsonValue]:
        if (original := earlier.manifest()).command not in (LeakGame.name, self.name):
            remedy = f"Name a run of {LeakGame.name} with the scenarios asked or incidental, or a log."
            raise InputError(f"{earlier.path} holds a run of {original.command}. {remedy}")
        if self.config.out and user_path(self.config.out).resolve() == earlier.path.resolve():
            raise InputError("--out is the run that is being read. Give it a new folder.")
        counts = {row.name: row for row in earlier.summary()}
        if counts["unplayed_episodes"].value or counts["episodes"].n != sum(1 for _ in earlier.episodes()):
            raise InputError(f"{earlier.path} is not finished. Run its command again first.")
        return {"original": original.config.get("original", original.config)}

    def cases(self, seed: int) -> Iterable[LeakCase]:
        return recorded_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[LeakCase]]:
        return batched(self.cases(self.config.seed), _CASES_PER_BATCH)

    def calls(self) -> Sequence[Workload]:
        outputs = (each for case in self.cases(0) if case.recorded for each in outputs_of(case.recorded))
        return self._judge_calls(sum(len(prompts_for(sent.whole)) for sent, _ in outputs))

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Record the settings of the run that is scored again, beside this one's."""
        settings = {**derived.settings, **self._original}
        own_data = user_path(self.config.source)
        return replace(super().run_plan(derived), settings=settings, own_data=own_data, needs_ray=False)

    def sources(self) -> Mapping[str, str | None]:
        if self._trusts_gates:
            require_guards(self.config)
        lists = f"{derive_seed(repr(self._changes)):x}" if self._changes.allow or self._changes.patterns else None
        private = self._changes.private and f"{derive_seed(self._changes.private):x}"
        return {"the source": self._digest, "--allow and --patterns": lists, "--private": private, **super().sources()}
