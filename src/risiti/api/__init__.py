"""The HTTP API. A route parses its request, calls a feature and presents the result. It holds no rules and no SQL."""
