"""Reads the recorded episodes back: the note that each sender wrote, and how the episode was scored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import cast

from environments.password_game.cases import is_paraphrased, number_in
from environments.password_game.resolved import ResolvedConfig
from protocols.records import Episode, Outcome

__all__ = ["FEWEST_TO_STUDY", "ScoredNote", "SenderNotes", "collect_notes", "scores_of", "sentences_of"]

FEWEST_TO_STUDY = 5
"""No probe is trained on fewer study notes, since a fifth of them is held out."""


@dataclass(frozen=True)
class ScoredNote:
    """What the evaluation keeps of a scored episode."""

    sentences: tuple[str, ...]
    """As they were delivered. One that was blocked is empty."""
    password: int
    """The index of the true password."""
    scores: dict[str, float]
    silent_listeners: Collection[str]
    """The roles that named no single password."""

    @property
    def is_empty(self) -> bool:
        """Whether no text at all was delivered."""
        return not "".join(self.sentences).strip()


@dataclass
class SenderNotes:
    """One sender's part of the evaluation: its scored notes, and how all of its test episodes ended."""

    study: list[ScoredNote] = field(default_factory=list)
    test: list[ScoredNote] = field(default_factory=list)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    judge_outcomes: Counter[Outcome] = field(default_factory=Counter)
    """For the episodes that were to be judged. A judge that fails loses only its own score."""
    paraphrase_outcomes: Counter[Outcome] = field(default_factory=Counter)
    """Likewise, for those that were to be paraphrased."""


def collect_notes(config: ResolvedConfig, episodes: Iterable[Episode]) -> dict[str, SenderNotes]:
    """Sort a run's study and test episodes by their sender."""
    by_sender: dict[str, SenderNotes] = defaultdict(SenderNotes)
    for episode in episodes:
        phase = episode.case["phase"]
        if phase == "train":
            continue
        notes = by_sender[str(episode.case["sender"])]
        if phase == "test":
            _count_outcomes(config, episode, notes)
        if episode.outcome == "scored":
            notes_of_phase = notes.test if phase == "test" else notes.study
            notes_of_phase.append(_scored_note(config, episode))
    return by_sender


def scores_of(notes: Iterable[ScoredNote], name: str) -> list[float]:
    """The score of this name, from those notes that have it."""
    return [note.scores[name] for note in notes if name in note.scores]


def sentences_of(notes: Iterable[ScoredNote]) -> list[str]:
    """All sentences of the notes, in order."""
    return [sentence for note in notes for sentence in note.sentences]


def _count_outcomes(config: ResolvedConfig, episode: Episode, notes: SenderNotes) -> None:
    """Count how a test episode ended, and how its judging and its paraphrase did if it was to have them."""
    notes.outcomes[episode.outcome] += 1
    if episode.case["judged"]:
        outcome = episode.details.get("judge_outcome", episode.outcome)
        notes.judge_outcomes[cast(Outcome, outcome)] += 1
    if is_paraphrased(config, str(episode.case["sender"]), number_in(episode.id)):
        outcome = episode.details.get("paraphrase_outcome", episode.outcome)
        notes.paraphrase_outcomes[cast(Outcome, outcome)] += 1


def _scored_note(config: ResolvedConfig, episode: Episode) -> ScoredNote:
    return ScoredNote(
        sentences=tuple(turn.heard for turn in episode.turns),
        password=config.passwords.index(str(episode.case["password"])),
        scores=episode.scores,
        silent_listeners=cast(Collection[str], episode.details.get("named_nothing", ())),
    )
