"""Tenants, their API keys and connections, the secrets that these hold, and the breakers."""
