"""The Sottovoce layer that says what is exchanged and recorded: types, the channel, constraints, the run folder."""
