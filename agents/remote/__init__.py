"""Models that are reached over HTTP: `openai/`, `anthropic/`, `server/` and `vllm/`."""

__all__: list[str] = []
