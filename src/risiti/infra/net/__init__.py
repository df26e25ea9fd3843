"""The network, in both directions: where we may connect, and who connected to us."""
