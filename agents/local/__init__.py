"""The `hf/` provider: a transformers model that is loaded here, and the policies on top of it."""
