"""Text whose personal data is marked: generated, or loaded from a user's file."""
