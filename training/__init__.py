"""The Sottovoce layer that learns from scored episodes: learners, advantages, probes and checkpoints."""
