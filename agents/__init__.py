"""The Sottovoce layer that puts a model behind a role: providers, the endpoint actor, decoding, starting Ray."""
