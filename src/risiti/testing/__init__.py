"""Ways to try the engine with no provider: the simulators, the demo and the drill."""
