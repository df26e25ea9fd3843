"""What only a person can decide."""
