"""One reader for each earlier system. They are pure: `sources.py` fetches the tables."""
