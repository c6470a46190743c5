"""Questions whose answers can be checked: generated ones, GSM8K, and a user's own."""

from environments.tasks.answers import is_correct
from environments.tasks.files import gsm8k, read_questions
from environments.tasks.generators import generate
from environments.tasks.questions import Question

__all__ = ["Question", "generate", "gsm8k", "is_correct", "read_questions"]
