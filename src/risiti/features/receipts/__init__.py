"""Money that a clerk enters by hand."""
