"""The gate's first step: which stretches of a text are values, under which keys, and how each is escaped."""
