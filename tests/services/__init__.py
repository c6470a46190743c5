"""Loopback stand-ins for the providers. They refuse what the real ones refuse, and reply in the SDKs' own types."""
