"""Reads what providers send and what logs keep of it: requests, replies, their streams, and reasoning tags."""
