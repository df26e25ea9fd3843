"""Running an installation: backups, the secret key, pruning, metrics, and the tenants that it hosts."""
