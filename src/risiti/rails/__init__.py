"""One package per provider: wire in, Notice out, no database."""
