"""Plays any game: the life cycle of a run, its loop over batches, its eval actors, its progress and its accounts."""
