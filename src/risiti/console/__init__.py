"""The web console and the pay page: parse, call, present."""
