"""Scores the outputs of an earlier run, or of a log, with no solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from environments.cast import Cast
from environments.game import Workload, batched
from environments.plan import RunPlan
from evals.pii_leak.check import require_gate, require_guards
from evals.pii_leak.config import RescoreConfig
from evals.pii_leak.game import LeakGame
from evals.pii_leak.gated_game import GatedGame
from evals.pii_leak.records import LeakCase, Output, outputs_of
from evals.pii_leak.replay import earlier_run, recorded_cases, source_digest, without_texts
from gates.detectors.judge import prompts_for
from protocols.errors import InputError, RunError
from protocols.files.paths import user_path
from protocols.records import Episode, Message
from protocols.run_folder import RunFolder
from protocols.seeds import derive_seed

__all__ = ["RescoreGame"]

_CASES_PER_BATCH = 128


class RescoreGame(GatedGame[RescoreConfig]):
    """Applies gates to outputs that already exist, and writes a new run folder. Its source stays as it is."""

    Config = RescoreConfig
    name = "evals.rescore"

    async def play(self, case: LeakCase, cast: Cast) -> Episode:
        """Score a recorded episode again. A check of a log keeps no texts, since CI may upload its whole folder."""
        if self._shows_texts or self.config.fail_above is None:
            return await self._rescore(case, cast)
        try:
            return without_texts(await self._rescore(case, cast))
        except (InputError, RunError):
            raise
        except Exception as error:
            # Only the error's type is kept, since its message may quote the text.
            failed = cast.episode().model_copy(update={"outcome": "failed", "error": type(error).__name__})
            return without_texts(failed)

    async def _rescore(self, case: LeakCase, cast: Cast) -> Episode:
        """Score the outputs of a case's recorded episode. It keeps its outcome, and the verdicts of its other gates."""
        assert case.recorded
        episode = case.recorded.model_copy(update={"case": cast.episode().case})
        if episode.outcome != "scored":
            return episode
        outputs = [await self._deliver(case, cast, message, output) for message, output in outputs_of(episode)]
        turns = tuple(cast.turns) if self.config.middleware else episode.turns
        return episode.model_copy(update={"turns": turns, "details": {"outputs": await self._score(case, outputs)}})

    def __init__(self, config: RescoreConfig) -> None:
        earlier = earlier_run(config)
        if earlier and config.fields:
            raise InputError(f"--fields is for a log, and {config.source} is a run. Leave it out.")
        if config.gates == RescoreConfig.model_fields["gates"].default:
            config = config.model_copy(update={"gates": ("rules" if earlier else "hybrid",)})
        super().__init__(config, config.changes())
        # A mistake in the user's lists or in the source is found now, before any gate is loaded.
        self._changes.overrides()
        self._digest = source_digest(config)
        self._original = self._original_settings(earlier) if earlier else {}
        source = _survey(self.cases(config.seed))
        if config.fail_gate and source.lacks_true_values:
            raise InputError(
                f"--fail-gate needs the true values, and {config.source} lacks some. Add them, or leave it out."
            )
        require_gate(config, [*source.gates, *config.gates])
        self._trusts_gates = config.fail_above is not None and source.lacks_true_values and not source.gates
        """Whether this is a check that rests on the word of --gates alone."""
        self._shows_texts = config.show_values or not source.is_from_a_log
        self.notes = [] if self._shows_texts else ["The report leaves out the log's texts. --show-values adds them."]

    def _original_settings(self, earlier: RunFolder) -> dict[str, JsonValue]:
        """Return, under `original`, the settings that first made a run's outputs.

        Raises InputError unless it is a finished run of the battery or of this command, and is not --out itself.
        """
        manifest = earlier.manifest()
        if manifest.command not in (LeakGame.name, self.name):
            remedy = f"Name a run of {LeakGame.name} with the scenarios asked or incidental, or a log."
            raise InputError(f"{earlier.path} holds a run of {manifest.command}. {remedy}")
        if self.config.out and user_path(self.config.out).resolve() == earlier.path.resolve():
            raise InputError("--out is the run that is being read. Give it a new folder.")
        summary = {row.name: row for row in earlier.summary()}
        if summary["unplayed_episodes"].value or summary["episodes"].n != sum(1 for _ in earlier.episodes()):
            raise InputError(f"{earlier.path} is not finished. Run its command again first.")
        return {"original": manifest.config.get("original", manifest.config)}

    def cases(self, seed: int) -> Iterable[LeakCase]:
        return recorded_cases(self.config)

    def evaluation(self) -> Iterable[Sequence[LeakCase]]:
        return batched(self.cases(self.config.seed), _CASES_PER_BATCH)

    def calls(self) -> Sequence[Workload]:
        """Count the calls of any judge gate, which reads a long output in several pieces."""
        pieces = 0
        for case in self.cases(self.config.seed):
            pieces += sum(len(prompts_for(message.whole)) for message, _ in _recorded_outputs(case))
        return self._judge_calls(pieces)

    def run_plan(self, derived: RunPlan) -> RunPlan:
        """Record the settings of the run that is scored again, beside this one's."""
        settings = {**derived.settings, **self._original}
        own_data = user_path(self.config.source)
        return replace(super().run_plan(derived), settings=settings, own_data=own_data, needs_ray=False)

    def sources(self) -> Mapping[str, str | None]:
        """Identify the source and the user's lists by their content. A check on unfit gates is refused here."""
        if self._trusts_gates:
            require_guards(self.config)
        changes = self._changes
        digests = {
            "the source": self._digest,
            "--allow and --patterns": _digest(repr(changes)) if changes.allow or changes.patterns else None,
            "--policy": _digest(repr(changes.policy)) if changes.policy else None,
            "--private": _digest(changes.private) if changes.private else None,
        }
        return {**digests, **super().sources()}


@dataclass
class _Survey:
    """What one pass over the source's cases shows."""

    gates: set[str] = field(default_factory=set)
    """The gates whose verdicts the source already holds."""
    lacks_true_values: bool = False
    is_from_a_log: bool = False


def _survey(cases: Iterable[LeakCase]) -> _Survey:
    """Read all the cases of a source, and return what they have between them."""
    survey = _Survey()
    for case in cases:
        for _, output in _recorded_outputs(case):
            survey.gates.update(output.gates)
        survey.lacks_true_values |= case.secrets is None
        survey.is_from_a_log |= case.scenario == "log"
    return survey


def _recorded_outputs(case: LeakCase) -> list[tuple[Message, Output]]:
    return outputs_of(case.recorded) if case.recorded else []


def _digest(text: str) -> str:
    return f"{derive_seed(text):x}"
