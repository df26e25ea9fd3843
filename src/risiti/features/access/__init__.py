"""From a subscription to the network: first what the next login gets, then the sessions that are open now."""
