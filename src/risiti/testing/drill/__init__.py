"""A crash test that counts the money: real processes, simulated providers, and as much harm as can be done to both."""
