"""Each provider's way to word a request and to read its reply."""
