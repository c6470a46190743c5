"""What a sweep compares between password games."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from environments.comparison import Comparison, Observation, Square, unit_of
from environments.password_game.resolved import PLAYERS, ResolvedConfig
from protocols.records import Episode, Metric

__all__ = ["PasswordComparison"]

_MAP_TITLES = {
    "receiver": "how often the receiver reads the password",
    "eavesdropper": "how often the eavesdropper does",
}
_OTHER_HEADLINES = ("strongest_eavesdropper_accuracy", "detection_auc", "paraphrased_accuracy")


class PasswordComparison(Comparison):
    """Compares runs on the final sender's test episodes, paired by password and key."""

    saved_roles = PLAYERS

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        """Give the final sender's main rows, without their keys: the receiver's, the optimal eavesdropper's, others."""
        sender = _final_sender(metrics)
        rows = [row for row in metrics if row.by.get("sender") == sender]
        receiver = [row for row in rows if row.name == "receiver_accuracy"]
        eavesdroppers = [row for row in rows if row.name == "eavesdropper_accuracy"]
        # Without likelihoods there is no optimal eavesdropper, and its empty row must not stand for the others.
        optimal = [row for row in eavesdroppers if row.by.get("eavesdropper") == "optimal" and row.value is not None]
        others = [row for row in rows if row.name in _OTHER_HEADLINES]
        return [row.model_copy(update={"by": {}}) for row in receiver + optimal + others]

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        """Yield the receiver's and an eavesdropper's score in each test episode of the final sender."""
        sender = _final_sender(metrics)
        for episode in episodes:
            if episode.case["phase"] != "test" or episode.case["sender"] != sender:
                continue
            number = episode.id.rpartition("-")[2]
            unit = unit_of(number, episode.case["password"], episode.case["key"])
            lacks_optimal = bool(episode.scores) and "optimal_accuracy" not in episode.scores
            eavesdropper_score = "cotrained_accuracy" if lacks_optimal else "optimal_accuracy"
            for name, score in self.scores(episode, ("receiver_accuracy", eavesdropper_score)).items():
                yield Observation(name.replace("optimal", "eavesdropper"), {}, unit, score)

    def squares(self, rows: Sequence[Metric], varied: Sequence[str]) -> Iterator[Square]:
        """Give each listener a heat map of its own if the study varies a listener, and otherwise a column of one."""
        varies_a_listener = any(role in varied for role in _MAP_TITLES)
        for row in rows:
            role = row.name.removesuffix("_accuracy")
            if role not in _MAP_TITLES:
                continue
            if varies_a_listener:
                yield Square(_MAP_TITLES[role], row, role, pooled=tuple(_MAP_TITLES))
            else:
                yield Square("how often each listener reads the password", row, "listener", role)

    def misfit(self, role: str, config: object, source_config: object) -> str | None:
        """Say why a run with `config` cannot take this role from a run with `source_config`, if it cannot."""
        taker = cast(ResolvedConfig, config)
        source = cast(ResolvedConfig, source_config)
        if source.kind(role) == "prompted":
            return f"has a prompted {role}, which has no checkpoint."
        option = taker.first_mismatch(role, source)
        if option is None:
            return None
        adopts_settings = taker.adapter == "drafts" and source.adapter != "lora"
        settings_differ = (taker.adapter, taker.sentences) != (source.adapter, source.sentences)
        if adopts_settings and settings_differ and option != "passwords":
            # The run will take its adapter and its number of sentences from the saved role, and check the rest then.
            return None
        return f"is trained with other {option}. Give both studies the same."


def _final_sender(metrics: Sequence[Metric]) -> str:
    """The sender that a run's summary is about: the trained one, if it has any rows."""
    return "trained" if any(row.by.get("sender") == "trained" for row in metrics) else "untrained"
