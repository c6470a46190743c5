"""Trains LoRA adapters: by imitation, by GRPO, and by REINFORCE over several prompts."""
