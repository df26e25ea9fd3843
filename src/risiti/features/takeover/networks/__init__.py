"""What a take-over does to each kind of network."""
