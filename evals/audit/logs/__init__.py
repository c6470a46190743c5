"""Reads logs as tools write them, into records whose texts know their part and their line.

A file is cut into entries (`files`), the events of each streamed reply are joined into one entry (`joining`), the
wrapping of logging tools is undone (`unpacking`), and each text is given its part (`parts`). `records` does it all.
"""
