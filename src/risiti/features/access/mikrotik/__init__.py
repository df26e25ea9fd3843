"""The backend for MikroTik routers that keep their subscribers under `/ppp secret`, with no RADIUS."""
