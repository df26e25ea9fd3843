"""One package for each thing that a user can name. A feature keeps its own tables, and changes the books only
through their service.
"""
