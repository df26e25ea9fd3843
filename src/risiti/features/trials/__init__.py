"""Trying a connection against its provider, with the smallest sums, and judging what the rail takes on trust."""
