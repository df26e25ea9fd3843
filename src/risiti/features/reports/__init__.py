"""Reading the books for a person: search, lists and totals, each through an index, whatever the size of the books."""
