"""A whole installation on scratch data, and a month of trade to fill it."""
