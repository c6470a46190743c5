"""What a command needs of its process: flags, the terminal, imports, the event loop and a user's own classes."""
