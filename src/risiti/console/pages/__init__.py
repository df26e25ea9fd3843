"""Each module here has a `router`, and is listed in `routing`."""
