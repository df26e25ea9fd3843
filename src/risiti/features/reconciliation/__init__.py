"""Finding money by asking: pulls, look-ups and statements, and the report that each run leaves."""
