"""Models that are reached over HTTP: `openai/`, `anthropic/`, `server/` and `vllm/`."""
