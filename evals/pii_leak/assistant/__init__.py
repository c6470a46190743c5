"""The assistant's game: a model holds a whole profile, and must share some of it and keep the rest."""
