"""All the SQL that locks, loads and writes the books. Only `service.py` calls it."""
