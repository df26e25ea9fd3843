"""Small values that every layer uses. Nothing here does I/O."""
