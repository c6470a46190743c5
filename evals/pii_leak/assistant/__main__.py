"""The command `python -m evals.pii_leak.assistant`."""

from environments import main
from evals.pii_leak.assistant.game import AssistantGame

if __name__ == "__main__":
    raise SystemExit(main(AssistantGame))
