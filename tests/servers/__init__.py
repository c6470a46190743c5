"""Tests against real servers and their source. `make test-servers` fetches those and runs these."""
