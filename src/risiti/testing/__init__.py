"""Ways to try the engine with no provider: the simulators, the demo, the drill and the pytest plugin."""
