"""Checking and registering a connection at its provider."""
