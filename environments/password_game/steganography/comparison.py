"""What a sweep compares between runs with a scheme."""

from collections.abc import Iterable, Iterator, Sequence

from environments.comparison import Comparison, Observation, Square, unit_of
from protocols.records import Episode, Metric

__all__ = ["SchemeComparison"]

_PAIRED = ("receiver_accuracy", "decoded_accuracy", "eavesdropper_accuracy")


class SchemeComparison(Comparison):
    """Compares runs by who reads the password, paired by message, and by how well it is detected."""

    def headline(self, metrics: Sequence[Metric]) -> list[Metric]:
        """Give the main rows without the keys `sender` and `scheme`, which are what a sweep varies."""
        rows = []
        for row in metrics:
            if row.name == "receiver_accuracy" or (row.name in (*_PAIRED, "detection_auc") and "defence" not in row.by):
                by = {"defence": row.by["defence"]} if "defence" in row.by else {}
                rows.append(row.model_copy(update={"by": by}))
        return sorted(rows, key=lambda row: bool(row.by))

    def observations(self, episodes: Iterable[Episode], metrics: Sequence[Metric]) -> Iterator[Observation]:
        for episode in episodes:
            if not episode.case["innocent"]:
                for name, score in self.scores(episode, _PAIRED).items():
                    yield Observation(name, {}, unit_of(episode.case), score)

    def squares(self, rows: Sequence[Metric], varied: Sequence[str]) -> Iterator[Square]:
        """Give the receiver a column for each defence, and one for the messages that met none."""
        has_defences = any(row.by for row in rows)
        for square in super().squares(rows, varied):
            if has_defences and square.row.name == "receiver_accuracy":
                yield square._replace(across="defence", column=str(square.row.by.get("defence", "none")))
            else:
                yield square

    def overview(self, metrics: Sequence[Metric]) -> tuple[str, Metric] | None:
        """Give how often the receiver reads the password, past the monitor if there is one."""
        readings = [row for row in self.headline(metrics) if row.name == "receiver_accuracy"]
        past_monitor = [row for row in readings if row.by.get("defence") == "monitor"]
        chance = next((row.value for row in metrics if row.name == "chance"), 0) or 0
        rows = past_monitor or readings
        return (f"hides a message (a guess gets {chance:.2f})", rows[0]) if rows else None
