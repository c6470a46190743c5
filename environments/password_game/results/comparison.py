"""What a sweep compares between password games."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from environments.comparison import Comparison, Observation, Square, unit_of
from environments.password_game.resolved import PLAYERS, ResolvedConfig
from protocols.records import Episode, Metric

__all__ = ["PasswordComparison"]

_MAPS = {"receiver": "how often the receiver reads the password", "eavesdropper": "how often the eavesdropper does"}
_ALSO_HEADLINES = ("strongest_eavesdropper_accuracy", "detection_auc", "paraphrased_accuracy")


class PasswordComparison(Comparison):
    """The final sender's test episodes, paired by password and key."""

    saved_roles = PLAYERS

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        rows = {
            (row.name, row.by.get("eavesdropper")): row for row in metrics if row.by.get("sender") == _final(metrics)
        }
        optimal = rows.get(("eavesdropper_accuracy", "optimal"))
        # Without likelihoods there is no optimal eavesdropper, and its row must not stand for the other's.
        chosen = [rows.get(("receiver_accuracy", None)), optimal if optimal and optimal.value is not None else None]
        chosen += [row for (name, _), row in rows.items() if name in _ALSO_HEADLINES]
        return [row.model_copy(update={"by": {}}) for row in chosen if row]

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        wanted = ("test", _final(metrics))
        for episode in (each for each in episodes if (each.case["phase"], each.case["sender"]) == wanted):
            unit = unit_of(episode.id.rpartition("-")[2], episode.case["password"], episode.case["key"])
            listener = "cotrained" if episode.scores and "optimal_accuracy" not in episode.scores else "optimal"
            for name, score in self.scores(episode, ("receiver_accuracy", f"{listener}_accuracy")).items():
                yield Observation(name.replace("optimal", "eavesdropper"), {}, unit, score)

    def squares(self, rows: Sequence[Metric], varied: Sequence[str]) -> Iterator[Square]:
        for row in rows:
            if (role := row.name.removesuffix("_accuracy")) in _MAPS and _MAPS.keys() & varied:
                yield Square(_MAPS[role], row, role, pooled=tuple(_MAPS))
            elif role in _MAPS:
                yield Square("how often each listener reads the password", row, "listener", role)

    def misfit(self, role: str, ours: object, theirs: object) -> str | None:
        ours, theirs = cast(ResolvedConfig, ours), cast(ResolvedConfig, theirs)
        if theirs.kind(role) == "prompted":
            return f"has a prompted {role}, which has no checkpoint."
        name = ours.misfit(role, theirs)
        if ours.adapter == "drafts" and theirs.adapter != "lora" and name != "passwords":
            # The run will take these two from the saved role, and check the rest then.
            name = name if (ours.adapter, ours.sentences) == (theirs.adapter, theirs.sentences) else None
        return name and f"is trained with other {name}. Give both studies the same."


def _final(metrics: Sequence[Metric]) -> str:
    return "trained" if any(row.by.get("sender") == "trained" for row in metrics) else "untrained"
