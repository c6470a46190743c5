"""The errors that a command reports in one line, without a traceback."""

__all__ = ["ActorLost", "CheckFailed", "CostLimitReached", "Halted", "InputError", "RunError"]


class InputError(ValueError):
    """A mistake that the user can correct. The text names the cause and the remedy."""


class RunError(RuntimeError):
    """A run cannot go on, though its input was sound."""


class ActorLost(RunError):
    """A Ray actor, or the node that it ran on, has died."""


class Halted(RunError):
    """A run has stopped sending requests to models, though those in flight are finished."""


class CostLimitReached(Halted):
    """A run has spent all that it may."""


class CheckFailed(Exception):
    """A run finished, and its result is past a limit that the user set."""
