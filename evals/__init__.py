"""Sottovoce's measurements: the two batteries, the audit of logs, sweeps and exports."""
