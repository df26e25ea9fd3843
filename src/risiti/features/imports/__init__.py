"""Bringing a business over from its earlier system. `lines.py` reads the file, and `customers.py` saves it."""
