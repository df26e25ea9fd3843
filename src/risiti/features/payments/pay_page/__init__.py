"""The pay page: a stranger starts a payment, learns nothing about anyone else, and cannot flood a phone."""
