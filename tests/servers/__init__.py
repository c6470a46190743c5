"""Tests against real servers and their source. `make servers` fetches those and runs these."""
